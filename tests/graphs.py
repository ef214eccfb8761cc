"""Small graphs, named and random."""

import numpy as np
from jax.experimental.sparse import BCOO

PATH = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], np.float32)
CHAIN = np.array([[0, 1, 0], [0, 0, 1], [0, 0, 0]], np.float32)
FORK = np.array([[0, 1, 1], [1, 0, 0], [1, 0, 0]], np.float32)


def awkward(size):
    """Square graphs that have troubled other solvers."""
    chain, half = np.eye(size, k=1), size // 2
    star = np.zeros((size, size))
    star[0, 1:] = 1
    barbell = np.kron(np.eye(size // 8 + 1), np.ones((8, 8)))[:size, :size] + 1e-6 * chain
    return {
        "no edges": np.zeros((size, size)),
        "loops": np.eye(size),
        "chain": chain,
        "path": chain + chain.T,
        "cycle": np.roll(np.eye(size), 1, axis=1),
        "out star": star,
        "in star": star.T,
        "star": star + star.T,
        "half isolated": np.pad(np.ones((half, half)), (0, size - half)),
        "weakly joined cliques": barbell,
        "growing weights": (chain + chain.T) * np.sqrt(np.outer(*[np.logspace(-8, 8, size)] * 2)),
    }


def random_graph(rng, shape, decades=0, density=None):
    """Weights span 10^±decades. Some rows and columns are empty."""
    present = rng.random(shape) < (rng.uniform(0.03, 0.4) if density is None else density)
    present &= (rng.random((shape[0], 1)) < 0.9) & (rng.random(shape[1]) < 0.9)
    return present * 10 ** rng.uniform(-decades, decades, shape)


def mixed_priors(rng, size):
    """Four columns: positive, one seed, of both signs, and spread over many decades."""
    seed = np.eye(size)[rng.integers(size)]
    columns = rng.random(size), seed, rng.standard_normal(size), 10 ** rng.uniform(-6, 6, size)
    return np.stack(columns, axis=1)


def padded_bcoo(W, entries=1024):
    """With a fixed number of entries, so that graphs of one shape compile once."""
    rows, cols = W.nonzero()
    indices = np.full((entries, 2), W.shape, np.int32)
    indices[: len(rows)] = np.stack([rows, cols], axis=1)
    return BCOO((np.pad(W[rows, cols], (0, entries - len(rows))), indices), shape=W.shape)
