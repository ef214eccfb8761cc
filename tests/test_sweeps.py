"""Sweeps beside NumPy, and that a solve's arithmetic really runs in them."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import jaxrank as jr
from jaxrank.products.cpu.instructions import INSTRUCTIONS
from jaxrank.products.indexing import has_kernel
from jaxrank.products.sweeps import sweep

pytestmark = pytest.mark.skipif(not has_kernel(), reason="only a CPU has kernels for sweeps")


def swept(function, spent, *others, in_kernel=True):
    program = jax.jit(lambda x, *others: sweep(lambda x: function(jnp, x, *others), x))
    assert ("jaxrank_sweep" in program.lower(spent, *others).as_text()) == in_kernel
    return program(spent, *others)


def step(xp, x, y, per_node, per_column, count):
    x = xp.where(per_column > 0.3, x - per_column * y, 0)
    length = xp.sqrt((per_node * x * x).sum(axis=0))
    scalars = count + (length > 1), ~(length > 1) | (count == 3), 2 * count
    return x, 2 * per_node, length, abs(x).max(axis=0), y.min(axis=0), *scalars


@pytest.mark.slow(but=["float32-shape0", "float32-shape3", "float64-shape5"])
@pytest.mark.parametrize(
    "shape", [(200_003, 1), (1, 1), (31, 1), (70, 3), (1, 8), (5000, 24), (9001, 64)]
)
def test_any_size_agrees_with_numpy(dtype, shape):
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((2, *shape), dtype)
    others = y, rng.random((shape[0], 1), dtype), rng.random(shape[1], dtype), np.int32(2)
    given = jnp.asarray(x)
    found, expected = swept(step, given, *others), step(np, x.astype(np.longdouble), *others)
    for a, b in zip(found, expected, strict=True):
        assert_allclose(a, b, rtol=50 * np.finfo(dtype).eps, atol=4 * np.finfo(dtype).eps)
    assert_array_equal(given, x)


def test_each_instruction_treats_awkward_numbers_as_numpy_does():
    floats = np.array([np.nan, np.inf, -np.inf, 0, -1.5, 0.25, 4], "f4")
    integers = np.array([-(2**31), -3, 0, 1, 1, 8, 2**31 - 1], "i4")

    def everything(xp, a, b, i, j):
        p, q = a < b, i < j
        found = [a + b, a - b, a * b, a / b, -a, xp.square(a), abs(a), xp.sqrt(a), xp.isfinite(a)]
        found += [xp.maximum(a, b), xp.minimum(a, b), xp.where(p, a, b), xp.where(q, i, j)]
        found += [i + j, i - j, i * j, i & j, p & q, p | q, ~p, p == q, p != q]
        found += [i.astype("f4"), p.astype("f4"), p.astype("i4"), a.view("i4"), (i & 0).view("f4")]
        found += [a.max(axis=0), a.min(axis=0), b.max(axis=0), b.min(axis=0), b.sum(axis=0)]
        for x, y in [(a, b), (i, j)]:
            found += [x == y, x != y, x < y, x <= y, x > y, x >= y]
        return found

    operands = *np.meshgrid(floats, floats), *np.meshgrid(integers, integers)
    with np.errstate(all="ignore"):
        for a, b in zip(swept(everything, *operands), everything(np, *operands), strict=True):
            assert_array_equal(a, b, strict=True)
    traced = str(jax.make_jaxpr(lambda *x: everything(jnp, *x))(*operands))
    assert set(INSTRUCTIONS) - set(re.findall(r"= (\w+)", traced)) == {"to_f", "to_i"}


@pytest.mark.parametrize(
    "function",
    [
        lambda xp, x: x / x.sum(axis=0),
        lambda xp, x: x.sum(axis=1),
        lambda xp, x: x.sum(axis=0)[:, None] + 0 * x[:, :1],
        lambda xp, x: xp.exp(x),
        lambda xp, x: x[::-1],
    ],
)
def test_what_one_pass_cannot_do_is_left_to_xla(function):
    x = np.random.default_rng(1).random((4, 4), "f4")
    assert_allclose(swept(function, x, in_kernel=False), function(np, x), rtol=1e-6)


def test_a_sweep_can_be_mapped():
    x, scales = np.arange(6, dtype="f4").reshape(3, 2), np.array([1, 10], "f4")
    sums = jax.jit(jax.vmap(lambda scale: sweep(lambda: (scale * x).sum(axis=0))))(scales)
    assert sums.tolist() == [[6, 9], [60, 90]]


@pytest.mark.slow(but=["birank"])
@pytest.mark.parametrize("ranker", ["birank", "pagerank", "propagate"])
def test_the_steps_of_a_solve_leave_no_pass_to_xla(ranker):
    """It fails if JAX writes a function with a primitive that has no instruction yet."""
    W = scipy.sparse.random_array((2048, 2048), density=0.002, rng=0, dtype="f4") / 8
    program = jax.jit(getattr(jr, ranker)).lower(jr.prepare(W), np.ones((2048, 8), "f4"))
    blocks = program.compile().as_text().split("\n\n")
    (steps,) = (x for x in blocks if "jaxrank_step" in x and x.count("while/body/while/body") > 3)
    assert not re.findall(r"f32\[2048,8\]\S* (?:fusion|copy)\(", steps)
