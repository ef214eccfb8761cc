"""Float64 answers by plain SciPy, which share no code with jaxrank."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import LinearOperator, cg

Floats = NDArray[np.float64]

EXPONENTS = {None: (0, 0), "symmetric": (0.5, 0.5), "walk": (0, 1), "mean": (1, 0), "bgrm": (1, 1)}


def normalized(W: Any, normalize: str | None) -> csr_array:
    """K_row^−p W K_col^−q."""
    W = csr_array(W, dtype=np.float64)
    left, right = (
        diags_array(np.where(degrees > 0, degrees, 1.0) ** -exponent)
        for degrees, exponent in zip((W.sum(1), W.sum(0)), EXPONENTS[normalize], strict=True)
    )
    return csr_array(left @ W @ right)


def coupled(
    W: Any, row_prior: Any, col_prior: Any, alpha: float, normalize: str | None
) -> tuple[Floats, Floats]:
    """By SciPy's conjugate gradients, on the system rescaled to be symmetric."""
    to_rows, to_cols = alpha * normalized(W, normalize), alpha * normalized(W.T, normalize)
    row_source, col_source = ((1 - alpha) * np.asarray(x, float) for x in (row_prior, col_prior))
    (p, q), degrees = EXPONENTS[normalize], csr_array(W, dtype=float).sum(axis=1)
    scale = np.where(degrees > 0, degrees, 1) ** ((p - q) / 2)
    system = LinearOperator(
        (len(scale),) * 2, lambda x: x - scale * (to_rows @ (to_cols @ (x / scale))), dtype=float
    )

    def solve(right_side: Floats) -> Floats:
        x, failed = cg(system, scale * right_side, rtol=1e-13)
        if failed:
            raise ArithmeticError("the reference did not converge")
        return x / scale

    rows = np.apply_along_axis(solve, 0, row_source + to_rows @ col_source)
    return rows, to_cols @ rows + col_source


def propagate(H: Any, prior: Any, alpha: float, normalize: str | None, digits: int = 11) -> Floats:
    step = alpha * normalized(H, normalize)
    return _series(lambda x: step @ x, (1 - alpha) * np.asarray(prior, float), 10.0**-digits)


def pagerank(W: Any, prior: Any, alpha: float) -> Floats:
    scores = propagate(W.T, prior, alpha, "walk")
    return scores / scores.sum(axis=0)


def relative_error(found: Any, expected: Any, norm: float = 2) -> float:
    """Of the worst column."""
    errors = np.linalg.norm(np.asarray(found, float) - expected, norm, axis=0)
    return float(np.max(errors / np.maximum(np.linalg.norm(expected, norm, axis=0), 1e-300)))


def _series(step: Any, term: Floats, smallest: float) -> Floats:
    """term + step(term) + …, until terms are that share of the sum in two norms."""
    total = term.copy()
    for _ in range(20_000):
        for _ in range(8):
            term = step(term)
            total += term
        sizes = [[np.linalg.norm(x, norm, axis=0) for norm in (1, np.inf)] for x in (term, total)]
        if np.all(np.array(sizes[0]) <= smallest * np.array(sizes[1])):
            return total
    raise ArithmeticError("the reference did not converge")
