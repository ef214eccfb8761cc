"""From values that carry labels, such as dicts and pandas objects, to a graph's order of nodes."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Set
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeGuard, TypeVar, Union

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from jaxrank.graphs.labels import Labels, as_list

if TYPE_CHECKING:
    from pandas import DataFrame, Index, Series

# A value for each node: an array by position, labels, weights by label, or a batch of those.
NodeValues = Union[
    ArrayLike, str, Iterable[object], Mapping[Hashable, float], "Series", "DataFrame"
]
Given = TypeVar("Given")
Group = Mapping[Hashable, float] | list[Hashable]  # It is one prior, by label.

SKIPPING_PRIOR = "graph.prior(seeds, skip_unknown=True)"
WEIGHT_NAMES = (None, "count", "weight", "rating", "score")  # A Series so named holds no labels.


def is_pandas(x: object) -> TypeGuard["Series | DataFrame"]:
    """Whether it is a Series or a DataFrame, without importing pandas."""
    return hasattr(x, "iloc")


def is_series(x: object) -> TypeGuard["Series"]:
    return is_pandas(x) and x.ndim == 1


def is_frame(x: object) -> TypeGuard["DataFrame"]:
    return is_pandas(x) and x.ndim == 2


def is_numbering(index: "Index") -> bool:
    """It is pandas's default index, which may mean positions and not labels."""
    return type(index).__name__ == "RangeIndex" and index.name is None


def carries_labels(x: object, lists_too: bool) -> bool:
    """With `lists_too`, a list, a set or a column of text counts as labels and not as an array."""
    if isinstance(x, Mapping) or is_pandas(x):
        return True
    if isinstance(x, list | tuple) and any(isinstance(y, Mapping) or is_series(y) for y in x):
        return True
    return lists_too and (isinstance(x, str | list | tuple | Set) or _is_text_column(x))


def aligned(name: str, x: NodeValues, labels: Labels, skip_unknown: bool = False) -> np.ndarray:
    """An array of shape (nodes,) or (nodes, batch). A node that `x` does not name gets 0."""
    if is_pandas(x) and labels.names is None and _numbers_every_node(x.index, len(labels)):
        return x.sort_index().to_numpy(float)
    if not is_frame(x):
        groups, batched = as_groups(name, x, labels)
        priors = sparse_priors(name, groups, labels, skip_unknown, SKIPPING_PRIOR).toarray().T
        return priors if batched else priors[:, 0]
    rows = labels.positions(
        name, frame_axis(name, x, "index", labels), skip_unknown, SKIPPING_PRIOR
    )
    values = np.zeros((len(labels), x.shape[1]))
    values[rows[rows >= 0]] = frame_values(name, x)[rows >= 0]
    return values


def frame_axis(name: str, frame: "DataFrame", axis: str, labels: Labels) -> list[Hashable]:
    """The labels along a DataFrame's "index" or "columns", if there is no doubt that they are."""
    index = getattr(frame, axis)
    if is_numbering(index) and index.tolist() != labels.values.tolist():
        raise ValueError(
            f"{name} is a DataFrame with pandas's default {axis}, which could be labels or "
            "positions; give it the nodes' labels, as set_index does, or pass .to_numpy()"
        )
    if not index.is_unique:
        raise ValueError(
            f"{name} has {index[index.duplicated()].tolist()[0]!r} twice in its {axis}"
        )
    return index.tolist()


def frame_values(name: str, frame: "DataFrame") -> NDArray[np.float64]:
    try:
        return frame.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a DataFrame of numbers: {error}") from None


def as_groups(name: str, seeds: NodeValues, labels: Labels) -> tuple[list[Group], bool]:
    """A dict of weights or a list of labels for each prior, and whether they are a batch."""

    def group(x: Any) -> Group:
        if is_series(x):
            return _series_as_group(name, x, labels)
        return [x] if isinstance(x, str) else x if isinstance(x, Mapping) else as_list(x)

    batched = isinstance(seeds, list | tuple) and bool(seeds) and all(map(is_group, seeds))
    return list(
        map(group, seeds if batched and isinstance(seeds, list | tuple) else [seeds])
    ), batched


def as_nodes(name: str, seeds: Given, labels: Labels) -> Given | Group:
    """For an argument that lists nodes: a Series is its values, unless it holds their weights."""
    if not is_series(seeds):
        return seeds
    values = seeds.infer_objects()
    if has_row_numbers(values) and _could_be_labels(values, labels, any):
        # Weights would repeat, and would each be under a label.
        could_be_weights = not values.is_unique and all(x in labels for x in values.index.tolist())
        if values.index.tolist() == list(range(len(values))) or not could_be_weights:
            return values.tolist()
    return _series_as_group(name, seeds, labels)


def has_row_numbers(series: "Series") -> bool:
    """Its index may be what a filter left of a table's, which looks just like integer labels."""
    return series.index.dtype.kind in "iu" and series.index.name is None


def sparse_priors(
    name: str, groups: Iterable[Group], labels: Labels, skip_unknown: bool, cure: str
) -> csr_array:
    """A row for each group: a dict of weights, or labels that get 1 each."""
    nodes, weights, sizes = list[Hashable](), list[float](), list[int]()
    for group in groups:
        if not isinstance(group, Mapping):
            labels.positions(name, [x for x in group if is_group(x)])  # It refuses these.
            group = dict.fromkeys(group, 1)
        if not group:
            raise ValueError(f"{name} names no node")
        if odd := [label for label, x in group.items() if not _is_number(x)]:
            raise ValueError(
                f"{name} gives {odd[0]!r} the weight {group[odd[0]]!r}, not a finite number"
            )
        nodes += group.keys()
        weights += group.values()
        sizes.append(len(group))
    rows = np.repeat(np.arange(len(sizes)), sizes)
    cols = labels.positions(name, nodes, skip_unknown, cure)
    entries = np.array(weights, float)[cols >= 0], (rows[cols >= 0], cols[cols >= 0])
    return csr_array(entries, shape=(len(sizes), len(labels)))


def _series_as_group(name: str, series: "Series", labels: Labels) -> Group:
    series, index = series.infer_objects(), series.index
    if series.dtype.kind not in "biuf":
        return series.tolist()
    is_constant = series.dtype.kind == "f" and len(series) > 1 and series.nunique() == 1
    if has_row_numbers(series):
        is_doubtful = not is_constant and _could_be_labels(series, labels, any)
    else:
        is_column = index.dtype.kind in "iu" and series.name not in WEIGHT_NAMES
        is_doubtful = is_column and not is_constant and _could_be_labels(series, labels, all)
    if is_doubtful or is_numbering(index) or not index.is_unique:
        raise ValueError(
            f"{name} is a Series of numbers, which could be labels or weights; pass "
            ".tolist() for labels, or .to_dict() for weights by label"
        )
    return series.to_dict()


def _could_be_labels(
    series: "Series", labels: Labels, enough: Callable[[Iterable[bool]], bool]
) -> bool:
    """They are integers, or the floats that pandas makes of those, and any or all are labels."""
    values = series.dropna()
    is_whole = values.dtype.kind in "iuf" and (values % 1 == 0).all()
    return is_whole and enough(x in labels for x in values.tolist())


def _numbers_every_node(index: "Index", size: int) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(np.sort(index), np.arange(size))


def _is_text_column(x: object) -> bool:
    is_host_column = hasattr(x, "__array__") and not hasattr(x, "at")
    return is_host_column and (column := np.asarray(x)).ndim == 1 and column.dtype.kind in "UOT"


def is_group(x: object) -> bool:
    return is_series(x) or (isinstance(x, list | Mapping | Set) and not isinstance(x, frozenset))


def _is_number(x: Any) -> bool:
    scalar = isinstance(x, Real) or getattr(x, "shape", None) == ()
    return scalar and bool(np.isfinite(float(x)))
