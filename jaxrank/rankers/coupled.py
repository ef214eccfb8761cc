"""The two coupled equations, which rank the rows and the columns of a matrix by each other."""

from collections.abc import Sequence

from jax.typing import ArrayLike

from jaxrank.base.arrays import float_dtype
from jaxrank.base.tracing import standard_promotion
from jaxrank.graphs.aligning import NodeValues
from jaxrank.graphs.exponents import Normalize
from jaxrank.graphs.graph import ends_of
from jaxrank.graphs.preparing import MatrixLike, as_graph
from jaxrank.loops.goal import MethodName
from jaxrank.rankers.arguments import make_goal, make_problem
from jaxrank.rankers.dampings import Damping
from jaxrank.rankers.results import Solution, as_coupled_start
from jaxrank.rankers.running import run, solve_as_given


@standard_promotion
def solve(
    H: MatrixLike,
    row_prior: NodeValues | None = None,
    col_prior: NodeValues | None = None,
    alpha: Damping = 0.85,
    beta: Damping | None = None,
    normalize: Normalize = None,
    *,
    method: MethodName = "auto",
    tol: ArrayLike | None = None,
    floor: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
    init: Solution | Sequence[NodeValues] | None = None,
    allow_unconverged: bool = False,
) -> Solution:
    """Solve the coupled system, with a bound on the error and implicit gradients.

        rows = α H  cols + (1 − α) row_prior
        cols = β Hᵀ rows + (1 − β) col_prior

    Args:
        H: A `Graph`, or anything that `prepare` takes. It may be rectangular.
        row_prior: Of shape (rows,) or (rows, batch) and of either sign, or seeds by label. None
            is zero.
        col_prior: The same for the columns.
        alpha: The chance of going on, from 0 to 1. It is one number, or one for each row.
        beta: The same for the columns, and `alpha` by default. They cannot both reach 1.
        normalize: How to divide H by its degrees K. With exponents (p, q), each equation multiplies
            by K_own^−p H K_other^−q. None is (0, 0), "symmetric" (½, ½), "walk" (0, 1), "mean"
            (1, 0) and "bgrm" (1, 1).
        method: "auto" for conjugate gradients or BiCGSTAB, or "power" for plain iteration.
        tol: The relative error to stay within, of the whole and of the part that came over edges.
            By default it is 1e-5 in float32 and 1e-10 in float64, widened to what the precision
            can show as α nears 1.
        floor: Resolve small scores too: each one above this is right to 0.5%, and derivatives are
            solved as deep. 0 resolves every score that does not underflow.
        max_iter: The most steps to take. By default, as many as convergence can need.
        init: Where to start: an earlier `Solution`, or a pair (rows, cols).
        allow_unconverged: Return an unfinished solve's last iterate, flagged in `status`.

    Returns:
        A `Solution`, with `rows`, `cols` and an `error_bound` that covers both.

    Raises:
        ValueError: For bad input.
        ConvergenceError: If the system diverges or the solve does not finish. Under `jit` and
            `vmap` nothing traced can raise: failed columns are NaN, and `status` says why.

    Example:
        >>> solution = jr.solve([[1.0]], [1.0], [0.0], alpha=0.5)
        >>> print(f"{solution.rows[0]:.4f} {solution.cols[0]:.4f}")
        0.6667 0.3333
    """
    graph = as_graph("H", H)
    start = as_coupled_start(init, graph)
    problem = make_problem(graph, [row_prior, col_prior], [alpha, beta], normalize, start)
    goal = make_goal(method, tol, max_iter, floor, allow_unconverged)
    return run(solve_as_given, graph, problem, goal, Solution)


@standard_promotion
def birank(
    W: MatrixLike,
    row_prior: NodeValues | None = None,
    col_prior: NodeValues | None = None,
    alpha: Damping = 0.85,
    beta: Damping | None = None,
    normalize: Normalize = "symmetric",
    *,
    method: MethodName = "auto",
    tol: ArrayLike | None = None,
    floor: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
    init: Solution | Sequence[NodeValues] | None = None,
    allow_unconverged: bool = False,
) -> Solution:
    """Rank both sides of a bipartite graph. With the degrees K, the default is BiRank:

        rows = α K_row^−½ W  K_col^−½ cols + (1 − α) row_prior
        cols = β K_col^−½ Wᵀ K_row^−½ rows + (1 − β) col_prior

    Args:
        W: A `Graph`, or anything that `prepare` takes.
        row_prior, col_prior: As in `solve`. If both are None, each is uniform and sums to 1.
        normalize: "symmetric" is BiRank, "walk" Co-HITS, "mean" BGER and "bgrm" BGRM. It may be a
            pair of exponents, as in `solve`.
        alpha, beta, method, tol, floor, max_iter, init, allow_unconverged: As in `solve`.

    Returns:
        A `Solution`, with `rows`, `cols` and an `error_bound` that covers both.

    Raises:
        ValueError, ConvergenceError: As in `solve`.

    Example:
        >>> print(*(f"{x:.3f}" for x in jr.birank([[1, 1], [0, 1]], normalize="walk").rows))
        0.649 0.351
    """
    graph, priors = as_graph("W", W), [row_prior, col_prior]
    uniform = row_prior is None and col_prior is None
    if uniform and (ends := ends_of(graph)) is not None:
        # In a list of edges with one set of labels, only sources are rows and only targets columns.
        priors = [end.astype(float_dtype(graph.dtype)) / end.sum() for end in ends]
    start = as_coupled_start(init, graph)
    problem = make_problem(graph, priors, [alpha, beta], normalize, start, uniform)
    goal = make_goal(method, tol, max_iter, floor, allow_unconverged)
    return run(solve_as_given, graph, problem, goal, Solution)
