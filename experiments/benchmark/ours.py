"""jaxrank, through its public functions and with its defaults."""

from typing import Any

import jax
from jax import block_until_ready as finished

import jaxrank as jr
from experiments.benchmark.case import TOP, VERIFIED_USERS, Case, Runner


def _on_device(case: Case) -> Any:
    return finished((jr.prepare(case.W), *jax.device_put(case.priors)))


def coupled(case: Case) -> Runner:
    graph, *priors = _on_device(case)
    return Runner(
        lambda _: finished(
            jr.solve(graph, priors[0], priors[1], case.alpha, normalize="symmetric")
        ),
        lambda solution: (solution.rows, solution.cols),
    )


def gradient(case: Case) -> Runner:
    graph, *priors = _on_device(case)

    def loss(alpha: Any, priors: Any, graph: jr.Graph, target: Any) -> Any:
        solution = jr.solve(graph, priors[0], priors[1], alpha, normalize="symmetric")
        return (target * solution.rows).sum(), (solution.rows, solution.cols)

    return differentiated(loss, case, priors, graph)


def differentiated(loss: Any, case: Case, priors: Any, matrix: Any) -> Runner:
    """The jitted value of `loss`, and its gradient in α and both priors."""
    step, target = (
        jax.jit(jax.value_and_grad(loss, (0, 1), has_aux=True)),
        jax.device_put(case.target),
    )

    def run(setting: Any) -> Any:
        extra = () if setting is None else (setting,)
        return finished(step(case.alpha, priors, matrix, target, *extra))

    def read(result: Any) -> Any:
        (_, scores), (_, slopes) = result
        return jax.numpy.concatenate(scores), jax.numpy.concatenate(slopes)

    return Runner(run, read)


def pagerank(case: Case) -> Runner:
    graph, *_ = _on_device(case)
    return Runner(
        lambda _: finished(jr.pagerank(graph, alpha=case.alpha)), lambda ranking: [ranking.scores]
    )


def propagate(case: Case) -> Runner:
    graph, prior, _ = _on_device(case)
    return Runner(
        lambda _: finished(jr.propagate(graph, prior, case.alpha, normalize="symmetric")),
        lambda ranking: [ranking.scores],
    )


def top_k(case: Case) -> Runner:
    graph, histories = jr.prepare(case.W), case.histories

    def model(graph: jr.Graph, priors: Any) -> Any:
        return jr.solve(graph, None, priors, case.alpha, normalize="symmetric").cols

    return Runner(
        lambda _: jr.top_k(model, graph, histories, TOP, histories, side="cols"),
        lambda result: [result.scores[:VERIFIED_USERS].T],
    )
