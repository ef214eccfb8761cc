"""Theorem 1 of Zhao et al., "NPF: network propagation for protein function prediction" (2020).

The paper's own loop, and the two corrections that the theorem needs. `docs/method.md` proves them.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxrank import checks
from jaxrank.arrays import concrete, float_dtype, known_value
from jaxrank.errors import ConvergenceError, no_contraction
from jaxrank.graph import Graph
from jaxrank.loops.certificate import allowance, column_norms
from jaxrank.preparing import as_graph
from jaxrank.problem import Problem, as_priors, cropped, pose
from jaxrank.solvers import Pair, named_pair
from jaxrank.system import RULES, Normalize, filled, singular_value
from jaxrank.tracing import standard_promotion, varying_alike

__all__ = ["Trajectory", "iterate", "iteration_bound", "max_alpha"]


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
    H: Any,
    row_prior: ArrayLike | None,
    col_prior: ArrayLike | None,
    alpha: ArrayLike,
    delta: ArrayLike,
    normalize: Normalize = None,
    max_iter: int = 10_000,
    init: Pair | None = None,
    allow_unconverged: bool = False,
) -> Trajectory:
    """The paper's loop, with the paper's stopping rule. It bounds no error and has no gradient.

    From the priors, or from `init`, it updates both vectors from the previous step, and stops at
    the first step t with Δ_t = ‖rows_t − rows_(t−1)‖₁ + ‖cols_t − cols_(t−1)‖₁ ≤ `delta`.
    `max_iter` is a Python integer. The other arguments are those of `solve`.

    Example:
        >>> print(jr.theory.iterate([[1.0]], [1.0], [0.0], alpha=0.5, delta=0.01).steps)
        8
    """
    graph, problem = _pose(H, row_prior, col_prior, alpha, normalize, init)
    steps = max(int(checks.as_step_count("max_iter", max_iter)), 1)
    path = _iterate(problem, checks.as_scalar("delta", delta), steps, bool(allow_unconverged))
    converged = concrete(path.converged)
    if converged is not None and not converged.all() and not allow_unconverged:
        _rate(problem)
        raise ConvergenceError(
            f"the change is still over delta={delta} after {steps} steps; raise delta or max_iter, "
            f"use more precision than {problem.dtype}, or pass allow_unconverged=True"
        )
    rows, cols = cropped([path.rows, path.cols], graph)
    return replace(path, rows=rows, cols=cols)


def iteration_bound(
    H: Any,
    row_prior: ArrayLike | None,
    col_prior: ArrayLike | None,
    alpha: float,
    delta: float,
    normalize: Normalize = None,
    init: Pair | None = None,
) -> int:
    """The most steps that `iterate` can take in exact arithmetic, on any column. Not traceable.

    With Δ₁ the first step's change, it is 1 + ⌈log(∂ / Δ₁) / log α⌉ when no row or column of the
    m × n matrix sums to over 1, and otherwise 1 + ⌈log(∂ / (√(m + n) Δ₁)) / log(ασ)⌉.

    Example:
        >>> jr.theory.iteration_bound([[1.0]], [1.0], [0.0], alpha=0.5, delta=0.01)
        8
    """
    graph, problem = _pose(H, row_prior, col_prior, alpha, normalize, init)
    if (delta := checks.as_scalar("delta", delta)) == 0:
        raise ValueError("delta must be above 0 for the steps to be bounded, but is 0")
    rate, norm = _rate(problem)
    first = float(np.max(_iterate(problem, delta, 1, True).changes, initial=0))
    if first <= delta:
        return 1
    if rate == 0:
        return 2
    # The changes shrink in `norm`, and the 1-norm exceeds that by at most this factor.
    factor = sum(graph.shape) ** (1 - 1 / norm)
    return 1 + math.ceil(math.log(delta / (factor * first)) / math.log(rate))


def max_alpha(H: Any, normalize: Normalize = None) -> Array:
    """The coupled system converges for every √(αβ) below this: 1 / σ, or 1 if that is less.

    σ is the largest singular value of the normalised matrix. It is bounded from above, so the
    result errs on the safe side. It is traceable, and has no gradient.

    Example:
        >>> path = [[0, 1, 0], [0.5, 0, 0.5], [0, 1, 0]]
        >>> print(f"{jr.theory.max_alpha(path):.4f}")
        0.7071
    """
    graph = as_graph("H", H)
    checks.check_choice("normalize", normalize, RULES)
    rule, dtype = RULES[normalize], float_dtype(graph.dtype)
    if rule.always_contracts:
        return jnp.ones((), dtype)
    return 1 / jnp.maximum(singular_value(graph.matrix, rule, dtype), 1)


def _pose(
    H: Any, row_prior: Any, col_prior: Any, alpha: Any, normalize: Normalize, init: Pair | None
) -> tuple[Graph, Problem]:
    graph, priors = as_graph("H", H), {"row_prior": row_prior, "col_prior": col_prior}
    problem = pose(graph, priors, {"alpha": alpha}, named_pair(init, graph), normalize)
    checks.check_finite(as_priors(graph, priors), problem.dtype)
    return graph, replace(problem, dampings=problem.dampings.repeat(2, axis=1))


@partial(jax.jit, static_argnames=("max_iter", "keep_unfinished"))
@standard_promotion
def _iterate(problem: Problem, delta: Array, max_iter: int, keep_unfinished: bool) -> Trajectory:
    system, priors = problem.system(), filled(problem.blocks(problem.priors), problem.width)
    (to_rows, to_cols), share = system.maps(), problem.shares[0]
    valid = system.is_valid()

    def step(state: tuple[Array, Trajectory]) -> tuple[Array, Trajectory]:
        count, last = state
        rows = to_rows(last.cols) + share * priors[0]
        cols = to_cols(last.rows) + share * priors[1]
        change = column_norms(rows - last.rows, 1) + column_norms(cols - last.cols, 1)
        return count + 1, Trajectory(
            jnp.where(last.converged, last.rows, rows),
            jnp.where(last.converged, last.cols, cols),
            last.steps + ~last.converged,
            last.changes.at[count].set(jnp.where(last.converged, jnp.nan, change)),
            last.converged | (change <= delta),
        )

    def unfinished(state: tuple[Array, Trajectory]) -> Array:
        return valid & (state[0] < max_iter) & ~state[1].converged.all()

    rows, cols = filled(problem.blocks(problem.init), problem.width) if problem.init else priors
    steps = jnp.zeros(rows.shape[1], jnp.int32)
    changes = jnp.full((max_iter, len(steps)), jnp.nan, problem.dtype)
    start = Trajectory(rows, cols, steps, changes, steps > 0)
    path = lax.while_loop(unfinished, step, varying_alike((jnp.int32(0), start), problem))[1]
    kept = path.converged | (valid & keep_unfinished)
    rows, cols = (jnp.where(kept, x[:-1], jnp.nan) for x in (path.rows, path.cols))
    return problem.unbatched(replace(path, rows=rows, cols=cols))


def _rate(problem: Problem) -> tuple[float, float]:
    """By how much each step shrinks the change, and in which norm. Raises if it does not."""
    alpha = float(known_value(problem.dampings)[0, 0])
    if problem.rule.always_contracts:
        return alpha, problem.rule.norm
    if _largest_sum(problem) <= 1 + 2 * allowance(problem.dtype):
        return alpha, 1
    rate = alpha * float(singular_value(problem.matrix, problem.rule, problem.dtype))
    if rate >= 1:
        raise no_contraction(problem, "diverges")
    return rate, 2


@jax.jit
@standard_promotion
def _largest_sum(problem: Problem) -> Array:
    system = problem.system()
    return jnp.maximum(system.largest_row_sum(), system.swapped.largest_row_sum())
