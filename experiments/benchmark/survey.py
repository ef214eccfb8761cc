"""Look for cliffs: one thing changed at a time, on graphs of about a million edges."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax.experimental.sparse import BCOO
from scipy.sparse import csr_array, eye_array

import jaxrank as jr
from experiments.benchmark.measure import burst, timed
from experiments.command import experiment_parser, in_folder
from experiments.datasets import communities

Calls = Iterator[tuple[str, Callable[[], Any]]]
ROUNDS = 7  # Each times every call in turn.


def shapes(edges: int) -> dict[str, csr_array]:
    rng = np.random.default_rng(0)

    def scattered(rows: Any, cols: Any, shape: tuple[int, int]) -> csr_array:
        return csr_array((np.ones(edges, np.float32), (rows, cols)), shape=shape).sign()

    half, everyone = edges // 2, np.arange(edges)
    star = scattered(0 * everyone, everyone % half, (half, half))
    return {
        "one giant hub": (star + star.T).sign(),
        "a long path": csr_array(eye_array(half, k=1) + eye_array(half, k=-1), dtype=np.float32),
        "tall: n × 100": scattered(everyone, rng.integers(100, size=edges), (edges, 100)),
        "99% of rows empty": scattered(
            100 * rng.integers(edges // 100, size=edges),
            rng.integers(edges // 25, size=edges),
            (edges, edges // 25),
        ),
    }


def interfaces(W: csr_array) -> Calls:
    rng, graph = np.random.default_rng(0), jr.prepare(W)
    weights = jax.device_put(rng.random(W.nnz, np.float32))

    def priors(*batch: int) -> Any:
        return jax.device_put(rng.random((W.shape[0], *batch), np.float32))

    def loss(alpha: Any, weights: Any, graph: jr.Graph) -> Any:
        graph = graph if weights is None else graph.with_weights(weights)
        return (jr.birank(graph, one, alpha=alpha).cols ** 2).sum()

    one, jitted = priors(), jax.jit(jr.birank)
    yield "birank, eager", partial(jr.birank, graph, one)
    yield "jit", partial(jitted, graph, one)
    yield "a SciPy matrix", partial(jr.birank, W, one)
    yield "a traced BCOO", partial(jitted, BCOO.from_scipy_sparse(W), one)
    yield "weighted", partial(jr.birank, graph.with_weights(weights), one)
    yield "new weights, eager", lambda: jr.birank(graph.with_weights(weights), one)
    yield "new weights, jit", partial(jax.jit(loss), 0.85, weights, graph)
    yield "grad in α, eager", partial(jax.grad(loss), 0.85, None, graph)
    yield "grad in α, jit", partial(jax.jit(jax.grad(loss)), 0.85, None, graph)
    yield "grad in the weights, jit", partial(jax.jit(jax.grad(loss, 1)), 0.85, weights, graph)
    for batch in (7, 64, 1000):
        yield f"{batch} priors", partial(jr.birank, graph, priors(batch))
    yield "64 priors by vmap", partial(jax.jit(jax.vmap(jr.birank, (None, 0))), graph, priors(64).T)
    yield "normalize=None, jit", partial(jax.jit(jr.solve), jr.prepare(W / W.sum(1).max() / 2), one)
    yield "pagerank", partial(jr.pagerank, graph)
    yield "propagate", partial(jr.propagate, graph, one, normalize="symmetric")
    yield "a Layer, eager", partial(jr.Layer.create(ranker="birank"), graph, one)
    layer = jr.Layer.create(ranker="birank", fixed=True)
    yield "top_k, 64 seeds", partial(jr.top_k, layer, graph, np.arange(64), 20)
    with jax.enable_x64():
        precise = jr.prepare(W.astype(float)), one.astype(float)

    def solve_precisely() -> jr.Solution:
        with jax.enable_x64():
            return jr.birank(*precise)

    yield "float64", solve_precisely


def calls(edges: int) -> Calls:
    yield from interfaces(communities(int(1.25 * edges), seed=1))
    for name, W in shapes(edges).items():
        yield name, partial(jr.birank, jr.prepare(W))
    small = communities(4000)[:40, :40] * (np.random.default_rng(0).random((40, 40)) < 0.15)
    yield (
        f"{csr_array(small).count_nonzero()} edges, prepared",
        partial(jr.birank, jr.prepare(small)),
    )
    yield "the same from SciPy", partial(jr.birank, small)


def _finished(call: Callable[[], Any]) -> Any:
    return jax.block_until_ready(call())


def main(argv: Sequence[str] | None = None) -> None:
    options = experiment_parser(__doc__).parse_args(argv)
    chosen = {
        name: partial(_finished, call)
        for name, call in calls(2000 if options.quick else 10**6)
        if not options.quick or name in ("birank, eager", "a long path")
    }
    first = [timed(call)[1] for call in chosen.values()]
    warm = np.median([[burst(call) for call in chosen.values()] for _ in range(ROUNDS)], axis=0)
    table = pd.DataFrame({"call": list(chosen), "warm ms": 1e3 * warm, "first s": first})
    table.to_csv(in_folder(options.output, "survey.csv"), index=False)
    print(table.round(2).to_string(index=False))


if __name__ == "__main__":
    main()
