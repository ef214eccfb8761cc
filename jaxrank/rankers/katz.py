"""Katz's centrality, which converges for any α under 1 / the largest eigenvalue.

On a directed graph that limit can lie far above 1 / σ, the one that the 2-norm proves. So where
the 2-norm shows too little, each score is divided by a weight under which the system contracts.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxrank.base.arrays import as_operand, as_real_array, known_value
from jaxrank.base.checks import as_scalar
from jaxrank.base.tracing import standard_promotion, varying_alike
from jaxrank.errors import ConvergenceError
from jaxrank.graphs.aligning import NodeValues
from jaxrank.graphs.preparing import MatrixLike, as_square_graph
from jaxrank.linear.contraction import TIGHTNESS, undamped_gains
from jaxrank.linear.operator import Block, Gains, Operator
from jaxrank.linear.solving import Answer, System, solve_system
from jaxrank.loops.certificate import allowance
from jaxrank.loops.goal import Goal, MethodName, default_tol
from jaxrank.loops.norms import Norm
from jaxrank.loops.spectrum import Bounds
from jaxrank.loops.state import Status
from jaxrank.products.sums import column_sums
from jaxrank.rankers.arguments import Problem, make_goal, make_problem
from jaxrank.rankers.results import Ranking
from jaxrank.rankers.running import run

SCALING_MARGIN = 2  # Scaling the scores to length 1 can double their error.
AMPLE_GAIN = 0.9  # Under this gain in the 2-norm, no weights are looked for.
MOST_TERMS = 10_000  # The search for weights adds up walks of at most this length.
TAIL = 0.25  # It ends when longer walks could take at most this share of the proof's margin.


@standard_promotion
def katz(
    W: MatrixLike,
    prior: NodeValues | None = None,
    alpha: ArrayLike = 0.1,
    *,
    normalized: bool = True,
    method: MethodName = "auto",
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
    allow_unconverged: bool = False,
) -> Ranking:
    """Katz's centrality: the walks that end at each node, each weighted by α to its length.

        scores_j = α Σ_i scores_i W_ij + prior_j

    Args:
        W: A square matrix or `Graph`, in which W[i, j] is the edge i → j.
        prior: networkx's `beta`, one number for every node, an array of shape (n,) or (n, batch),
            or seeds by label. It is 1 by default.
        alpha: One number, under 1 / the largest eigenvalue of W. It may be over 1.
        normalized: Scale the scores to length 1, as networkx does.
        method, tol, max_iter, allow_unconverged: As in `solve`.

    Returns:
        A `Ranking`, whose error is bounded in the 2-norm.

    Raises:
        ValueError, ConvergenceError: As in `solve`.

    Example:
        >>> chain = [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
        >>> print(*(f"{x:.3f}" for x in jr.katz(chain, alpha=2, normalized=False).scores))
        1.000 3.000 7.000
    """
    graph, alpha = as_square_graph("W", W).T, as_scalar("alpha", alpha)
    if isinstance(prior, int | float) or getattr(prior, "shape", None) == ():
        prior = as_real_array("prior", prior) * np.ones(graph.shape[0], np.int32)
    problem = make_problem(graph, [prior], [0.0], None, None, uniform=True)
    # The prior's share is 1, and the gain is bounded here.
    table = as_operand(as_real_array("alpha", [alpha, 1]).astype(problem.dtype))
    problem = replace(problem, dampings=[table], known=None)
    goal = make_goal(method, tol, max_iter, None, allow_unconverged)
    goal = replace(goal, margin=SCALING_MARGIN if normalized else 1)
    return run(_count_walks, graph, problem, goal, Ranking, no_contraction=_too_high)


@jax.jit
@standard_promotion
def _count_walks(problem: Problem, goal: Goal) -> Answer:
    """A `margin` over 1 asks for scores of length 1."""
    problem, goal = varying_alike((problem, goal))
    alpha, table = problem.dampings[0][0], jnp.array([0, 1], problem.dtype)
    (operator, (prior,), shares), valid = replace(problem, dampings=[table]).system()
    prior = (prior > 0).astype(prior.dtype) if problem.priors[0] is None else prior
    operator = replace(operator, blocks=(replace(operator.blocks[0], damping=alpha),))
    valid &= (alpha >= 0) & (alpha < jnp.inf)
    operator, weights, expected, diverges = _contracting(operator, lax.stop_gradient(prior))

    gain, wanted = jnp.asarray(operator.blocks[0].gain), goal.tol
    tol = (default_tol(prior.dtype) if wanted is None else wanted) / expected
    inner = replace(goal, tol=tol, widen=wanted is None)
    system = System(operator, [prior / weights], shares)
    outcome = solve_system(system, inner, None, valid & (gain < 1), None).outcome

    # An error in the max-norm of scores over weights becomes one in the 2-norm of the scores.
    scores, held = outcome.blocks[0] * weights, lax.stop_gradient(outcome.blocks[0])
    stretch = abs(held).max(axis=0) * _lengths(weights) / _lengths(held * weights)
    bound = outcome.error_bound
    widened = bound * jnp.nan_to_num(stretch)
    widened = jnp.where(widened + bound < 1, widened / (1 - bound - widened), jnp.inf)
    bound = jnp.where(operator.norm.reciprocal == 0, widened, bound)
    is_loose = (outcome.status == Status.CONVERGED) & (bound > (1 if wanted is None else wanted))
    status = jnp.select(
        [valid & ~(gain < 1), is_loose],
        [jnp.where(diverges, Status.DIVERGES, Status.UNCERTIFIED), Status.IMPRECISE],
        outcome.status,
    )
    if goal.margin > 1:
        scores = goal.divided(scores, _lengths(scores))
    outcome = outcome._replace(error_bound=bound, status=status.astype(jnp.int32))
    kept = jnp.where(outcome.is_kept(goal.keep_unfinished), 1, jnp.nan).astype(scores.dtype)
    outcome = problem.unbatched(outcome._replace(blocks=[scores * kept]))
    return Answer(outcome, jnp.asarray(2, prior.dtype), None)


def _contracting(operator: Operator, prior: Array) -> tuple[Operator, Array, Array, Array]:
    """The operator on scores over weights, with its gain, and those weights.

    The third result is by how much the weights should widen the bound. The fourth is true if the
    system is proved to diverge.
    """
    (block,), frozen = operator.blocks, lax.stop_gradient(operator)
    alpha, ones = frozen.blocks[0].damping, jnp.ones_like(prior, shape=(len(prior), 1))

    def good_enough(gains: Gains) -> Array:
        possible, proven = (1 - alpha * x[0] for x in gains.searched)
        return (possible <= 0) | (proven >= TIGHTNESS * possible)

    sigma = frozen.bound_gains(Bounds.unknown(1, prior.dtype), good_enough).searched
    gain = jnp.where(alpha > 0, alpha * sigma.upper[0], 0)
    if operator.is_symmetric:
        operator = replace(operator, blocks=(replace(block, gain=gain),))
        return operator, ones, ones[0, 0], alpha * sigma.lower[0] >= 1

    weights, weighted_gain, stretch = _weights(frozen.blocks[0], prior, gain > AMPLE_GAIN)
    is_better = (gain > AMPLE_GAIN) & ((1 - weighted_gain) / stretch > jnp.maximum(1 - gain, 0))
    weights, gain = jnp.where(is_better, weights, 1), jnp.where(is_better, weighted_gain, gain)
    block = replace(block, left=1 / weights[:, 0], right=weights[:, 0], gain=gain)
    norm = Norm(traced=jnp.where(is_better, 0, 0.5).astype(prior.dtype), is_usual=True)
    return Operator((block,), norm), weights, jnp.where(is_better, stretch, 1), jnp.bool(False)


def _weights(block: Block, prior: Array, is_wanted: Array) -> tuple[Array, Array, Array]:
    """Weights v with M v ≤ gain · v, that gain, and twice the most that they should widen a bound.

    With x = Σ Mᵏ b and v = Σ (k + 1) Mᵏ b, it follows that v − M v = x, which is positive.
    """
    peaks = abs(prior).max(axis=0)
    source = (abs(prior) / jnp.where(peaks > 0, peaks, 1)).max(axis=1, keepdims=True)
    source = jnp.nan_to_num(source) + TAIL / np.sqrt(len(prior))
    State = tuple[Array, Array, Array, Array]

    def extend(state: State) -> State:
        count, term, x, v = state
        return count + 1, block.damping * block.undamped(term), x + term, v + (count + 1) * term

    def is_short(state: State) -> Array:
        count, term, x, v = state
        is_open = (count == 0) | (count * term > TAIL * x).any()
        return is_wanted & is_open & (count < MOST_TERMS) & jnp.isfinite(v).all()

    zeros = jnp.zeros_like(source)
    first = varying_alike((zeros[0, 0], source, zeros, zeros), block)
    _, _, x, v = lax.while_loop(is_short, extend, first)
    gain = (block.damping * block.undamped(v) / v).max() * (1 + allowance(v.dtype))
    return v / v.max(), gain, 2 * (_lengths(v) / _lengths(x))[0]


def _lengths(x: Array) -> Array:
    """The 2-norm of each column, without overflow."""
    peaks = lax.stop_gradient(abs(x).max(axis=0))
    squares = column_sums((x / jnp.where(peaks > 0, peaks, 1)) ** 2)
    return peaks * jnp.sqrt(jnp.where(peaks > 0, squares, 1))


def _too_high(problem: Problem, is_proved: bool) -> ConvergenceError:
    matrix, alpha = lax.stop_gradient(problem.matrix), known_value(problem.dampings[0])[0]
    sigma = float(undamped_gains(matrix, problem.rule, problem.dtype, 1).upper[0])
    verdict = "diverges" if is_proved else "cannot be shown to converge"
    return ConvergenceError(
        f"the sum over walks {verdict} at alpha = {alpha:.5g}; alpha must be under 1 / the largest "
        f"eigenvalue of W, and keep the sums from every node within {problem.dtype}; any under "
        f"{1 / sigma:.4g} is safe"
    )
