"""The names of a graph's nodes. Nothing here is compiled."""

import difflib
from collections.abc import Hashable, Iterable, Sequence, Set
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

Side = Literal["rows", "cols"] | None
SIDES: tuple[Side, Side] = "rows", "cols"

MOST_COMPARED = 20_000  # No more labels than this are searched for a near match.


class Labels:
    """One side's labels, in the order of its nodes. Without `names` they are the indices."""

    def __init__(
        self, size: int, names: np.ndarray | None = None, part_of: "Labels | None" = None
    ) -> None:
        self.size, self.names, self.part_of = size, names, part_of

    @classmethod
    def checked(cls, name: str, names: Iterable[Hashable], size: int) -> Self:
        is_in_order = not isinstance(names, dict) or list(names.values()) == list(range(size))
        if isinstance(names, set | frozenset) or not is_in_order:
            raise ValueError(
                f"{name} must be a list in the order of the nodes, not a {type(names).__name__}"
            )
        labels = cls(size, as_names(names))
        if len(labels.values) != size or len(labels._index) != size:
            raise ValueError(
                f"{name} must be {size} different labels, but are {len(labels.values)} of which "
                f"{len(labels._index)} differ"
            )
        return labels

    def __len__(self) -> int:
        return self.size

    def __contains__(self, label: Hashable) -> bool:
        return label in self._index

    @property
    def values(self) -> np.ndarray:
        return np.arange(self.size) if self.names is None else self.names

    def at(self, positions: np.ndarray) -> np.ndarray:
        return positions if self.names is None else self.names[positions]

    def subset(self, positions: np.ndarray) -> Self:
        return type(self)(len(positions), self.at(positions), self)

    def columns(self, positions: np.ndarray, name: str = "node") -> dict[str, np.ndarray]:
        """What a table shows of these nodes."""
        return {name: self.at(positions)}

    @cached_property
    def kinds(self) -> list[Hashable]:
        return [None]

    def kind_numbers(self) -> NDArray[np.int64]:
        """The number of each node's kind."""
        return np.zeros(self.size, np.int64)

    def same_as(self, other: "Labels") -> bool:
        return self is other or self.values.tolist() == other.values.tolist()

    def find(self, wanted: Iterable[Hashable]) -> NDArray[np.int64]:
        """The position of each label, or −1 for one that is not here."""
        return np.array([self._index.get(label, -1) for label in as_list(wanted)], np.int64)

    def positions(
        self,
        name: str,
        wanted: Any,
        skip_unknown: bool = False,
        cure: str = "skip_unknown=True",
    ) -> NDArray[np.int64]:
        """`find`, which refuses unknown labels unless they are to be skipped and some are known.

        An error has the argument's `name`, and the `cure` by which its caller would skip them.
        """
        wanted = [wanted] if isinstance(wanted, str) else wanted
        if self.names is None:
            return self._indices(name, list(wanted) if isinstance(wanted, Set) else wanted)
        wanted = as_list(wanted)
        try:
            found = self.find(wanted)
        except TypeError:
            raise ValueError(f"{name} must hold labels, not {wanted!r:.80}") from None
        unknown = [wanted[at] for at in np.flatnonzero(found < 0)]
        if unknown and not (skip_unknown and len(unknown) < len(wanted)):
            raise ValueError(self._unknown(name, list(dict.fromkeys(unknown)), wanted, cure))
        return found

    def extended(self, name: str, wanted: np.ndarray) -> tuple["Labels", NDArray[np.int64]]:
        """With those of these different labels that it lacks at its end, and the place of each."""
        if self.names is None:
            indices = np.array(wanted.tolist() or wanted)
            if indices.size and (indices.dtype.kind not in "iu" or indices.min() < 0):
                raise ValueError(
                    f"{name} must hold indices of 0 or more, since the graph has no labels, but "
                    f"holds {wanted[:3].tolist()}"
                )
            indices = indices.astype(np.int64)
            return Labels(int(indices.max(initial=self.size - 1)) + 1), indices
        places = self.find(wanted)
        if not len(new := wanted[places < 0]):
            return self, places
        self._check_same_type(name, new.tolist())
        places[places < 0] = fresh = np.arange(self.size, self.size + len(new))
        common = None if new.dtype == self.names.dtype else object
        longer = Labels(self.size + len(new), np.concatenate([self.names, new], dtype=common))
        # To copy the index is many times quicker than to build it.
        longer._index = self._index | dict(zip(new.tolist(), fresh.tolist(), strict=True))
        return longer, places

    def _check_same_type(self, name: str, new: Sequence[Hashable]) -> None:
        """A file's labels are text, so the number 12 would silently be another node than "12"."""
        for is_text, label in {isinstance(x, str): x for x in new}.items():
            if self.size and not any(isinstance(x, str) == is_text for x in self._index):
                raise ValueError(
                    f"{name} names {label!r}, but the graph's labels are of another type, such as "
                    f"{self.values[:1].tolist()[0]!r}; convert them, as .astype does"
                )

    @cached_property
    def _index(self) -> dict[Hashable, int]:
        return {label: position for position, label in enumerate(self.values.tolist())}

    def _indices(self, name: str, wanted: Iterable[Hashable]) -> NDArray[np.int64]:
        nodes = np.asarray(wanted)
        if nodes.ndim != 1 or (nodes.size and not np.issubdtype(nodes.dtype, np.integer)):
            raise ValueError(
                f"{name} must be a vector of node indices, since the graph has no labels, but has "
                f"shape {nodes.shape} and dtype {nodes.dtype}; with_labels gives a graph its labels"
            )
        if (outside := np.flatnonzero((nodes < 0) | (nodes >= self.size))).size:
            at = outside[0]
            raise ValueError(
                f"{name}[{at}] is {nodes[at]}, but there are {self.size} nodes to seed"
            )
        return nodes.astype(np.int64)

    def _unknown(
        self, name: str, unknown: Sequence[Hashable], wanted: Sequence[Hashable], cure: str
    ) -> str:
        message = (
            f"{name} names {unknown[0]!r}, which is not in the graph; {self._hint(unknown[0])}"
        )
        if (total := len(set(wanted))) == 1:
            return message
        message = message if message.endswith("?") else message + "."
        if total == len(unknown):
            return f"{message} None of its {total:,} labels is in the graph"
        return (
            f"{message} Of its {total:,} labels, the graph has {total - len(unknown):,} and lacks "
            f"{len(unknown):,}; to go on without those, pass {cure}"
        )

    def _hint(self, label: Hashable) -> str:
        text = str(label).casefold()
        folded = {str(x).casefold(): x for x in self._index}
        pool = list(folded)
        if len(pool) > MOST_COMPARED:
            pool = [x for x in pool if x[:2] == text[:2] or x[-2:] == text[-2:]][:MOST_COMPARED]
        if near := [text] if text in folded else difflib.get_close_matches(text, pool):
            return f"did you mean {' or '.join(repr(folded[x]) for x in near)}?"
        return f"its labels begin {', '.join(map(repr, self.values[:3].tolist()))}"


def as_list(labels: Iterable[Hashable]) -> list[Hashable]:
    """The labels as Python's own objects, from a column of NumPy, pandas, Arrow or polars."""
    for method in ("tolist", "to_pylist"):
        if hasattr(labels, method):
            return getattr(labels, method)()
    return list(labels)


def as_names(names: Iterable[Hashable]) -> np.ndarray:
    """An array with one element for each label, even where labels are tuples."""
    return np.fromiter(as_list(names), object)
