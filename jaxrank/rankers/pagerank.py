"""PageRank, as the linear system of a walk whose scores are then scaled to sum 1."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxrank.base.arrays import AnyArray, concrete, first_true
from jaxrank.base.checks import check_finite
from jaxrank.base.tracing import standard_promotion, varying_alike
from jaxrank.graphs.aligning import NodeValues
from jaxrank.graphs.preparing import MatrixLike, as_square_graph
from jaxrank.linear.solving import Answer, System, solve_system
from jaxrank.loops.goal import Goal, MethodName
from jaxrank.products.sums import column_sums
from jaxrank.rankers.arguments import Problem, make_goal, make_problem
from jaxrank.rankers.dampings import Damping
from jaxrank.rankers.results import Ranking, as_single_start
from jaxrank.rankers.running import run

SCALING_MARGIN = 2  # Scaling the scores to sum 1 can double their error.


@standard_promotion
def pagerank(
    W: MatrixLike,
    prior: NodeValues | None = None,
    alpha: Damping = 0.85,
    *,
    method: MethodName = "auto",
    tol: ArrayLike | None = None,
    floor: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
    init: Ranking | NodeValues | None = None,
    allow_unconverged: bool = False,
) -> Ranking:
    """PageRank: the share of its time that a random walk spends at each node.

        scores_j = Σ_i scores_i α_i W_ij / degree_i + c · prior_j

    At node i the walk follows an edge with chance α_i, chosen by weight. Otherwise, and always at a
    dead end, it jumps to a node drawn from the prior. c is what makes the scores sum to 1.

    Args:
        W: A square matrix or `Graph`, in which W[i, j] is the edge i → j.
        prior: Non-negative weights of shape (n,) or (n, batch), at any scale, or seeds by label.
            It is uniform by default.
        alpha: The chance of going on, from 0 to under 1. It is one number, or one for each node.
        method, tol, floor, max_iter, allow_unconverged: As in `solve`.
        init: Where to start: an earlier `Ranking`, or scores.

    Returns:
        A `Ranking`, whose error is bounded in the 1-norm.

    Raises:
        ValueError, ConvergenceError: As in `solve`.

    Example:
        >>> chain = [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
        >>> print(*(f"{x:.3f}" for x in jr.pagerank(chain, alpha=0.5).scores))
        0.235 0.353 0.412
    """
    # A node gathers from those that link to it, which is a row of the transpose.
    graph = as_square_graph("W", W).T
    start = as_single_start(init, graph)
    problem = make_problem(graph, [prior], [alpha], "walk", start, uniform=True)
    goal = make_goal(method, tol, max_iter, floor, allow_unconverged)
    return run(_walk, graph, problem, goal, Ranking, explain=_check_prior)


@jax.jit
@standard_promotion
def _walk(problem: Problem, goal: Goal) -> Answer:
    """What is lost at dead ends would go back to the prior, which only rescales the scores."""
    problem, goal = varying_alike((problem, goal))
    (operator, (prior,), (restarts,)), valid = problem.system(damp_sources=True)
    # The prior's scale cancels. At this one, the sum of the scores cannot overflow or underflow.
    peak = lax.stop_gradient(prior).max(axis=0)
    valid &= (prior.min(axis=0) >= 0) & ((peak > 0) | (problem.matrix.counts[0] == 0))
    prior, share = prior / jnp.where(peak > 0, peak, 1), lax.stop_gradient(restarts).min()
    inflow = share * lax.stop_gradient(prior).sum(axis=0)

    if start := problem.start():
        # As much leaves the unscaled scores, by restarts and at dead ends, as the prior brings in.
        leaving = jnp.where(operator.blocks[0].degrees[1][:, None] == 0, 1, restarts) * start[0]
        start = [start[0] * inflow / leaving.sum(axis=0)]
    # The scores will be divided by their sum, which is at least the inflow.
    floor = None if goal.floor is None else goal.floor * inflow
    goal = replace(goal, floor=floor, margin=SCALING_MARGIN)
    answer = solve_system(System(operator, [prior], [share]), goal, start, valid, None)

    total = column_sums(scores := answer.outcome.blocks[0])
    outcome = answer.outcome._replace(blocks=[goal.divided(scores, total)])
    return answer._replace(outcome=problem.unbatched(outcome))


def _check_prior(problem: Problem) -> None:
    if problem.priors[0] is not None and concrete(problem.matrix.counts[0]) != 0:
        check_distribution(problem.priors[0], problem.dtype)


def check_distribution(prior: AnyArray, dtype: np.dtype) -> None:
    """Raise if the host can see that the prior is not one that a walk could jump by."""
    check_finite({"prior": prior}, dtype)
    if (values := concrete(prior)) is None:
        return
    if (at := first_true(values < 0)) is not None:
        raise ValueError(
            f"prior must be non-negative, but prior{list(at)} is {values[at]}; "
            "propagate takes a prior of either sign"
        )
    peaks = values.max(axis=0).astype(dtype)
    if (at := first_true(peaks < np.finfo(dtype).tiny)) is not None:
        where = f" in column {at[0]}" if at else ""
        raise ValueError(f"prior must have a positive entry, but is all zero{where}")
