"""The labels of a graph that has several kinds of node."""

from collections.abc import Hashable, Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from jaxrank.graphs.labels import Labels, as_list, as_names


class KindedLabels(Labels):
    """Each name is a pair (kind, label). A label alone will do where only one kind has it."""

    @cached_property
    def kinds(self) -> list[Hashable]:
        return list(dict.fromkeys(kind for kind, _ in self.values))

    def __contains__(self, label: Hashable) -> bool:
        return label in self._index or label in self._by_label

    def find(self, wanted: Iterable[Hashable]) -> NDArray[np.int64]:
        return super().find(map(self._with_kind, as_list(wanted)))

    def kind_numbers(self) -> NDArray[np.int64]:
        return np.array([self.kinds.index(kind) for kind, _ in self.values], np.int64)

    def columns(self, positions: np.ndarray, name: str = "node") -> dict[str, np.ndarray]:
        kinds, labels = (as_names([x[part] for x in self.values])[positions] for part in (0, 1))
        return {"kind" if name == "node" else f"{name}_kind": kinds, name: labels}

    @cached_property
    def _by_label(self) -> dict[Hashable, list[Hashable]]:
        kinds: dict[Hashable, list[Hashable]] = {}
        for kind, label in self.values:
            kinds.setdefault(label, []).append(kind)
        return kinds

    def _with_kind(self, label: Hashable) -> Hashable:
        if label in self._index or not (kinds := self._by_label.get(label)):
            return label
        if len(kinds) > 1:
            raise ValueError(
                f"{label!r} could be of the kind {' or '.join(map(repr, kinds))}; "
                f"give it with its kind, as in {(kinds[0], label)!r}"
            )
        return kinds[0], label

    def _hint(self, label: Hashable) -> str:
        if isinstance(label, tuple) and len(label) == 2:
            if label[0] not in self.kinds:
                return f"there is no kind {label[0]!r}, only {', '.join(map(repr, self.kinds))}"
            return super()._hint(label)
        if label in self.kinds:
            return f"it is a kind, and a node of it is given as [({label!r}, label)]"
        return Labels(len(self._by_label), as_names(self._by_label))._hint(label)
