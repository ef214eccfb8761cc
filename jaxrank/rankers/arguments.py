"""A ranker's arguments, checked and padded for compiled code. Each error names the argument."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxrank.base import checks
from jaxrank.base.arrays import (
    AnyArray,
    float_dtype,
    is_traced,
    resize,
)
from jaxrank.base.tracing import PyTree
from jaxrank.graphs.aligning import NodeValues
from jaxrank.graphs.exponents import EXPONENTS, Normalize, as_exponents
from jaxrank.graphs.graph import Graph, by_label, is_labelled, is_stacked, matrix_of
from jaxrank.graphs.labels import SIDES
from jaxrank.linear.normalisation import Rule, normalised
from jaxrank.linear.solving import System
from jaxrank.loops.goal import Goal, MethodName
from jaxrank.loops.spectrum import Bounds
from jaxrank.products.terms import AnyMatrix
from jaxrank.rankers.dampings import Damping, as_dampings, damping_table

# What the arguments are called, by the number of equations.
PRIOR_NAMES = {1: ["prior"], 2: ["row_prior", "col_prior"]}
INIT_NAMES = {1: ["init"], 2: ["init[0]", "init[1]"]}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Problem:
    """What to solve: one equation for each prior. `make_problem` makes one.

    Attributes:
        matrix: The graph's.
        rule: How to normalise it.
        dampings: For each equation, α above 1 − α. Each is one number or one for each node.
        priors: Each of shape (nodes,) or (nodes, batch), or None.
        init: Where to start, if anywhere.
        known: Bounds on the gains to start from. They are None if the rule always contracts.
        dtype: The precision to work in.
        uniform: A prior that is None is uniform and sums to 1. Otherwise it is zero.
    """

    matrix: AnyMatrix
    rule: Rule
    dampings: Sequence[Array]
    priors: Sequence[Array | None]
    init: Sequence[Array] | None
    known: Bounds | None
    dtype: np.dtype = field(metadata={"static": True})
    uniform: bool = field(metadata={"static": True})

    @property
    def batch(self) -> tuple[int, ...]:
        """The size of the batch, or () if every prior is a vector."""
        return jnp.broadcast_shapes(*(x.shape[1:] for x in self.priors if x is not None))

    def system(self, damp_sources: bool = False) -> tuple[System, Array]:
        """The equations, and whether their matrix and dampings are valid."""
        alphas = [table[0] for table in self.dampings]
        operator, valid = normalised(self.matrix, self.rule, alphas, damp_sources)
        shares = [table[1] if table.ndim == 1 else table[1, :, None] for table in self.dampings]
        return System(operator, self._as_blocks(self.priors), shares), valid

    def start(self) -> list[Array] | None:
        return self._as_blocks(self.init) if self.init else None

    def unbatched(self, tree: PyTree) -> PyTree:
        """Without the last axis of its arrays, if the priors had none."""
        return tree if self.batch else jax.tree.map(lambda x: x[..., 0], tree)

    def _as_blocks(self, vectors: Sequence[Array | None]) -> list[Array]:
        """Each in the working precision, and of shape (nodes, batch), (nodes, 1) or (1, 1)."""
        blocks = []
        for x, size, count in zip(vectors, self.matrix.shape, self.matrix.counts, strict=False):
            if x is None and self.uniform:
                x = (jnp.arange(size) < count) / jnp.maximum(count, 1).astype(self.dtype)
            x = jnp.zeros(1) if x is None else x
            blocks.append((x[:, None] if x.ndim == 1 else x).astype(self.dtype))
        return blocks


def make_problem(
    graph: Graph,
    priors: Sequence[NodeValues | None],
    alphas: Sequence[Damping | None],
    normalize: Normalize,
    init: Sequence[NodeValues] | None,
    uniform: bool = False,
) -> Problem:
    """Check all but the values of the priors, which the device can check faster.

    A second α of None is the first.
    """
    count, matrix = len(priors), matrix_of(graph)
    named = _as_vectors(graph, PRIOR_NAMES[count], priors, lists_too=is_labelled(graph))
    # A start may come from another graph, so its labels need not all be in this one.
    start = _as_vectors(graph, INIT_NAMES[count], init or (), skip_unknown=True)
    _check_batches(named, start)
    dtype = float_dtype(graph.dtype, *(x.dtype for x in named.values()))
    checks.check_finite(start, dtype)
    rule = as_rule(normalize, dtype)

    def padded(x: AnyArray, side: int) -> Array:
        x = resize(x, matrix.shape[side])
        if not is_stacked(graph):
            return x
        # A model may have computed anything for the padding nodes of a stack.
        return jnp.where(jnp.arange(len(x)) < matrix.counts[side], x.T, 0).T

    dampings = [
        damping_table(
            alpha if isinstance(alpha, float) or not alpha.ndim else padded(alpha, side), dtype
        )
        for side, alpha in enumerate(as_dampings(graph, alphas, dtype))
    ]
    return Problem(
        # The coupled system has no use for symmetry, so both kinds of graph share its code.
        replace(matrix, symmetric=False) if count == 2 else matrix,
        rule,
        dampings,
        [
            padded(named[x], side) if x in named else None
            for side, x in enumerate(PRIOR_NAMES[count])
        ],
        [padded(x, side) for side, x in enumerate(start.values())] or None,
        None if rule.always_contracts else Bounds.unknown(count, dtype),
        dtype,
        uniform,
    )


def make_goal(
    method: MethodName,
    tol: ArrayLike | None,
    max_iter: ArrayLike | None,
    floor: ArrayLike | None,
    allow_unconverged: bool,
) -> Goal:
    checks.check_choice("method", method, ("auto", "power"))
    return Goal(
        None if tol is None else checks.as_scalar("tol", tol),
        None if max_iter is None else checks.as_step_count("max_iter", max_iter),
        None if floor is None else checks.as_scalar("floor", floor),
        method=method,
        keep_unfinished=bool(allow_unconverged),
    )


def as_rule(normalize: Normalize, dtype: np.dtype) -> Rule:
    """A pair of exponents that has a name gets that name's quicker rule, unless it is traced."""
    pair = as_exponents(normalize)
    if not is_traced(pair):
        pair = np.asarray(pair, np.float64)
        if (listed := tuple(pair.tolist())) in EXPONENTS.values():
            return Rule(listed)
    # A degree's logarithm magnifies the rounding of its exponent, so what is lost is kept apart.
    rounded = pair.astype(dtype)
    lost = pair.astype(float_dtype(pair.dtype, dtype)) - rounded
    return Rule(free=jnp.stack([rounded, jax.lax.stop_gradient(lost).astype(dtype)]))


def _as_vectors(
    graph: Graph, names: Sequence[str], given: Sequence[NodeValues | None], **matching: bool
) -> dict[str, AnyArray]:
    """Those that are not None, as arrays in the order of the graph's nodes."""
    parts = zip(names, given, SIDES, strict=False)
    vectors = {name: by_label(graph, name, x, side, **matching) for name, x, side in parts}
    return checks.as_vectors(vectors, graph.shape)


def _check_batches(priors: Mapping[str, AnyArray], init: Mapping[str, AnyArray]) -> None:
    """A vector serves every column of a batch, but two batches must agree."""
    shapes = {name: x.shape for name, x in {**priors, **init}.items()}
    batches = {name: shape[1] for name, shape in shapes.items() if len(shape) == 2}
    if len(set(batches.values())) > 1 or (batches and not batches.keys() & priors.keys()):
        stated = ", ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
        raise ValueError(f"the batch sizes differ: {stated}")
