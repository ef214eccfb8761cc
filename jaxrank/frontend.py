"""What every solver does around its compiled part: check, run, and raise or report."""

from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from jax import Array

from jaxrank import checks, core
from jaxrank.arrays import concrete, is_traced, known_value
from jaxrank.errors import failure
from jaxrank.graph import Graph
from jaxrank.implicit import Method
from jaxrank.loops.driver import Status
from jaxrank.loops.spectrum import Bounds
from jaxrank.problem import as_priors, cropped, pose
from jaxrank.system import Normalize

# Each graph's latest bounds on σ. They are reused only for the very system that they were found
# for, so that no result depends on the calls before it.
_latest_bounds: WeakKeyDictionary[Graph, dict[Any, Bounds]] = WeakKeyDictionary()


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
    outcome, norm, bounds = core.run(
        problem,
        None if tol is None else checks.as_scalar("tol", tol),
        None if max_iter is None else checks.as_step_count("max_iter", max_iter),
        known,
        method=method,
        keep_unfinished=bool(allow_unconverged),
        distribution=distribution,
    )
    if key is not None and not is_traced(bounds):
        _latest_bounds[graph] = {key: bounds}

    # The device has checked the priors, so the host looks only to explain, or if it cannot hear.
    status = concrete(outcome.status)
    if (status is None or status.any()) and not problem.uniform:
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
