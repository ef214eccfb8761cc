"""A solver's arguments, checked and padded for compiled code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrank import checks
from jaxrank.arrays import float_dtype, is_traced, resize, to_device
from jaxrank.graph import Graph
from jaxrank.labels import Side
from jaxrank.products.matrix import Matrix
from jaxrank.system import RULES, Normalize, Rule, System

UNIFORM: Any = object()  # in the place of every prior: each is uniform, and sums to 1


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Problem:
    """One equation for each prior and α. Made by `pose`."""

    matrix: Matrix
    priors: Sequence[Array | None]
    dampings: Array  # each α above its 1 − α
    init: Sequence[Array] | None
    rule: Rule = field(metadata={"static": True})
    dtype: Any = field(metadata={"static": True})
    uniform: bool = field(metadata={"static": True})  # a missing prior is uniform, not zero

    @property
    def batch(self) -> tuple[int, ...]:
        """The batch's size, or () if every prior is a vector."""
        return jnp.broadcast_shapes(*(x.shape[1:] for x in self.priors if x is not None))

    @property
    def alphas(self) -> list[Array]:
        return list(self.dampings[0])

    @property
    def shares(self) -> list[Array]:
        """Of each prior in its equation."""
        return list(self.dampings[1])

    def system(self) -> System:
        return System.build(self.matrix, self.alphas, self.rule)

    @property
    def width(self) -> int:
        return self.batch[0] if self.batch else 1

    def blocks(self, vectors: Sequence[Array | None]) -> list[Array]:
        """The priors or the start, each of shape (n, batch) or (n, 1)."""
        blocks = []
        for x, size, count in zip(vectors, self.matrix.shape, self.matrix.counts, strict=False):
            if x is None:
                present = self.uniform & (jnp.arange(size - 1) < count)
                x = present / jnp.maximum(count, 1).astype(self.dtype)
            blocks.append((x[:, None] if x.ndim == 1 else x).astype(self.dtype))
        return blocks

    def unbatched(self, tree: Any) -> Any:
        """Without the last axis, if it was `blocks` that added it."""
        return tree if self.batch else jax.tree.map(lambda x: x[..., 0], tree)


def pose(
    graph: Graph,
    priors: Mapping[str, Any],
    dampings: Mapping[str, Any],
    init: Mapping[str, Any],
    normalize: Normalize,
) -> Problem:
    """Check all but the priors' values, which the device can check faster.

    The mappings go from each argument's name to its value.
    """
    checks.check_choice("normalize", normalize, RULES)
    uniform = all(prior is UNIFORM for prior in priors.values())
    priors = dict.fromkeys(priors) if uniform else priors
    if uniform and len(priors) == 2 and graph.ends is not None:
        # Only the sources are rows and only the targets columns, as if they had been read so.
        shares = (end.astype(float_dtype(graph.dtype)) for end in graph.ends)
        priors, uniform = (
            dict(zip(priors, (x / x.sum(dtype=x.dtype) for x in shares), strict=True)),
            False,
        )
    priors, init = as_priors(graph, priors), _as_starts(graph, init)
    checks.check_batches(priors, init)
    dtype = float_dtype(graph.dtype, *(x.dtype for x in priors.values() if x is not None))
    checks.check_finite(init, dtype)

    def padded(vectors: Mapping[str, Any]) -> list[Any]:
        pairs = zip(vectors.values(), graph.matrix.shape, strict=False)
        resized = [None if x is None else resize(x, size - 1) for x, size in pairs]
        return list(map(_unpadded, resized, graph.matrix.counts)) if graph.padded else resized

    alphas = checks.as_dampings(dampings, dtype)
    table = (_damping_table if is_traced(alphas) else _cached_damping_table)(dtype, *alphas)
    start = padded(init) or None
    # The coupled system has no use for symmetry, so both kinds of graph share its compiled code.
    matrix = replace(graph.matrix, symmetric=False) if len(priors) == 2 else graph.matrix
    return Problem(matrix, padded(priors), table, start, RULES[normalize], dtype, uniform)


def as_priors(graph: Graph, given: Mapping[str, Any]) -> dict[str, Any]:
    """As arrays. A dict names its nodes, and on a labelled graph so does a list."""
    return _as_vectors(graph, given, lists_too=graph.labelled)


def _as_starts(graph: Graph, given: Mapping[str, Any]) -> dict[str, Any]:
    """The same for `init`. It is only a start, so its labels need not all be in the graph."""
    return _as_vectors(graph, given, skip_unknown=True)


def _as_vectors(graph: Graph, given: Mapping[str, Any], **matching: bool) -> dict[str, Any]:
    sides: tuple[Side, Side] = "rows", "cols"
    pairs = zip(given.items(), sides, strict=False)
    vectors = {name: graph.by_label(name, x, side, **matching) for (name, x), side in pairs}
    return checks.as_vectors(vectors, graph.shape)


def _unpadded(x: Any, count: Array) -> Any:
    """With 0 on the padding nodes of a stack, whatever a model computed for them."""
    return None if x is None else jnp.where(jnp.arange(len(x)) < count, x.T, 0).T


def _damping_table(dtype: np.dtype[Any], *alphas: Any) -> Array:
    # 1 − α comes before rounding: in float32, 1 − 0.9999 has three right digits.
    if is_traced(alphas):
        wide = [a.astype(float_dtype(a.dtype, dtype)) if is_traced(a) else a for a in alphas]
        return jnp.array([wide, [1 - alpha for alpha in wide]]).astype(dtype)
    return to_device(np.array([alphas, [1 - alpha for alpha in alphas]], dtype))


# Sending a few numbers to a GPU takes as long as several steps of a solve.
_cached_damping_table = lru_cache(64)(_damping_table)


def cropped(blocks: Sequence[Array], graph: Graph) -> list[Array]:
    """Scores without the graph's padding."""
    return [resize(block, size) for block, size in zip(blocks, graph.shape, strict=False)]
