"""The driver, the methods and the bounds on a gain, by themselves on dense matrices."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

from jaxrank.loops.certificate import Certificate
from jaxrank.loops.driver import iterate
from jaxrank.loops.equations import Equations
from jaxrank.loops.goal import Goal
from jaxrank.loops.methods import BiCGSTAB, ConjugateGradients, Power
from jaxrank.loops.norms import Norm
from jaxrank.loops.spectrum import Bounds, Product, Sides, tighten
from jaxrank.loops.state import Status
from tests import dense
from tests.graphs import awkward, mixed_priors, random_graph

SIZE = 24


class Dense(NamedTuple):
    blocks: tuple
    is_mirrored: bool = False
    has_known_spectrum = has_levels = False
    entries = SIZE**2

    @property
    def lengths(self):
        return [len(block) for block in self.blocks]

    def metric(self):
        return None

    def rescaled(self):
        return self, None

    def step(self, block, x, factor=1, plus=(), against=None, metric=None):
        y = factor * (self.blocks[block] @ x) + sum(a * vector for a, vector in plus)
        return y, (y * (1 if against is None else against)).sum(axis=0)


@partial(jax.jit, static_argnames="name")
def solved(blocks, sources, gain, name, goal=Goal(None, None)):  # noqa: B008
    method = {"power": Power, "cg": ConjugateGradients, "bicgstab": BiCGSTAB}[name]
    certificate = Certificate((gain,) * len(blocks), Norm())
    eliminate = name != "power" or len(blocks) == 1
    equations = Equations(Dense(blocks, len(blocks) == 2), sources, certificate, eliminate)
    status = jnp.full(sources[0].shape[1], Status.UNFINISHED, jnp.int32)
    return iterate(equations, [jnp.ones(())] * len(blocks), method, goal, None, status)


def contractions(rng, symmetric):
    graphs = [*awkward(SIZE).values(), *(random_graph(rng, (SIZE, SIZE), x) for x in (0, 2, 8))]
    for W in graphs:
        H = dense.normalized(W + W.T if symmetric else W, "symmetric")
        yield from (((gain * H).astype("f4"), gain) for gain in (0.0, 0.3, 0.85, 0.99))


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("name", ["power", "cg", "bicgstab"])
def test_the_bound_covers_the_error_and_meets_the_tolerance(name, count):
    rng = np.random.default_rng(0)
    for M, gain in contractions(rng, symmetric=name == "cg" and count == 1):
        sources = [mixed_priors(rng, SIZE).astype("f4") for _ in range(count)]
        outcome = solved((M, M.T)[:count], sources, np.float32(gain), name)
        whole = M if count == 1 else np.block([[0 * M, M], [M.T, 0 * M]])
        expected = np.linalg.solve(np.eye(len(whole)) - whole, np.concatenate(sources))
        found = np.concatenate(outcome.blocks)
        error = np.linalg.norm(found - expected, axis=0) / np.linalg.norm(expected, axis=0)
        assert not outcome.status.any()
        assert (error <= outcome.error_bound).all()
        assert (outcome.error_bound <= dense.default_tol("float32", gain)).all()
        assert (found[:, [0, 1, 3]] >= 0).all()


def test_a_method_that_fails_gives_way_to_plain_iteration():
    """Conjugate gradients do not suit a cycle, which is not symmetric."""
    M, seed = 0.9 * awkward(SIZE)["cycle"].astype("f4"), np.eye(SIZE, 4, dtype="f4")
    outcome = solved((M,), [seed], np.float32(0.9), "cg")
    assert not outcome.status.any()
    assert_allclose(outcome.blocks[0], np.linalg.solve(np.eye(SIZE) - M, seed), rtol=1e-3)


def test_a_floor_resolves_scores_of_any_size():
    M, seed = 0.05 * np.eye(SIZE, k=-1, dtype="f4"), np.eye(SIZE, 1, dtype="f4")
    outcome = solved((M,), [seed], np.float32(0.05), "bicgstab", Goal(None, None, jnp.zeros(1)))
    assert_allclose(outcome.blocks[0][:, 0], 0.05 ** np.arange(SIZE), rtol=1e-4)


@pytest.mark.parametrize("order", [1, 1.3, 2, 7, np.inf])
def test_norms(order):
    x, norm = (
        np.random.default_rng(1).standard_normal((9, 3)) * [1, 0, 1e-9],
        Norm(traced=jnp.float32(1 / order)),
    )
    assert_allclose(norm.of_columns(jnp.asarray(x)), np.linalg.norm(x, order, axis=0), rtol=1e-5)
    halves = [jnp.asarray(np.linalg.norm(part, order, axis=0)) for part in (x[:4], x[4:])]
    assert_allclose(norm.joint(halves), np.linalg.norm(x, order, axis=0), rtol=1e-5)


@jax.jit
def searched(A, reciprocal):
    product, ones = Product(A.__matmul__, A.T.__matmul__), jnp.ones((len(A), 1))
    known = Bounds.unknown(1, A.dtype)
    return tighten(
        [product], [Sides(ones, ones)], Norm(traced=reciprocal), known, lambda _: jnp.array(False)
    )[0]


def true_gain(A, order):
    if order in (1, 2, np.inf):
        return np.linalg.norm(A, order)

    def shrinkage(logs):
        return np.linalg.norm(np.exp(logs), order) / np.linalg.norm(A @ np.exp(logs), order)

    return 1 / scipy.optimize.minimize(shrinkage, np.zeros(len(A)), tol=1e-12).fun


@pytest.mark.parametrize("order", [1, 1.2, 2, 3, np.inf])
def test_the_bounds_on_a_gain_hold_and_are_tight(order):
    rng = np.random.default_rng(2)
    for decades in (0, 0, 1, 1):
        A = random_graph(rng, (8, 8), decades, density=0.6).astype("f4")
        (lower, upper), gain = searched(A, np.float32(1 / order)), true_gain(A.astype(float), order)
        assert lower <= gain * (1 + 1e-6)
        assert gain <= upper <= gain * (1 + 1e-3)
