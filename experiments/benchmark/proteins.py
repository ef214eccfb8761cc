"""NPF's propagation for every yeast protein: jaxrank, and the paper's loop on SciPy."""

from functools import cache
from typing import Any

import jax
import numpy as np

import jaxrank as jr
from experiments import reference
from experiments.benchmark.case import Case, Runner
from experiments.benchmark.handwritten import scipy_backend
from experiments.npf.inputs import released_proteins
from experiments.npf.network import ALPHA
from experiments.npf.similarity import similarities

VERIFIED = slice(None, None, 16)


@cache
def _inputs() -> tuple[Any, Any, Any]:
    """The network, and a column of each prior for each protein."""
    neighbours, domains, complexes = (
        x.astype(np.float32) for x in similarities(released_proteins(), "F")
    )
    return neighbours, domains.toarray(), complexes.toarray()


def expected(_: Case) -> Any:
    network, *priors = _inputs()
    return reference.coupled(network, priors[0][:, VERIFIED], priors[1][:, VERIFIED], ALPHA, "mean")


def solve(_: Case) -> Runner:
    graph, priors = jr.prepare(_inputs()[0]), jax.device_put(_inputs()[1:])
    return Runner(
        lambda _: jax.block_until_ready(
            jr.solve(graph, priors[0], priors[1], ALPHA, normalize="mean")
        ),
        lambda found: [np.asarray(x)[:, VERIFIED] for x in (found.rows, found.cols)],
    )


def papers_loop(width: int, _: Case) -> Runner:
    """`width` proteins at a time, with their priors already cut into blocks."""
    network, *priors = _inputs()
    step = scipy_backend().matrix(ALPHA * reference.normalized(network, "mean"))
    spans = [slice(i, i + width) if width > 1 else i for i in range(0, len(priors[0]), width)]
    blocks = [[x[:, span].copy() for x in priors] for span in spans]

    def solve(rows: Any, cols: Any, steps: int) -> Any:
        sources = (1 - ALPHA) * rows, (1 - ALPHA) * cols
        for _ in range(steps):
            rows, cols = step @ cols, step @ rows
            rows += sources[0]
            cols += sources[1]
        return rows, cols

    return Runner(
        lambda steps: [solve(rows, cols, steps) for rows, cols in blocks],
        lambda found: [np.column_stack(side)[:, VERIFIED] for side in zip(*found, strict=True)],
    )
