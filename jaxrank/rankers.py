"""The rankers that people ask for by name."""

from typing import Any

from jax.typing import ArrayLike

from jaxrank.checks import check_square
from jaxrank.frontend import run_solver
from jaxrank.implicit import Method
from jaxrank.preparing import as_graph
from jaxrank.problem import UNIFORM
from jaxrank.results import Ranking, Solution
from jaxrank.solvers import Pair, Prior, named_single, solve
from jaxrank.system import Normalize


def pagerank(
    W: Any,
    prior: Prior = None,
    alpha: ArrayLike = 0.85,
    method: Method = "auto",
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
    init: Ranking | ArrayLike | None = None,
    allow_unconverged: bool = False,
    *,
    floor: ArrayLike | None = None,
) -> Ranking:
    """PageRank: the share of its time that a random walk spends at each node.

    With chance α the walk follows an edge, chosen by weight. Otherwise, and always at a dead end,
    it jumps to a node drawn from the prior. Each column of scores sums to 1.

    Args:
        W: A square matrix or `Graph`, in which W[i, j] is the edge i → j.
        prior: Non-negative weights of shape (n,) or (n, batch), at any scale. Uniform by default.
            Or a dict of weights by node, or on a labelled graph a list of labels.

    The other arguments, and the errors, are those of `solve`.

    Example:
        >>> chain = [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
        >>> print(*(f"{x:.3f}" for x in jr.pagerank(chain, alpha=0.5).scores))
        0.235 0.353 0.412
    """
    graph = as_graph("W", W)
    check_square("W", graph.shape, graph.bipartite, graph.dtype)
    # Returning what leaks at dead ends to the prior only rescales the scores.
    blocks, report = run_solver(
        graph.T,
        {"prior": UNIFORM if prior is None else prior},
        {"alpha": alpha},
        named_single(init, graph),
        normalize="walk",
        method=method,
        tol=tol,
        max_iter=max_iter,
        allow_unconverged=allow_unconverged,
        floor=floor,
        distribution=True,
    )
    return Ranking(*blocks, **report)


def birank(
    W: Any,
    row_prior: Prior = None,
    col_prior: Prior = None,
    alpha: ArrayLike = 0.85,
    beta: ArrayLike | None = None,
    normalize: Normalize = "symmetric",
    method: Method = "auto",
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
    init: Pair | None = None,
    allow_unconverged: bool = False,
    *,
    floor: ArrayLike | None = None,
) -> Solution:
    """Rank both sides of a bipartite graph: `solve`, normalised, with priors that may be left out.

    With no priors at all, each side's is uniform and sums to 1. With one, the other is zero.
    `normalize` chooses the ranker: "symmetric" is BiRank, "walk" Co-HITS, "mean" BGER and
    "bgrm" BGRM.

    Example:
        >>> print(*(f"{x:.3f}" for x in jr.birank([[1, 1], [0, 1]], normalize="walk").rows))
        0.649 0.351
    """
    if row_prior is None and col_prior is None:
        row_prior = col_prior = UNIFORM
    options = normalize, method, tol, max_iter, init, allow_unconverged
    return solve(as_graph("W", W), row_prior, col_prior, alpha, beta, *options, floor=floor)
