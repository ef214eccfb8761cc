"""From a failed status to an error that gives the cause and the cure."""

import math
from typing import Any

import numpy as np

from jaxrank.arrays import known_value
from jaxrank.loops.driver import Outcome, Status
from jaxrank.problem import Problem
from jaxrank.system import degree_limit, singular_value


class ConvergenceError(RuntimeError):
    """A solve diverges, cannot be certified, or did not reach its tolerance."""


def failure(problem: Problem, outcome: Outcome, failed: Any) -> Exception:
    """The error for the first of the `failed` columns."""
    column, dtype = int(np.argmax(failed)), problem.dtype
    status, steps, bound = (
        known_value(x).ravel()[column]
        for x in (outcome.status, outcome.iterations, outcome.error_bound)
    )
    where = f" in column {column} ({failed.sum()} of {failed.size} failed)" if failed.ndim else ""
    wider = "" if dtype == np.float64 else ", or use float64 inputs with jax_enable_x64"

    if status == Status.BAD_INPUT:
        limit = degree_limit(dtype)
        return ValueError(
            f"weights must be finite and non-negative, and to normalize in {dtype} each node's "
            f"must sum to 0 or between {1 / limit:.0e} and {limit:.0e}; rescale the weights{wider}"
        )
    if status == Status.UNFINISHED:
        return ConvergenceError(
            f"the error bound is still {bound:.1e} after {steps} steps{where}, or the small scores "
            "are not yet resolved; raise max_iter or tol, or pass allow_unconverged=True for the "
            "last iterate"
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
    verdict = "diverges" if status == Status.DIVERGES else "cannot be shown to converge"
    return no_contraction(problem, verdict)


def no_contraction(problem: Problem, verdict: str) -> ConvergenceError:
    sigma = float(singular_value(problem.matrix, problem.rule, problem.dtype))
    alpha, beta = known_value(problem.dampings)[0, [0, -1]].tolist()
    name = "alpha" if alpha == beta else "sqrt(alpha * beta)"
    return ConvergenceError(
        f"the system {verdict}: {name} * sigma = {math.sqrt(alpha * beta) * sigma:.5g}, where "
        f"sigma = {sigma:.5g} is the matrix's largest singular value; lower {name} below "
        f'{1 / sigma:.4g}, or pass normalize="symmetric", "walk" or "mean"'
    )
