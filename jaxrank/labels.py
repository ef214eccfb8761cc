"""The names of a graph's nodes, and seeds that are given by name. Nothing here is compiled."""

import difflib
from collections.abc import Iterable, Mapping, Set
from functools import cached_property
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Side = Literal["rows", "cols"] | None

MOST_COMPARED = 20_000  # labels searched for a near match


class Labels:
    """One side's labels, in the order of its nodes. Without `names` they are the indices."""

    def __init__(self, size: int, names: NDArray[Any] | None = None) -> None:
        self.size, self.names = size, names

    @classmethod
    def checked(cls, name: str, names: Iterable[Any], size: int) -> Self:
        labels = cls(size, as_names(names))
        if len(labels.values) != size or len(labels._index) != size:
            raise ValueError(
                f"{name} must be {size} different labels, but are {len(labels.values)} of which "
                f"{len(labels._index)} differ"
            )
        return labels

    def __len__(self) -> int:
        return self.size

    def __contains__(self, label: Any) -> bool:
        return label in self._index

    @property
    def values(self) -> NDArray[Any]:
        return np.arange(self.size) if self.names is None else self.names

    def at(self, positions: NDArray[Any]) -> NDArray[Any]:
        return positions if self.names is None else self.names[positions]

    def positions(self, name: str, wanted: Any) -> NDArray[np.int64]:
        """Of each label in `wanted`. `name` is the argument's, for any error."""
        wanted = [wanted] if isinstance(wanted, str) else wanted
        if self.names is None:
            return self._indices(name, list(wanted) if isinstance(wanted, Set) else wanted)
        wanted = wanted.tolist() if hasattr(wanted, "tolist") else list(wanted)
        try:
            return np.array([self._index[label] for label in wanted], np.int64)
        except KeyError as error:
            raise ValueError(self._unknown(name, error.args[0])) from None
        except TypeError:
            raise ValueError(f"{name} must hold labels, not {wanted!r:.80}") from None

    def priors(self, name: str, groups: Iterable[Any]) -> csr_array:
        """A row for each group: a dict of weights, or labels that get 1 each."""
        nodes, weights, ends = list[Any](), list[Any](), [0]
        for group in groups:
            group = group if isinstance(group, Mapping) else dict.fromkeys(group, 1)
            if not group:
                raise ValueError(f"{name} names no node")
            if odd := [label for label, x in group.items() if not _is_number(x)]:
                raise ValueError(
                    f"{name} gives {odd[0]!r} the weight {group[odd[0]]!r}, not a finite number"
                )
            nodes += group.keys()
            weights += group.values()
            ends.append(len(nodes))
        parts = np.array(weights, float), self.positions(name, nodes), ends
        return csr_array(parts, shape=(len(ends) - 1, self.size))

    @cached_property
    def _index(self) -> dict[Any, int]:
        return {label: position for position, label in enumerate(self.values.tolist())}

    def _indices(self, name: str, wanted: Any) -> NDArray[np.int64]:
        nodes = np.asarray(wanted)
        if nodes.ndim != 1 or (nodes.size and not np.issubdtype(nodes.dtype, np.integer)):
            raise ValueError(
                f"{name} must be a vector of node indices, since the graph has no labels, but has "
                f"shape {nodes.shape} and dtype {nodes.dtype}"
            )
        if (outside := np.flatnonzero((nodes < 0) | (nodes >= self.size))).size:
            at = outside[0]
            raise ValueError(
                f"{name}[{at}] is {nodes[at]}, but there are {self.size} nodes to seed"
            )
        return nodes.astype(np.int64)

    def _unknown(self, name: str, label: Any) -> str:
        text = str(label).casefold()
        folded = {str(x).casefold(): x for x in self._index}
        pool = list(folded)
        if len(pool) > MOST_COMPARED:
            pool = [x for x in pool if x[:2] == text[:2] or x[-2:] == text[-2:]][:MOST_COMPARED]
        near = [text] if text in folded else difflib.get_close_matches(text, pool)
        if near:
            hint = f"did you mean {' or '.join(repr(folded[x]) for x in near)}?"
        else:
            hint = f"its labels begin {', '.join(map(repr, self.values[:3].tolist()))}"
        return f"{name} names {label!r}, which is not in the graph; {hint}"


def as_names(names: Iterable[Any]) -> NDArray[Any]:
    """An array with one element for each label, even where labels are tuples."""
    return np.fromiter(names.tolist() if hasattr(names, "tolist") else names, object)


def as_groups(name: str, seeds: Any) -> tuple[list[Any], bool] | None:
    """Seeds by name: a group for each column, and whether they are a batch. None for an array."""
    if hasattr(seeds, "iloc") and seeds.ndim == 1 and seeds.dtype.kind in "biuf":
        if type(seeds.index).__name__ == "RangeIndex" or not seeds.index.is_unique:
            raise ValueError(
                f"{name} is a Series of numbers, which could be labels or weights; pass "
                ".tolist() for labels, or .to_dict() for weights by label"
            )
        seeds = seeds.to_dict()
    if isinstance(seeds, str):
        return [[seeds]], False
    if isinstance(seeds, list | tuple) and seeds and all(map(_is_group, seeds)):
        return list(seeds), True
    is_text = getattr(getattr(seeds, "dtype", None), "kind", None) in ("U", "O", "T")
    if is_text and seeds.ndim == 1:
        return [seeds.tolist()], False
    return ([seeds], False) if _is_group(seeds) or isinstance(seeds, tuple) else None


def _is_group(x: Any) -> bool:
    return isinstance(x, list | Mapping | Set) and not isinstance(x, frozenset)


def _is_number(x: Any) -> bool:
    scalar = isinstance(x, Real) or getattr(x, "shape", None) == ()
    return scalar and bool(np.isfinite(x))
