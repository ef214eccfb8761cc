"""The operator against its dense form, with no ranker above it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from jaxrank.linear.contraction import certify
from jaxrank.linear.normalisation import Rule, normalised
from jaxrank.linear.operator import Block, Operator
from jaxrank.linear.solving import System, solve_system
from jaxrank.loops.goal import Goal
from jaxrank.loops.norms import Norm
from jaxrank.loops.spectrum import Bounds
from jaxrank.products.entries import Entries
from jaxrank.products.indexing import index_to_fit
from jaxrank.products.terms import Sum, Term
from tests import dense
from tests.graphs import random_graph

RNG = np.random.default_rng(0)
W = random_graph(RNG, (7, 5), 1, density=0.6).astype("f4")


def indexed(W):
    coo = scipy.sparse.coo_array(W)
    return jax.device_put(index_to_fit(Entries(*coo.coords, coo.data, W.shape), W.shape, 64))


@jax.jit
def as_dense(operator):
    sizes = [block.shape[0] for block in operator.blocks]
    return jnp.concatenate(operator.apply(jnp.split(jnp.eye(sum(sizes)), sizes[:-1])))


@pytest.mark.parametrize("exponents", [(0, 1), (0.5, 0.5), (0.3, 0.9)])
def test_two_blocks_and_their_transpose(exponents):
    alpha, beta = RNG.random(7, "f4"), np.float32(0.6)
    rule = Rule(free=jnp.array([exponents, (0, 0)])) if 0.3 in exponents else Rule(exponents)
    operator, valid = jax.jit(normalised)(indexed(W), rule, [alpha, beta])
    upper, lower = (
        alpha[:, None] * dense.normalized(W, exponents),
        beta * dense.normalized(W.T, exponents),
    )
    expected = np.block([[np.zeros((7, 7)), upper], [lower, np.zeros((5, 5))]])
    assert valid
    assert_allclose(as_dense(operator), expected, rtol=1e-5)
    assert_allclose(as_dense(operator.T), expected.T, rtol=1e-5)

    known = None if rule.always_contracts else Bounds.unknown(2, np.dtype("f4"))
    certificate, *_ = jax.jit(certify)(operator, known)
    trials = RNG.random((7, 500)) ** 4
    for block, gain in zip((upper, lower), certificate.gains, strict=True):
        x, order = trials[: block.shape[1]], float(certificate.norm.order)
        assert (
            np.linalg.norm(block @ x, order, 0) <= gain * np.linalg.norm(x, order, 0) * (1 + 1e-6)
        ).all()


def two_networks(mix):
    A, B = W[:5] / 40, W[2:].T / 20
    terms = Term(jnp.full(5, mix), indexed(A), None), Term(None, indexed(B), jnp.full(5, 1 - mix))
    block = Block(None, Sum(terms, jnp.ones(2)), None, jnp.float32(0.9), (jnp.ones(5), jnp.ones(5)))
    return Operator((block,), Norm()), 0.9 * (mix * A + (1 - mix) * B)


def test_a_whole_step():
    (operator, M), (x, y, source, against) = two_networks(0.25), RNG.random((4, 5, 3), "f4")
    found, sums = operator.step(0, x, -2, [(3, y), (0.5, source)], against)
    assert_allclose(found, expected := -2 * M @ x + 3 * y + 0.5 * source, atol=1e-6)
    assert_allclose(sums, (expected * against).sum(axis=0), rtol=1e-5)


def test_a_sum_of_terms_is_certified_solved_and_differentiated():
    prior = np.arange(5, dtype="f4")[:, None]

    def ours(mix):
        system = System(two_networks(mix)[0], [prior], [jnp.ones(())])
        known = Bounds.unknown(1, prior.dtype)
        return solve_system(system, Goal(None, None), None, True, known).outcome.blocks[0][0, 0]

    def theirs(mix):
        return jnp.linalg.solve(jnp.eye(5) - two_networks(mix)[1], prior)[0, 0]

    assert_allclose(*(jax.jit(jax.value_and_grad(f))(0.25) for f in (ours, theirs)), rtol=1e-4)
