"""From a failed status to an error that gives the cause and the cure."""

import math
from collections.abc import Callable

import numpy as np
from jax import lax

from jaxrank.base.arrays import known_value
from jaxrank.base.checks import check_finite
from jaxrank.errors import ConvergenceError
from jaxrank.linear.contraction import mean_gain, undamped_gains
from jaxrank.linear.normalisation import degree_limit
from jaxrank.loops.state import Outcome, Status
from jaxrank.rankers.arguments import PRIOR_NAMES, Problem

ALWAYS_CONTRACTS = 'normalize="symmetric", "walk" or "mean"'


def check_priors(problem: Problem) -> None:
    """Raise if a prior that the host can see is not finite."""
    priors = zip(PRIOR_NAMES[len(problem.priors)], problem.priors, strict=True)
    check_finite({name: x for name, x in priors if x is not None}, problem.dtype)


def failure(
    problem: Problem,
    outcome: Outcome,
    failed: np.ndarray,
    no_contraction: Callable[[Problem, bool], Exception],
) -> Exception:
    """The error for the first of the `failed` columns.

    `no_contraction` gives the one for a gain that is not under 1, and is told if that is proved.
    """
    column, dtype = int(np.argmax(failed)), problem.dtype
    status, steps, bound = (
        known_value(x).ravel()[column]
        for x in (outcome.status, outcome.iterations, outcome.error_bound)
    )
    where = f" in column {column} ({failed.sum()} of {failed.size} failed)" if failed.ndim else ""
    wider = "" if dtype == np.float64 else ", or use float64 inputs with jax_enable_x64"

    if status == Status.BAD_INPUT:
        limit = degree_limit(dtype)
        powers = "" if problem.rule.free is None else ", as must the sum's powers p and q"
        return ValueError(
            f"weights must be finite and non-negative, and to normalize in {dtype} each node's "
            f"must sum to 0 or between {1 / limit:.0e} and {limit:.0e}{powers}; "
            f"rescale the weights{wider}"
        )
    if status == Status.UNFINISHED:
        return ConvergenceError(
            f"the solve is not done, with an error bound of {bound:.1e} after {steps} steps"
            f"{where}; raise max_iter or tol, or pass allow_unconverged=True for the last iterate"
        )
    if status == Status.IMPRECISE and math.isfinite(bound):
        return ConvergenceError(
            f"{dtype} cannot show an error under {bound:.1e} here{where}; raise tol or leave it "
            f"unset, raise any floor, lower alpha{wider}"
        )
    if status == Status.IMPRECISE:
        return ConvergenceError(
            f"{dtype} cannot hold these scores{where}: they overflow, or alpha is too near its "
            f"limit; scale the priors down or lower alpha{wider}"
        )
    return no_contraction(problem, status == Status.DIVERGES)


def no_contraction(problem: Problem, is_proved: bool) -> ConvergenceError:
    """The error for a system whose gain is not under 1."""
    matrix, rule = lax.stop_gradient((problem.matrix, problem.rule))
    # For p = q, the gain of two equations is the largest singular value.
    equations = 2 if rule.is_symmetric else len(problem.priors)
    sigma = float(mean_gain(undamped_gains(matrix, rule, problem.dtype, equations).upper))
    tables = [known_value(table) for table in problem.dampings]
    alpha, beta = (float(tables[side][0].max()) for side in (0, -1))
    name = "alpha" if alpha == beta else "sqrt(alpha * beta)"
    name = f"the largest {name}" if any(table.ndim > 1 for table in tables) else name
    meaning = "largest singular value" if rule.is_symmetric else "gain, once it is normalised"
    cure = ALWAYS_CONTRACTS if rule.free is None else "exponents that sum to 1"
    verdict = "diverges" if is_proved else "cannot be shown to converge"
    return ConvergenceError(
        f"the system {verdict}: {name} * sigma = {math.sqrt(alpha * beta) * sigma:.5g}, where "
        f"sigma = {sigma:.5g} is the matrix's {meaning}; lower {name} below {1 / sigma:.4g}, "
        f"or pass {cure}"
    )
