"""Several networks as one graph, each with a weight and a normalisation of its own."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxrank.base.arrays import (
    AnyArray,
    as_operand,
    as_real_array,
    concrete,
    first_true,
    float_dtype,
    is_traced,
    to_device,
)
from jaxrank.base.exporting import exportable
from jaxrank.base.tracing import standard_promotion
from jaxrank.graphs.aligning import is_series
from jaxrank.graphs.exponents import Normalize, as_exponents
from jaxrank.graphs.graph import DATA_FIELDS, DROP_FIELDS, META_FIELDS, Graph, reweighted
from jaxrank.graphs.joining import Joined, Name, join, place_of
from jaxrank.graphs.preparing import MatrixLike, checked_entries
from jaxrank.products.entries import Entries
from jaxrank.products.indexing import index_alike
from jaxrank.products.matrix import Matrix
from jaxrank.products.multiply import for_multiplying, weighted_degrees
from jaxrank.products.terms import Sum, Term

ByNetwork = ArrayLike | Sequence[ArrayLike] | Mapping[Name, ArrayLike | Sequence[ArrayLike]]

OWN_DATA, OWN_META = ["_exponents"], ["networks", "_sizes", "_is_undirected"]


@exportable
@partial(
    jax.tree_util.register_dataclass,
    data_fields=DATA_FIELDS + OWN_DATA,
    meta_fields=META_FIELDS + OWN_META,
    drop_fields=DROP_FIELDS,
)
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Combined(Graph):
    """The `Graph` Σ mix[r] · K_row^−p W[r] K_col^−q, where K holds the degrees of network r.

    `combine` makes one. Its entries are those of each network in turn.

    Attributes:
        networks: Their names, in order.
    """

    _matrix: Sum
    networks: tuple[Name, ...]
    _sizes: tuple[int, ...]
    _is_undirected: bool
    _exponents: Array | None = None

    def __repr__(self) -> str:
        members = f"shape={self.shape}, nnz={self.nnz}, networks={self.networks}"
        return f"{type(self).__name__}({members})"

    @property
    def T(self) -> Self:
        """The transpose of every network."""
        if (exponents := self._exponents) is None or exponents.ndim == 1:
            return super().T
        return replace(super().T, _exponents=exponents[:, ::-1])

    @property
    def mix(self) -> Array:
        """The weight of each network."""
        return jnp.asarray(self._matrix.mix)

    @property
    def exponents(self) -> Array | None:
        """As `with_exponents` takes them, or None if the networks are not normalised."""
        return self._exponents

    @property
    def edge_networks(self) -> np.ndarray:
        """The number of each stored entry's network, of shape (nnz,)."""
        return np.repeat(np.arange(len(self._sizes)), self._sizes)

    def with_mix(self, mix: ByNetwork) -> Self:
        """Give each network a weight. This copies no edge, and is traceable and differentiable.

        Args:
            mix: Non-negative numbers, in the order of `networks`, or in a dict by name.

        Returns:
            A graph that shares this one's arrays, but for the vectors of `with_low_rank`.

        Example:
            >>> link = jr.prepare([[0, 1], [1, 0]]).with_labels("ab")
            >>> net = jr.combine({"roads": link, "rails": link})
            >>> (net.with_mix({"rails": 3, "roads": 2}) @ {"a": 1}).tolist()
            [0.0, 5.0]
        """
        weights = by_network("mix", mix, self.networks)
        check_weights("mix", weights, self.networks)
        if (known := concrete(weights)) is not None and not known.any():
            raise ValueError("mix is 0 for every network, which leaves no edge")
        is_checked = self._matrix.is_checked and not is_traced((weights, self))
        mixed = as_operand(weights.astype(float_dtype()))
        matrix = replace(self._matrix, mix=mixed, is_checked=is_checked, bases=(None, None))
        return replace(self, _matrix=matrix)

    def with_exponents(self, exponents: ByNetwork) -> Self:
        """Normalise each network anew, by its own degrees. This is traceable and differentiable.

        Args:
            exponents: For each network, in order or in a dict by name, either a pair (p, q) or one
                number for both. One number keeps an undirected network symmetric.

        Returns:
            A graph that shares this one's arrays and its mix, but not its low-rank start.

        Example:
            >>> net = jr.combine({"star": jr.prepare([[0, 4], [4, 0]]).with_labels("ab")})
            >>> print(net.with_exponents([0.25]).weights.round(3))
            [2. 2.]
        """
        given = by_network("exponents", exponents, self.networks, pairs_too=True)
        if (known := concrete(given)) is not None and not np.isfinite(known).all():
            raise ValueError(f"exponents must be finite, but are {known.tolist()}")
        if given.ndim == 2 and not is_traced(given) and (given[:, 0] == given[:, 1]).all():
            given = given[:, 0]
        powers, old = jnp.asarray(given, float_dtype()), self._matrix
        terms = _normalised([term.matrix for term in old.terms], powers)
        matrix = Sum(terms, old.mix, self._is_undirected and given.ndim == 1)
        is_checked = old.is_checked and not is_traced(matrix) and bool(_is_sound(matrix))
        return replace(self, _matrix=replace(matrix, is_checked=is_checked), _exponents=powers)

    def _reweighted(self, weights: AnyArray) -> Self:
        """The given weights are the whole of the matrix, so the mix is 1 and no scale is left."""
        ends, old = np.cumsum(self._sizes), self._matrix
        parts = zip(old.terms, ends - self._sizes, ends, strict=True)
        matrices = [reweighted(term.matrix, weights[start:end]) for term, start, end in parts]
        matrix = _plain_sum(matrices)
        return replace(self, _matrix=matrix, _exponents=None, _is_undirected=False)

    def _stored(self, values: Array) -> Array:
        starts = np.cumsum([0, *(term.matrix.capacity for term in self._matrix.terms)])
        parts = zip(starts, self._sizes, strict=False)
        return jnp.concatenate([values[start : start + size] for start, size in parts])


def combine(
    networks: Mapping[Name, MatrixLike],
    normalize: Normalize | Mapping[Name, Normalize] = None,
    *,
    one_way: Collection[Name] = (),
) -> Combined:
    """Join labelled graphs by label, into one whose matrix is their sum.

    Args:
        networks: Labelled graphs by name. If a key is (source kind, name, target kind), the nodes
            have kinds, and only labels of one kind are joined. Without kinds, either all of the
            graphs are bipartite, and each side is joined, or none is.
        normalize: Divide each network by its own degrees first, so that a dense one does not drown
            the rest. It is a name or a pair as in `propagate`, or a dict of those by network.
        one_way: A network between two kinds of node goes both ways, unless it is named here.

    Returns:
        A `Combined` graph, in which each network has the weight 1. Its nodes are in the order that
        they are first met, kind by kind. With kinds, each label is a pair (kind, label).

    Raises:
        ValueError: If a network has no labels, or has none in common with the others.

    Example:
        >>> net = jr.combine({
        ...     ("gene", "binds", "gene"): jr.from_edges({"from": ["A"], "to": ["B"]}),
        ...     ("gene", "causes", "disease"): jr.from_edges({"from": ["B"], "to": ["flu"]}),
        ... })
        >>> jr.pagerank(net, ["A"]).to_table()[["kind", "node"]].values.tolist()
        [['gene', 'B'], ['disease', 'flu'], ['gene', 'A']]
    """
    joined = join(networks, one_way)
    return as_combined(list(networks), joined, normalize)


def as_combined(
    names: Sequence[Name], joined: Joined, normalize: Normalize | Mapping[Name, Normalize]
) -> Combined:
    entries, labels, ends, left_out = joined
    is_one_set, sizes = labels[0] is labels[1], tuple(len(x.rows) for x in entries)
    matrices = index_alike(entries)
    is_undirected = is_one_set and all(matrix.symmetric for matrix in matrices)
    rows, cols = entries[0].shape
    nodes = f"{rows:,} nodes" if is_one_set else f"{rows:,} rows, {cols:,} columns"
    summary = f"{len(names)} networks, {nodes}, {sum(sizes):,} entries"
    graph = Combined(
        _matrix=replace(_plain_sum(matrices), symmetric=is_undirected),
        shape=(rows, cols),
        nnz=sum(sizes),
        dtype=float_dtype(*(x.weights.dtype for x in entries)),
        _kinds=2 - is_one_set,
        _labels=labels,
        _ends=to_device(ends),
        summary=summary + f", {left_out:,} nodes left out that are in no layer" * bool(left_out),
        networks=tuple(names),
        _sizes=sizes,
        _is_undirected=is_undirected,
    )
    if normalize is None:
        return graph
    rules: Mapping[Name, Normalize]
    rules = normalize if isinstance(normalize, Mapping) else dict.fromkeys(names, normalize)
    with jax.ensure_compile_time_eval():
        pairs = by_network("normalize", {x: as_exponents(rules[x]) for x in rules}, names, True)
        return graph.with_exponents(pairs)


def entries_by_network(graph: Combined) -> list[Entries]:
    """On the host, and without the mix and the normalisation."""
    pairs = zip(graph._matrix.terms, graph._sizes, strict=True)
    parts = (Graph(term.matrix, graph.shape, size, graph.dtype) for term, size in pairs)
    return [checked_entries("the graph", part) for part in parts]


def by_network(name: str, given: Any, names: Sequence[Name], pairs_too: bool = False) -> AnyArray:
    """One number for each of the `names`, or one pair, from a list or from values by name."""
    if isinstance(given, Mapping) or is_series(given):
        found = {place_of(name, key, names): value for key, value in given.items()}
        if missing := [x for i, x in enumerate(names) if i not in found]:
            raise ValueError(f"{name} lacks {missing[0]!r}; it must have a value for each")
        given = [found[i] for i in range(len(names))]
    if pairs_too and isinstance(given, list | tuple) and len({_is_pair(x) for x in given}) > 1:
        given = [x if _is_pair(x) else [x, x] for x in given]
    values = as_real_array(name, given)
    if values.shape not in [(len(names),), (len(names), 2)][: 1 + pairs_too]:
        raise ValueError(
            f"{name} must have one number{' or one pair' * pairs_too} for each of "
            f"{', '.join(map(repr, names))}, but has shape {values.shape}"
        )
    return values


def _is_pair(x: object) -> bool:
    return isinstance(x, list | tuple) or getattr(x, "ndim", 0) > 0


def check_weights(name: str, weights: AnyArray, names: Sequence[Name]) -> None:
    if (known := concrete(weights)) is None:
        return
    if (at := first_true(~((known >= 0) & (known <= np.finfo(float_dtype()).max)))) is not None:
        raise ValueError(
            f"{name} must be finite and non-negative, but is {known[at]} for {names[at[0]]!r}"
        )


def _plain_sum(matrices: Sequence[Matrix]) -> Sum:
    terms = tuple(Term(None, matrix, None, matrix.degrees) for matrix in matrices)
    mix = to_device(as_operand(np.ones(len(terms), float_dtype())))
    return Sum(terms, mix, is_checked=all(matrix.is_checked for matrix in matrices))


def _normalised(matrices: Sequence[Matrix], exponents: Array) -> tuple[Term, ...]:
    # The matrices stay out of the compiled results, which would be copies.
    scaled = zip(matrices, _scales_and_degrees(matrices, exponents), strict=True)
    return tuple(
        Term(left, matrix, right, degrees if matrix.is_checked else None)
        for matrix, (left, right, degrees) in scaled
    )


@jax.jit
@standard_promotion
def _scales_and_degrees(
    matrices: Sequence[Matrix], exponents: Array
) -> list[tuple[Array, Array, tuple[Array, Array]]]:
    found = []
    for matrix, own in zip(matrices, exponents, strict=True):
        ready = for_multiplying(matrix)
        rows, cols = matrix.degrees or weighted_degrees(ready, own.dtype)
        p, q = jnp.broadcast_to(own, (2,))
        left, right = jnp.where(rows > 0, rows, 1) ** -p, jnp.where(cols > 0, cols, 1) ** -q
        term = Sum((Term(left, ready, right),), jnp.ones(1, own.dtype))
        found.append((left, right, weighted_degrees(term, own.dtype)))
    return found


_is_sound = jax.jit(Sum.is_sound)
