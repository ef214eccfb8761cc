"""A solver's arguments, checked and padded for compiled code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrank import checks
from jaxrank.arrays import float_dtype, resize
from jaxrank.graph import Graph
from jaxrank.products.matrix import Matrix
from jaxrank.system import RULES, Normalize, Rule, System


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Problem:
    """One equation for each prior and α. Made by `pose`."""

    matrix: Matrix
    priors: Sequence[Array | None]
    alphas: Sequence[Array]
    init: Sequence[Array] | None
    rule: Rule = field(metadata={"static": True})
    dtype: Any = field(metadata={"static": True})
    uniform: bool = field(metadata={"static": True})  # a missing prior is uniform, not zero

    @property
    def batch(self) -> tuple[int, ...]:
        """The batch's size, or () if every prior is a vector."""
        return jnp.broadcast_shapes(*(x.shape[1:] for x in self.priors if x is not None))

    def system(self) -> System:
        return System.build(self.matrix, [jnp.asarray(a, self.dtype) for a in self.alphas], self.rule)

    def blocks(self, vectors: Sequence[Array | None]) -> list[Array]:
        """The priors or the start, each of shape (n, batch)."""
        blocks = []
        for x, size, count in zip(vectors, self.matrix.shape, self.matrix.counts, strict=False):
            if x is None:
                present = self.uniform & (jnp.arange(size) < count)
                x = present / jnp.maximum(count, 1).astype(self.dtype)
            x = x[:, None] if x.ndim == 1 else x
            blocks.append(jnp.broadcast_to(x.astype(self.dtype), (size, *(self.batch or (1,)))))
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
    *,
    uniform: bool = False,
) -> Problem:
    """Check all but the priors' values, which the device can check faster.

    The mappings go from each argument's name to its value.
    """
    checks.check_choice("normalize", normalize, RULES)
    priors, init = checks.as_vectors(priors, graph.shape), checks.as_vectors(init, graph.shape)
    checks.check_batches(priors, init)
    dtype = float_dtype(graph.dtype, *(x.dtype for x in priors.values() if x is not None))
    checks.check_finite(init, dtype)

    def padded(vectors: Mapping[str, Any]) -> list[Any]:
        pairs = zip(vectors.values(), graph.matrix.shape, strict=False)
        return [None if x is None else resize(x, size) for x, size in pairs]

    alphas = checks.as_dampings(dampings, dtype)
    start = padded(init) or None
    return Problem(graph.matrix, padded(priors), alphas, start, RULES[normalize], dtype, uniform)


def cropped(blocks: Sequence[Array], graph: Graph) -> list[Array]:
    """Scores without the graph's padding."""
    return [resize(block, size) for block, size in zip(blocks, graph.shape, strict=False)]
