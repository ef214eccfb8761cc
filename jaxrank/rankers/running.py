"""What every ranker does around its compiled part: run it, and then raise or report."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.stages import Wrapped

from jaxrank.base.arrays import concrete, crop_result, is_traced, known_value
from jaxrank.base.interrupts import LONG_WORK, WORK_BETWEEN_QUESTIONS, Watch, can_watch, cancellable
from jaxrank.base.tracing import standard_promotion, varying_alike
from jaxrank.graphs.graph import Graph, all_labels, ends_of
from jaxrank.linear.solving import Answer, solve_system
from jaxrank.loops.goal import Goal
from jaxrank.loops.spectrum import Bounds
from jaxrank.loops.state import Status
from jaxrank.rankers import failures
from jaxrank.rankers.arguments import Problem
from jaxrank.rankers.demands import taking_demand
from jaxrank.rankers.results import Ranking, Solution

Result = TypeVar("Result", Ranking, Solution)

NODE_WORK = 10  # A step spends as long on a node as on this many entries.
COLUMNS_PER_PASS = 8  # This many more columns of a batch take about as long as one alone.
SOLVES_IN_JOB = 32  # One compiled call of a batch job makes about this many.
USUAL_REDUCTION = 1e-7  # A solve shrinks its error by about this factor.
LEAST_GAP = 1e-3  # An α that is traced is taken to be this near 1, as a learned one can be.

# Each graph's latest bounds on its gains. They are reused only for the very system that they were
# found for, so that no result depends on the calls before it.
_latest_bounds: WeakKeyDictionary[Graph, dict[object, Bounds]] = WeakKeyDictionary()


@jax.jit
@standard_promotion
def solve_as_given(problem: Problem, goal: Goal) -> Answer:
    """The compiled part of a ranker that has no rules of its own."""
    problem, goal = varying_alike((problem, goal))
    system, valid = problem.system()
    answer = solve_system(system, goal, problem.start(), valid, problem.known)
    return answer._replace(outcome=problem.unbatched(answer.outcome))


def run(
    compiled: Wrapped,
    graph: Graph,
    problem: Problem,
    goal: Goal,
    result: type[Result],
    explain: Callable[[Problem], None] = failures.check_priors,
    no_contraction: Callable[[Problem, bool], Exception] = failures.no_contraction,
) -> Result:
    """Call `compiled(problem, goal)`, and raise for any failure that the host can see.

    `explain` raises if the priors are at fault, and `no_contraction` is as in `failure`.
    """
    key = _bounds_key(problem)
    problem = replace(problem, known=_latest_bounds.get(graph, {}).get(key, problem.known))
    with taking_demand(problem, goal) as (goal, ticket):
        outcome, norm, bounds = _call_interruptibly(compiled, problem, goal, ticket)
    if key is not None and bounds is not None and not is_traced(bounds):
        _latest_bounds[graph] = {key: bounds}

    # The device has checked the priors. The host looks at them only to explain a failure, or
    # where tracing hides the status from it.
    status = concrete(outcome.status)
    if status is None or status.any():
        explain(problem)
    if status is not None and status.any():
        failed = status != Status.CONVERGED
        if goal.keep_unfinished:
            failed = np.isnan(known_value(outcome.blocks[0][0]))
        if failed.any():
            raise failures.failure(problem, outcome, failed, no_contraction)

    scores = [crop_result(x, size) for x, size in zip(outcome.blocks, graph.shape, strict=False)]
    return result(
        *scores,
        iterations=outcome.iterations,
        error_bound=outcome.error_bound,
        norm=norm,
        status=outcome.status,
        _labels=all_labels(graph),
        _ends=ends_of(graph),
    )


def _bounds_key(problem: Problem) -> object:
    """All that the bounds depend on but the graph, or None if they are not to be kept."""
    if problem.known is None or is_traced(inputs := (problem.rule, problem.dampings)):
        return None
    leaves, structure = jax.tree.flatten(inputs)
    return structure, *(np.asarray(x).tobytes() for x in leaves)


def _call_interruptibly(
    compiled: Wrapped, problem: Problem, goal: Goal, job_ticket: Array | None
) -> Answer:
    """If the solve may be long, Ctrl-C can stop it. Inside a user's own `jit` nothing can."""
    if any(map(jax.export.is_symbolic_dim, problem.batch)):
        return compiled(problem, goal)
    matrix, alphas = problem.matrix, [concrete(table) for table in problem.dampings]
    passes = 1 + math.prod(problem.batch) // COLUMNS_PER_PASS
    step_work = (matrix.capacity + NODE_WORK * sum(matrix.shape)) * passes
    gain = math.prod(1 - LEAST_GAP if x is None else float(x[0].max()) for x in alphas)
    steps = -math.log(USUAL_REDUCTION) / max(1 - gain, np.finfo(problem.dtype).eps)
    work = step_work * steps * (1 if job_ticket is None else SOLVES_IN_JOB)
    if work < LONG_WORK or not can_watch(matrix.mesh):
        return compiled(problem, goal)

    period = np.int32(max(WORK_BETWEEN_QUESTIONS // step_work, 1))
    if job_ticket is not None:
        return compiled(problem, replace(goal, cancelled=Watch(job_ticket, period)))
    # Inside `jit` even a new constant is traced, whatever the arguments are.
    if is_traced((problem, goal, jnp.zeros(()))):
        return compiled(problem, goal)
    with cancellable() as (ticket, submit):
        # JAX's settings belong to this thread, so all that depends on them is done here.
        watched = replace(goal, cancelled=Watch(np.int32(ticket), period))
        arguments = jax.device_put((problem, watched))
        program = compiled.lower(*arguments).compile()
        return submit(lambda: jax.block_until_ready(program(*arguments))).result()
