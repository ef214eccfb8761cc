"""Theorem 1 of Zhao et al., "NPF: network propagation for protein function prediction" (2020).

Here are the paper's own loop, and the two corrections that the theorem needs. `docs/method.md`
proves them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxrank.base import checks
from jaxrank.base.arrays import concrete, float_dtype, known_value, resize
from jaxrank.base.tracing import standard_promotion, varying_alike
from jaxrank.errors import ConvergenceError
from jaxrank.graphs.aligning import NodeValues
from jaxrank.graphs.exponents import Normalize
from jaxrank.graphs.graph import Graph, matrix_of
from jaxrank.graphs.preparing import MatrixLike, as_graph
from jaxrank.linear.contraction import damping_limit, mean_gain, undamped_gains
from jaxrank.loops.certificate import allowance
from jaxrank.rankers.arguments import Problem, as_rule, make_problem
from jaxrank.rankers.failures import check_priors, no_contraction
from jaxrank.rankers.results import Solution, as_coupled_start

__all__ = ["Trajectory", "gain", "iterate", "iteration_bound", "max_alpha"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Trajectory:
    """Where the paper's loop stopped. `changes[t - 1]` is Δ_t, and NaN past the last step."""

    rows: Array
    cols: Array
    steps: Array
    changes: Array
    converged: Array


def iterate(
    H: MatrixLike,
    row_prior: NodeValues | None,
    col_prior: NodeValues | None,
    alpha: ArrayLike,
    delta: ArrayLike,
    normalize: Normalize = None,
    *,
    max_iter: int = 10_000,
    init: Solution | Sequence[NodeValues] | None = None,
    allow_unconverged: bool = False,
) -> Trajectory:
    """Run the paper's loop, with the paper's stopping rule. It bounds no error and has no gradient.

    It updates both vectors from the step before, and stops at the first step t with

        Δ_t = ‖rows_t − rows_(t−1)‖₁ + ‖cols_t − cols_(t−1)‖₁ ≤ delta

    Args:
        H, row_prior, col_prior, normalize, allow_unconverged: As in `solve`.
        alpha: One number, for both equations.
        delta: The change at which to stop.
        max_iter: The most steps, as a Python integer.
        init: Where to start. By default, at the priors.

    Returns:
        A `Trajectory`.

    Example:
        >>> print(jr.theory.iterate([[1.0]], [1.0], [0.0], alpha=0.5, delta=0.01).steps)
        8
    """
    graph, problem = _checked(H, [row_prior, col_prior], alpha, normalize, init)
    steps = max(int(checks.as_step_count("max_iter", max_iter)), 1)
    path = _iterate(problem, checks.as_scalar("delta", delta), steps, bool(allow_unconverged))
    converged = concrete(path.converged)
    if converged is not None and not converged.all() and not allow_unconverged:
        _rate(problem)
        raise ConvergenceError(
            f"the change is still over delta={delta} after {steps} steps; raise delta or max_iter, "
            f"use more precision than {problem.dtype}, or pass allow_unconverged=True"
        )
    rows, cols = map(resize, (path.rows, path.cols), graph.shape)
    return replace(path, rows=rows, cols=cols)


def iteration_bound(
    H: MatrixLike,
    row_prior: NodeValues | None,
    col_prior: NodeValues | None,
    alpha: float,
    delta: float,
    normalize: Normalize = None,
    *,
    init: Solution | Sequence[NodeValues] | None = None,
) -> int:
    """Bound the steps that `iterate` takes in exact arithmetic. It is not traceable.

        1 + ⌈log(delta / Δ₁) / log α⌉                if no row or column of H sums to over 1
        1 + ⌈log(delta / (√(m + n) Δ₁)) / log(ασ)⌉   otherwise

    Here H is m × n, σ is its largest singular value, and Δ₁ is the change in the first step.

    Args:
        H, row_prior, col_prior, alpha, delta, normalize, init: As in `iterate`.

    Returns:
        The most steps that any column can take.

    Example:
        >>> jr.theory.iteration_bound([[1.0]], [1.0], [0.0], alpha=0.5, delta=0.01)
        8
    """
    graph, problem = _checked(H, [row_prior, col_prior], alpha, normalize, init)
    if (delta := float(checks.as_scalar("delta", delta))) == 0:
        raise ValueError("delta must be above 0 for the steps to be bounded, but is 0")
    rate, order = _rate(problem)
    first = float(np.max(_iterate(problem, delta, 1, True).changes, initial=0))
    if first <= delta:
        return 1
    if rate == 0:
        return 2
    # The changes shrink in the norm of that order, and the 1-norm exceeds it by at most this.
    factor = sum(graph.shape) ** (1 - 1 / order)
    return 1 + math.ceil(math.log(delta / (factor * first)) / math.log(rate))


def gain(H: MatrixLike, normalize: Normalize = None) -> Array:
    """Bound from above how much the normalised matrix can lengthen a vector.

    With equal exponents that is σ, its largest singular value. Otherwise it is the geometric mean
    of the two equations' gains, in the norm that suits them best. It is traceable.

    Args:
        H, normalize: As in `solve`.

    Returns:
        The bound, which has no gradient.

    Example:
        >>> print(f"{jr.theory.gain([[3, 4]]):.3f}")
        5.000
    """
    graph = as_graph("H", H)
    dtype = float_dtype(graph.dtype)
    matrix, rule = lax.stop_gradient((matrix_of(graph), as_rule(normalize, dtype)))
    return mean_gain(undamped_gains(matrix, rule, dtype, 2).upper)


def max_alpha(H: MatrixLike, normalize: Normalize = None) -> Array:
    """Find a limit on √(αβ) under which the coupled system converges: min(1, 1 / `gain`).

    It errs on the safe side, and is traceable.

    Args:
        H, normalize: As in `solve`.

    Returns:
        The limit, which has no gradient.

    Example:
        >>> path = [[0, 1, 0], [0.5, 0, 0.5], [0, 1, 0]]
        >>> print(f"{jr.theory.max_alpha(path):.4f}")
        0.7071
    """
    graph = as_graph("H", H)
    dtype = float_dtype(graph.dtype)
    return damping_limit(
        *lax.stop_gradient((matrix_of(graph), as_rule(normalize, dtype))), dtype, 2
    )


@standard_promotion
def _checked(
    H: MatrixLike,
    priors: Sequence[NodeValues | None],
    alpha: ArrayLike,
    normalize: Normalize,
    init: Solution | Sequence[NodeValues] | None,
) -> tuple[Graph, Problem]:
    graph, alphas = as_graph("H", H), [checks.as_scalar("alpha", alpha, 1), None]
    problem = make_problem(graph, priors, alphas, normalize, as_coupled_start(init, graph))
    check_priors(problem)
    return graph, problem


@partial(jax.jit, static_argnames=("max_iter", "keep_unfinished"))
@standard_promotion
def _iterate(problem: Problem, delta: Array, max_iter: int, keep_unfinished: bool) -> Trajectory:
    (operator, priors, (share, _)), valid = problem.system()

    def step(state: tuple[Array, Trajectory]) -> tuple[Array, Trajectory]:
        count, last = state
        rows, _ = operator.step(0, last.cols, plus=[(share, priors[0])])
        cols, _ = operator.step(1, last.rows, plus=[(share, priors[1])])
        change = abs(rows - last.rows).sum(axis=0) + abs(cols - last.cols).sum(axis=0)
        return count + 1, Trajectory(
            jnp.where(last.converged, last.rows, rows),
            jnp.where(last.converged, last.cols, cols),
            last.steps + ~last.converged,
            last.changes.at[count].set(jnp.where(last.converged, jnp.nan, change)),
            last.converged | (change <= delta),
        )

    def unfinished(state: tuple[Array, Trajectory]) -> Array:
        return valid & (state[0] < max_iter) & ~state[1].converged.all()

    steps = jnp.zeros(problem.batch or 1, jnp.int32)
    starts = zip(problem.start() or priors, operator.lengths, strict=True)
    rows, cols = (jnp.broadcast_to(x, (length, len(steps))) for x, length in starts)
    changes = jnp.full((max_iter, len(steps)), jnp.nan, problem.dtype)
    first = jnp.int32(0), Trajectory(rows, cols, steps, changes, steps > 0)
    _, path = lax.while_loop(unfinished, step, varying_alike(first, problem))
    kept = path.converged | (valid & keep_unfinished)
    rows, cols = (jnp.where(kept, x, jnp.nan) for x in (path.rows, path.cols))
    return problem.unbatched(replace(path, rows=rows, cols=cols))


def _rate(problem: Problem) -> tuple[float, float]:
    """By how much each step shrinks the change, and the order of that norm. It raises if none."""
    alpha = float(known_value(problem.dampings[0])[0])
    if problem.rule.always_contracts:
        return alpha, float(problem.rule.norm.order)
    if _largest_column_sum(problem) <= 1 + 2 * allowance(problem.dtype):
        return alpha, 1
    gains = undamped_gains(problem.matrix, problem.rule, problem.dtype, 2)
    if (rate := alpha * float(gains.upper.max())) >= 1:
        raise no_contraction(problem, is_proved=problem.rule.is_symmetric)
    return rate, float(gains.norm.order)


@jax.jit
@standard_promotion
def _largest_column_sum(problem: Problem) -> Array:
    """Each column of the whole operator is a row or a column of H."""
    return problem.system()[0].operator.largest_sums()[0].max()
