"""Other libraries, each with its graph already built. The setting is a step count."""

from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax.experimental.sparse import BCOO

from experiments.benchmark.case import Case, Runner
from experiments.benchmark.ours import differentiated
from experiments.reference import normalized


def run_birankpy(W: Any, **options: Any) -> Any:
    """birankpy calls two functions that SciPy has dropped."""
    import birankpy

    with mock.patch.dict(vars(scipy), array=np.array, sqrt=np.sqrt):
        return birankpy.birank(W, **options)


def birankpy(case: Case) -> Runner:
    W = scipy.sparse.csr_matrix(case.W, dtype=float)
    options = {"normalizer": "BiRank", "alpha": case.alpha, "beta": case.alpha, "tol": 0}
    return Runner(lambda steps: run_birankpy(W, max_iter=steps, **options))


def networkx_birank(case: Case) -> Runner:
    """Its setting is a tolerance."""
    import networkx as nx

    graph, (m, n) = nx.bipartite.from_biadjacency_matrix(case.W), case.W.shape
    options = {
        "alpha": case.alpha,
        "beta": case.alpha,
        "top_personalization": dict.fromkeys(range(m), 1 / m),
        "bottom_personalization": dict.fromkeys(range(m, m + n), 1 / n),
        "max_iter": 10_000,
    }
    return Runner(
        lambda tol: nx.bipartite.birank(graph, range(m), tol=tol, **options),
        lambda scores: [np.array([scores[node] for node in range(m + n)])],
    )


def igraph_pagerank(case: Case) -> Runner:
    """PRPACK, its default, has no setting."""
    import igraph

    edges = case.W.tocoo()
    graph = igraph.Graph(edges.shape[0], np.stack(edges.coords, axis=1), directed=True)
    weights = None if (edges.data == 1).all() else edges.data.tolist()
    return Runner(
        lambda _: graph.pagerank(damping=case.alpha, weights=weights), lambda x: [np.array(x)]
    )


def networkit_pagerank(case: Case) -> Runner:
    """It scales its scores to sum to 1, so it need not spend time on dead ends."""
    import networkit

    edges, size = case.W.tocoo(), case.W.shape[0]
    ends = tuple(x.astype(np.uint64) for x in edges.coords)
    weighted = not (edges.data == 1).all()
    graph = networkit.GraphFromCoo((edges.data.astype(float), ends), size, weighted, directed=True)

    def run(steps: int) -> Any:
        ranker = networkit.centrality.PageRank(graph, case.alpha, tol=0)
        ranker.maxIterations = steps
        return ranker.run()

    return Runner(run, lambda ranker: [np.array(ranker.scores())])


def _bcoo_pair(case: Case) -> tuple[BCOO, BCOO]:
    S = normalized(case.W, "symmetric").astype(np.float32)
    forward, backward = (BCOO.from_scipy_sparse(side.tocsr()) for side in (S, S.T))
    return jax.block_until_ready((forward, backward))


def bcoo_loop(case: Case) -> Runner:
    """The paper's loop, jitted."""

    @jax.jit
    def loop(pair: Any, priors: Any, alpha: Any, steps: Any) -> Any:
        def step(_: Any, x: Any) -> Any:
            return tuple(alpha * (pair[i] @ x[1 - i]) + (1 - alpha) * priors[i] for i in (0, 1))

        return jax.lax.fori_loop(0, steps, step, priors)

    pair, priors = _bcoo_pair(case), jax.device_put(case.priors)
    return Runner(lambda steps: jax.block_until_ready(loop(pair, priors, case.alpha, steps)))


def bcoo_cg_gradient(case: Case) -> Runner:
    """`jax.scipy.sparse.linalg.cg` on the eliminated system."""

    def loss(alpha: Any, priors: Any, pair: Any, target: Any, steps: Any) -> Any:
        forward, backward = pair
        rows, _ = jax.scipy.sparse.linalg.cg(
            lambda x: x - alpha**2 * (forward @ (backward @ x)),
            (1 - alpha) * (priors[0] + alpha * (forward @ priors[1])),
            tol=0,
            maxiter=steps,
        )
        cols = alpha * (backward @ rows) + (1 - alpha) * priors[1]
        return jnp.sum(target * rows), (rows, cols)

    return differentiated(loss, case, list(jax.device_put(case.priors)), _bcoo_pair(case))
