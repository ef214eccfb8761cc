"""Every form of the sparse product against SciPy, with no solve above them."""

from dataclasses import replace
from functools import partial
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from jaxrank.products import csr
from jaxrank.products.entries import Entries
from jaxrank.products.fusing import fused_step
from jaxrank.products.indexing import index_on_device, index_on_host, stored_weights
from jaxrank.products.levels import Levels
from jaxrank.products.multiply import for_multiplying, multiply
from jaxrank.products.planning import fixed_plan
from jaxrank.products.platforms import Forms
from jaxrank.products.sums import column_sums
from jaxrank.products.updates import Update


def portably(function):
    """As it runs when it is exported."""
    return lambda *arguments: jax.export.export(jax.jit(function))(*arguments).call(*arguments)


def sorted_portably(entries):
    return portably(lambda *arrays: index_on_device(*arrays, entries.shape))(*entries[:3])


def as_on(platform):
    """Run here the very program that is lowered for another platform."""

    def compiled(function):
        def call(*arguments):
            with (
                mock.patch.object(csr, "_step", Forms(None, csr._portable_step)),
                choosing(platform),
            ):
                return portably(lambda *x: function(*x))(*arguments)

        return call

    return compiled


def choosing(platform):
    def branch(*operands, default, **others):
        return others.get(platform, default)(*operands)

    return mock.patch.object(jax.lax, "platform_dependent", branch)


# Each has a way to index the entries, and a way to compile.
FORMS = {
    "kernel": (index_on_host, jax.jit),
    "traced": (lambda entries: index_on_device(*entries), jax.jit),
    "on a GPU": (partial(index_on_host, platform="cuda"), as_on("cuda")),
    "on a TPU": (partial(index_on_host, platform="tpu"), as_on("tpu")),
    "exported": (index_on_host, portably),
    "traced and exported": (sorted_portably, portably),
}


def product(matrix, x):
    padded = jnp.pad(x, [(0, matrix.shape[1] - len(x)), (0, 0)])
    return multiply(for_multiplying(matrix), padded)


def skewed(rng, shape, count):
    rows, cols = ((size * rng.random(count) ** 6).astype(np.int32) for size in shape)
    return Entries(rows, cols, rng.random(count, "f4"), shape)


def as_scipy(entries):
    return scipy.sparse.coo_array((entries.weights.astype(float), entries[:2]), entries.shape)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("shape", "width"), [((50, 30), 70), ((3000, 1500), 2), ((2, 9000), 1)])
def test_rows_of_any_length_in_both_directions(form, shape, width):
    rng = np.random.default_rng(0)
    entries = skewed(rng, shape, 9000)
    index, compiled = FORMS[form]
    matrix, W = index(entries), as_scipy(entries)
    for ours, theirs in [(matrix, W), (matrix.T, W.T)]:
        x = rng.random((theirs.shape[1], width), "f4")
        found = np.asarray(compiled(product)(ours, x))
        assert_allclose(found[: theirs.shape[0]], theirs @ x, rtol=1e-6)
        assert not found[theirs.shape[0] :].any()


@pytest.mark.parametrize("form", FORMS)
def test_a_hub_keeps_its_small_terms(form):
    """In sequence, this sum would be 0.1% wrong."""
    count = 2**18
    star = Entries(
        np.zeros(count, np.int32), np.arange(count), np.full(count, 0.1, "f4"), (1, count)
    )
    index, compiled = FORMS[form]
    found = compiled(product)(index(star), np.ones((count, 1), "f4"))
    assert_allclose(found, count * float(np.float32(0.1)), rtol=5e-7)


def test_a_columns_sum_keeps_its_small_terms():
    x = np.r_[1, np.full(999, 5e-8)].astype("f4")[:, None]
    assert_allclose(jax.jit(column_sums)(x), x.sum(dtype=float), rtol=1e-7)


@pytest.mark.parametrize("form", FORMS)
def test_derivatives_of_two_orders_under_vmap(form):
    rng = np.random.default_rng(1)
    entries = skewed(rng, (6, 5), 20)
    index, compiled = FORMS[form]
    matrix, x = index(entries), rng.random((3, 5, 2), "f4")

    def ours(weights, x):
        stored = stored_weights(weights, len(matrix.rows))
        return product(replace(matrix, weights=stored, degrees=None), x)[:6]

    def theirs(weights, x):
        return jnp.zeros(entries.shape).at[entries[:2]].add(weights) @ x

    def curvature(function):
        def loss(*point):
            return jnp.sin(jax.vmap(function, (None, 0))(*point)).sum()

        point = jnp.asarray(entries.weights), jnp.asarray(x)
        return compiled(lambda: jax.jvp(jax.grad(loss, (0, 1)), point, point))()

    for a, b in zip(*map(jax.tree.leaves, map(curvature, (ours, theirs))), strict=True):
        assert_allclose(a, b, atol=1e-5 * np.abs(b).max())


@pytest.mark.slow(but=["float32-kernel-1", "float32-kernel-11", "float32-exported-11"])
@pytest.mark.parametrize("width", [1, 3, 11, 24, 70])
@pytest.mark.parametrize("form", ["kernel", "exported"])
def test_a_whole_step_with_each_operand_left_out(dtype, form, width):
    rng, (index, compiled) = np.random.default_rng(2), FORMS[form]
    entries = skewed(rng, (3072, 1536), 90_000)
    left, right, x = (rng.random(shape).astype(dtype) for shape in [3072, 1536, (1536, width)])
    plus, against = rng.random((2, 3072, width)).astype(dtype)
    whole = Update(np.array(0.7, dtype), left, right, plus, against, metric=2 * left)
    changes = [{name: None} for name in Update._fields[1:]]
    changes += [{}, {"against": against[:, :1]}, {"plus": plus[:1]}]
    updates = [whole._replace(**change) for change in changes]
    for weights in (entries.weights, np.ones(90_000, "f4")):
        entries = entries._replace(weights=weights)
        steps = compiled(lambda matrix, x, updates: [fused_step(matrix, x, u) for u in updates])
        for update, (y, sums) in zip(updates, steps(index(entries), x, updates), strict=True):
            a, b = (1 if v is None else v[:, None] for v in (update.left, update.right))
            expected = 0.7 * a * (as_scipy(entries) @ (b * x.astype(np.longdouble)))
            expected += 0 if update.plus is None else update.plus
            assert_allclose(y, expected, rtol=40 * np.finfo(dtype).eps)
            expected *= 0 if update.against is None else update.against
            expected *= 1 if update.metric is None else update.metric[:, None]
            assert_allclose(sums, expected.sum(axis=0), rtol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("entries", [1, 8, 9, 16, 17, 72, 73, 2056, 2057, 70_000])
def test_a_fixed_plan_has_room_for_rows_of_any_one_length(entries):
    """Equal rows that overflow a level by one entry need the most chunks."""
    for length in {1, 9, 16, 17, 25, 73, 81, 2057, entries}:
        lengths = np.diff(np.r_[0:entries:length, entries])
        plan = fixed_plan(len(lengths), entries)
        levels = Levels.of(lengths.cumsum() - lengths, lengths, plan, np)
        sums, totals = np.ones(entries), levels.head.lengths.astype(float)
        for chunks, last in zip(levels.chunks, levels.lasts, strict=True):
            before = np.r_[0, sums.cumsum()]
            ends = chunks.firsts + chunks.lengths
            sums = before.take(ends, mode="clip") - before.take(chunks.firsts, mode="clip")
            totals += sums.take(last.firsts, mode="clip") * last.lengths
        assert totals.tolist() == lengths.tolist()
