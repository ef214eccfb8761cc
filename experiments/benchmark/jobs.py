"""The jobs, each with its contenders and its reference answer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from experiments import reference
from experiments.benchmark import handwritten, mkl, ours, peers, proteins, training
from experiments.benchmark.case import TOP, VERIFIED_USERS, Case, Contender, Job, Runner

STEPS = range(1, 2049)
TOLERANCES = np.logspace(-6, -14, 33).tolist()


def _coupled(case: Case) -> tuple[Any, Any]:
    rows = case.sample(case.priors[0])
    cols = case.priors[1] if case.batch is None else np.zeros((case.W.shape[1], rows.shape[1]))
    return reference.coupled(case.W, rows, cols, case.alpha, "symmetric")


def _gradient(case: Case) -> list[Any]:
    """The scores and the gradient in the priors, which solves the same symmetric system."""
    adjoint = reference.coupled(case.W, case.target, 0 * case.priors[1], case.alpha, "symmetric")
    return [np.concatenate(_coupled(case)), np.concatenate(adjoint)]


def _pagerank(case: Case) -> list[Any]:
    return [reference.pagerank(case.W, case.priors[0], case.alpha)]


def _propagate(case: Case) -> list[Any]:
    return [reference.propagate(case.W, case.priors[0], case.alpha, "symmetric", digits=8)]


def _top_k(case: Case) -> list[Any]:
    seen = case.W[:VERIFIED_USERS].toarray().T
    nobody = np.zeros((case.W.shape[0], seen.shape[1]))
    scores = reference.coupled(case.W, nobody, seen, case.alpha, "symmetric")[1]
    return [np.sort(scores * (seen == 0), axis=0)[: -TOP - 1 : -1]]


def jobs(platform: str) -> dict[str, Job]:
    """On a CPU the hand-written peers run on SciPy and any MKL, and on a GPU on PyTorch."""
    cpu = platform == "cpu"
    backends = (
        {"SciPy": handwritten.scipy_backend} if cpu else {"PyTorch": handwritten.torch_backend}
    )
    if cpu and mkl.is_installed():
        backends = {"MKL": handwritten.mkl_backend, **backends}

    def by_hand(name: str, setup: Callable[..., Runner]) -> list[Contender]:
        return [
            Contender(f"{library} {name}", partial(setup, backend()), STEPS)
            for library, backend in backends.items()
        ]

    coupled = [Contender("jaxrank", ours.coupled), *by_hand("CG", handwritten.coupled_cg)]
    if not cpu:
        coupled += by_hand("power", handwritten.coupled_power)
    libraries = [
        Contender("birankpy", peers.birankpy, STEPS),
        # It converts its graph in every call, and trails birankpy further as graphs grow.
        Contender("networkx", peers.networkx_birank, TOLERANCES, max_edges=200_000),
    ]
    paper = Contender("BCOO loop", peers.bcoo_loop, STEPS)
    gradients = [
        Contender("jaxrank", ours.gradient),
        Contender("BCOO CG", peers.bcoo_cg_gradient, STEPS),
    ]
    pageranks = [
        Contender("jaxrank", ours.pagerank),
        Contender("igraph", peers.igraph_pagerank),
        Contender("NetworKit", peers.networkit_pagerank, STEPS),
    ]
    spreading = [Contender("jaxrank", ours.propagate), *by_hand("loop", handwritten.propagate)]
    best = [Contender("jaxrank", ours.top_k), *by_hand("CG", handwritten.top_k)]
    steps = [
        Contender("jaxrank", training.layer),
        Contender("PyTorch, 10 steps", training.unrolled, [10]),
        Contender("PyTorch, unrolled", training.unrolled, STEPS),
        Contender("jaxrank.torch", training.module),
        Contender("PyTorch Geometric", training.geometric, STEPS, max_edges=200_000),
    ]
    loops = [
        Contender("jaxrank", proteins.solve),
        Contender("SciPy, one at a time", partial(proteins.papers_loop, 1), STEPS),
        Contender("SciPy, in blocks", partial(proteins.papers_loop, 32), STEPS),
    ]
    return {
        "solve": Job([*coupled, *(libraries if cpu else []), paper], _coupled),
        **{f"batch{size}": Job(coupled, _coupled, size) for size in (16, 64, 256, 1024)},
        "gradient": Job(gradients, _gradient, joint=False),
        **({"pagerank": Job(pageranks, _pagerank, norm=1, square=True)} if cpu else {}),
        "propagate64": Job(spreading, _propagate, batch=64, square=True, every_column=True),
        "top100": Job(best, _top_k, long=True, graphs=("yelp2018", "gowalla", "tiny")),
        "training": Job(steps, training.expected, joint=False, graphs=("citeseer", "ppi")),
        "proteins": Job(loops, proteins.expected, norm=np.inf, graphs=("npf",)),
    }
