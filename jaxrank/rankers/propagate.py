"""One equation on a square matrix."""

from jax.typing import ArrayLike

from jaxrank.base.tracing import standard_promotion
from jaxrank.graphs.aligning import NodeValues
from jaxrank.graphs.exponents import Normalize
from jaxrank.graphs.preparing import MatrixLike, as_square_graph
from jaxrank.loops.goal import MethodName
from jaxrank.rankers.arguments import make_goal, make_problem
from jaxrank.rankers.dampings import Damping
from jaxrank.rankers.results import Ranking, as_single_start
from jaxrank.rankers.running import run, solve_as_given


@standard_promotion
def propagate(
    H: MatrixLike,
    prior: NodeValues | None,
    alpha: Damping = 0.85,
    normalize: Normalize = None,
    *,
    method: MethodName = "auto",
    tol: ArrayLike | None = None,
    floor: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
    init: Ranking | NodeValues | None = None,
    allow_unconverged: bool = False,
) -> Ranking:
    """Spread a prior over a square matrix: APPNP, label spreading, random walk with restart.

        scores_i = α_i (H scores)_i + (1 − α_i) prior_i

    Args:
        H: A square matrix or `Graph`. Row i gathers from the columns j.
        prior: Of shape (n,) or (n, batch) and of either sign, or seeds by label.
        alpha: From 0 to under 1. It is one number, or one for each node.
        normalize, method, tol, floor, max_iter, allow_unconverged: As in `solve`.
        init: Where to start: an earlier `Ranking`, or scores.

    Returns:
        A `Ranking`.

    Raises:
        ValueError, ConvergenceError: As in `solve`.

    Example:
        >>> path = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
        >>> ranking = jr.propagate(path, [12, 0, 0], alpha=0.5, normalize="walk")
        >>> print(*(f"{x:.3f}" for x in ranking.scores))
        7.000 4.000 1.000
    """
    graph = as_square_graph("H", H)
    problem = make_problem(graph, [prior], [alpha], normalize, as_single_start(init, graph))
    goal = make_goal(method, tol, max_iter, floor, allow_unconverged)
    return run(solve_as_given, graph, problem, goal, Ranking)
