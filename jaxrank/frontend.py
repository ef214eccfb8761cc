"""What every solver does around its compiled part: check, run, and raise or report."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrank import checks, core
from jaxrank.arrays import concrete, is_traced, known_value
from jaxrank.demands import taking_demand
from jaxrank.errors import failure
from jaxrank.graph import Graph
from jaxrank.implicit import Method
from jaxrank.interrupts import LONG_WORK, WORK_BETWEEN_QUESTIONS, Watch, can_watch, cancellable
from jaxrank.loops.driver import Status
from jaxrank.loops.goal import Goal
from jaxrank.loops.spectrum import Bounds
from jaxrank.problem import UNIFORM, Problem, as_priors, cropped, pose
from jaxrank.system import Normalize
from jaxrank.tracing import standard_promotion

NODE_WORK = 10  # a step spends as long on a node as on this many entries
SOLVES_IN_JOB = 32  # that one compiled call of a batch job makes

# Each graph's latest bounds on σ. They are reused only for the very system that they were found
# for, so that no result depends on the calls before it.
_latest_bounds: WeakKeyDictionary[Graph, dict[Any, Bounds]] = WeakKeyDictionary()


@standard_promotion
def run_solver(
    graph: Graph,
    priors: Mapping[str, Any],
    dampings: Mapping[str, Any],
    init: Mapping[str, Any],
    *,
    normalize: Normalize,
    method: Method,
    tol: Any,
    max_iter: Any,
    allow_unconverged: bool,
    floor: Any,
    distribution: bool = False,
) -> tuple[list[Array], dict[str, Any]]:
    """The scores of each equation, and the fields of a `Report`."""
    checks.check_choice("method", method, ("auto", "power"))
    problem = pose(graph, priors, dampings, init, normalize)

    known = key = None
    if not problem.rule.always_contracts:
        if not is_traced(problem.dampings):
            key = problem.rule, np.asarray(problem.dampings).tobytes()
        known = _latest_bounds.get(graph, {}).get(key, Bounds.unknown(problem.dtype))
    with taking_demand(tol) as demand:
        goal = Goal(
            None if tol is None else checks.as_scalar("tol", tol),
            None if max_iter is None else checks.as_step_count("max_iter", max_iter),
            _lower(None if floor is None else checks.as_scalar("floor", floor), demand.floor),
            demand.depth,
        )
        outcome, norm, bounds = _run_interruptibly(
            graph,
            problem,
            goal,
            known,
            demand.ticket,
            method=method,
            keep_unfinished=bool(allow_unconverged),
            distribution=distribution,
        )
    if key is not None and bounds is not None and not is_traced(bounds):
        _latest_bounds[graph] = {key: bounds}

    # The device has checked the priors, so the host looks only to explain, or if it cannot hear.
    status = concrete(outcome.status)
    if (status is None or status.any()) and not any(x is UNIFORM for x in priors.values()):
        given = as_priors(graph, priors)
        checks.check_finite(given, problem.dtype)
        if distribution:
            checks.check_distributions(given, problem.dtype)
    if status is not None and status.any():
        failed = status != Status.CONVERGED
        if allow_unconverged:
            failed = np.isnan(known_value(outcome.blocks[0][0]))
        if failed.any():
            raise failure(problem, outcome, failed)

    report = {**outcome._asdict(), "norm": norm, "names": graph.all_labels}
    return cropped(report.pop("blocks"), graph), report


def _lower(a: Any, b: Any) -> Any:
    return a if b is None else b if a is None else jnp.minimum(a, b)


def _run_interruptibly(
    graph: Graph,
    problem: Problem,
    goal: Goal,
    known: Bounds | None,
    job_ticket: Any,
    **options: Any,
) -> core.Answer:
    """`core.run`, which Ctrl-C stops if it may be long. A user's own `jit` gives no such chance."""
    step_work = (graph.nnz + NODE_WORK * sum(graph.shape)) * problem.width
    dampings = concrete(problem.dampings)
    gap = 1e-3 if dampings is None else max(1 - dampings[0].astype(float).prod(), 1e-9)
    in_job = job_ticket is not None
    work = step_work * -math.log(1e-7) / gap * (SOLVES_IN_JOB if in_job else 1)
    if work < LONG_WORK or not can_watch(graph.matrix.mesh):
        return core.run(problem, goal, known, **options)

    period = np.int32(max(WORK_BETWEEN_QUESTIONS // step_work, 1))
    if in_job:
        watched = replace(goal, cancelled=Watch(job_ticket, period))
        return core.run(problem, watched, known, **options)
    # Inside `jit` even a new constant is traced, whatever the arguments are.
    if is_traced((problem, goal, jnp.zeros(()))):
        return core.run(problem, goal, known, **options)
    with cancellable() as (ticket, submit):
        # JAX's settings belong to this thread, so all that depends on them is done here.
        watched = replace(goal, cancelled=Watch(np.int32(ticket), period))
        arguments = jax.device_put((problem, watched, known))
        program = core.run.lower(*arguments, **options).compile()
        return submit(lambda: jax.block_until_ready(program(*arguments))).result()
