"""Dense answers from the definitions. They take NumPy's float64, or JAX's to differentiate."""

import numpy as np

from experiments.reference import EXPONENTS

NORMALIZATIONS = list(EXPONENTS)


def normalized(W, normalize, xp=np):
    p, q = EXPONENTS[normalize] if isinstance(normalize, str | None) else normalize
    rows, cols = (xp.where(k > 0, k, 1) for k in (W.sum(axis=1), W.sum(axis=0)))
    return W / rows[:, None] ** p / cols**q


def sigma(W, normalize):
    if normalize in ("walk", "mean"):
        normalize = "symmetric"
    return np.linalg.norm(normalized(W.astype(float), normalize), 2)


def solve(W, row_prior, col_prior, alpha, beta, normalize, xp=np):
    """The rows' scores above the columns'."""
    W, row_prior, col_prior = (xp.asarray(x, float) for x in (W, row_prior, col_prior))
    alpha, beta = (xp.reshape(xp.asarray(x, float), (-1, 1)) for x in (alpha, beta))
    system = xp.block(
        [
            [xp.eye(len(W)), -alpha * normalized(W, normalize, xp)],
            [-beta * normalized(W.T, normalize, xp), xp.eye(len(W.T))],
        ]
    )
    return _solve(system, xp.concatenate([_share(alpha, row_prior), _share(beta, col_prior)]), xp)


def propagate(W, prior, alpha, normalize, xp=np):
    W, prior = xp.asarray(W, float), xp.asarray(prior, float)
    alpha = xp.reshape(xp.asarray(alpha, float), (-1, 1))
    return _solve(xp.eye(len(W)) - alpha * normalized(W, normalize, xp), _share(alpha, prior), xp)


def pagerank(W, prior, alpha, xp=np):
    """With dead ends written into the transition matrix. For one prior."""
    W, prior = xp.asarray(W, float), xp.asarray(prior, float)
    prior, out = prior / prior.sum(), W.sum(axis=1, keepdims=True)
    steps = xp.where(out > 0, W / xp.where(out > 0, out, 1), prior)
    if xp.ndim(alpha) == 0:
        return _solve(xp.eye(len(W)) - alpha * steps.T, (1 - alpha) * prior, xp)
    # The walk's stationary distribution: it is unchanged by a step, and sums to 1.
    steps = alpha[:, None] * steps + (1 - alpha[:, None]) * prior
    return _solve(xp.eye(len(W)) - steps.T + prior[:, None], prior, xp)


def _share(alpha, prior):
    return ((1 - alpha[:, 0]) * prior.T).T


def _solve(system, right_side, xp):
    x = xp.linalg.solve(system, right_side)
    if xp is np:
        # Refined, so that it can judge a float64 bound.
        residual = right_side - system.astype(np.longdouble) @ x
        x = x + np.linalg.solve(system, residual.astype(float))
    return x


def scores(result):
    return (
        np.asarray(result.scores) if hasattr(result, "scores") else np.r_[result.rows, result.cols]
    )


def assert_certified(result, expected, tol, note=""):
    """True error ≤ `error_bound` ≤ `tol`, in every column."""
    norm = float(result.norm)
    error = np.linalg.norm(scores(result) - expected, norm, axis=0)
    assert np.all(result.converged), f"{note}: status {result.status}"
    assert np.all(error <= np.asarray(result.error_bound) * np.linalg.norm(expected, norm, 0)), note
    assert np.all(np.asarray(result.error_bound) <= tol), f"{note}: bound {result.error_bound}"


def default_tol(dtype, gain):
    """As the docs state it, for a contraction of `gain` a step."""
    if dtype == "float32" and gain <= 0.85:
        return 1e-5
    return max(1e-5 if dtype == "float32" else 1e-10, 20 * np.finfo(dtype).eps / (1 - gain))
