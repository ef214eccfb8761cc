"""The two linear solvers."""

from collections.abc import Iterable, Sequence
from typing import Any

from jax.typing import ArrayLike

from jaxrank.checks import check_square
from jaxrank.frontend import run_solver
from jaxrank.graph import Graph
from jaxrank.implicit import Method
from jaxrank.preparing import as_graph
from jaxrank.results import Ranking, Solution
from jaxrank.system import Normalize

Prior = ArrayLike | Iterable[Any] | None  # an array, labels, or weights by label
Pair = Solution | Sequence[ArrayLike]


def solve(
    H: Any,
    row_prior: Prior = None,
    col_prior: Prior = None,
    alpha: ArrayLike = 0.85,
    beta: ArrayLike | None = None,
    normalize: Normalize = None,
    method: Method = "auto",
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
    init: Pair | None = None,
    allow_unconverged: bool = False,
    *,
    floor: ArrayLike | None = None,
) -> Solution:
    """Solve the coupled system, with a bound on the error and implicit gradients.

        rows = α H  cols + (1 − α) row_prior
        cols = β Hᵀ rows + (1 − β) col_prior

    Args:
        H: A `Graph`, or anything that `prepare` takes. It may be rectangular.
        row_prior: Of shape (rows,) or (rows, batch), and of either sign. None is zero. Or a dict
            of weights by node, or on a labelled graph a list of labels.
        col_prior: The same for the columns.
        alpha: The chance of continuing, from 0 to 1.
        beta: The same in the second equation; `alpha` by default. They cannot both be 1.
        normalize: How to divide H by its degrees: None, "symmetric", "walk", "mean" or "bgrm".
        method: "auto" for conjugate gradients, or "power" for plain iteration.
        tol: The relative error to stay within, of the whole and of the part that came over edges.
            By default 1e-5 in float32 and 1e-10 in float64, widened to what the precision can show
            as α nears 1.
        max_iter: The most steps to take. By default, as many as convergence can need.
        init: Where to start: an earlier `Solution`, or a pair (rows, cols).
        allow_unconverged: Return an unfinished solve's last iterate, flagged in `status`.
        floor: Resolve small scores too: each one above this is right to 0.5%, and so are
            the gradients through it. 0 resolves every score that does not underflow.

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
    blocks, report = run_solver(
        graph,
        {"row_prior": row_prior, "col_prior": col_prior},
        {"alpha": alpha, "beta": alpha if beta is None else beta},
        named_pair(init, graph),
        normalize=normalize,
        method=method,
        tol=tol,
        max_iter=max_iter,
        allow_unconverged=allow_unconverged,
        floor=floor,
    )
    return Solution(*blocks, **report, ends=graph.ends)


def propagate(
    H: Any,
    prior: Prior,
    alpha: ArrayLike = 0.85,
    normalize: Normalize = None,
    method: Method = "auto",
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
    init: Ranking | ArrayLike | None = None,
    allow_unconverged: bool = False,
    *,
    floor: ArrayLike | None = None,
) -> Ranking:
    """Spread a prior over a square matrix: APPNP, label spreading, random walk with restart.

        scores = α H scores + (1 − α) prior

    Row i gathers from the columns j. `method="auto"` is conjugate gradients where H is known to be
    symmetric, and BiCGSTAB elsewhere. The other arguments, and the errors, are those of `solve`.

    Example:
        >>> path = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
        >>> ranking = jr.propagate(path, [12, 0, 0], alpha=0.5, normalize="walk")
        >>> print(*(f"{x:.3f}" for x in ranking.scores))
        7.000 4.000 1.000
    """
    graph = as_graph("H", H)
    check_square("H", graph.shape, graph.bipartite, graph.dtype)
    blocks, report = run_solver(
        graph,
        {"prior": prior},
        {"alpha": alpha},
        named_single(init, graph),
        normalize=normalize,
        method=method,
        tol=tol,
        max_iter=max_iter,
        allow_unconverged=allow_unconverged,
        floor=floor,
    )
    return Ranking(*blocks, **report)


def named_pair(init: Pair | None, graph: Graph) -> dict[str, Any]:
    if init is None:
        return {}
    if isinstance(init, Solution):
        init = init.in_order_of(graph)
    if not isinstance(init, tuple | list) or len(init) != 2:
        raise ValueError(f"init must be a Solution or a pair (rows, cols), not {init!r:.80}")
    return {"init[0]": init[0], "init[1]": init[1]}


def named_single(init: Ranking | ArrayLike | None, graph: Graph) -> dict[str, Any]:
    if init is None:
        return {}
    return {"init": init.in_order_of(graph)[0] if isinstance(init, Ranking) else init}
