"""The way in from PyTorch, against its own gradient checker and PyTorch Geometric."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxrank as jr
from experiments import appnp, datasets
from tests import dense
from tests.graphs import random_graph
from tests.test_compilation import recorded

torch = pytest.importorskip("torch")
jt = pytest.importorskip("jaxrank.torch")
pytestmark = pytest.mark.slow

W = random_graph(np.random.default_rng(0), (5, 5), 0, density=0.6)


def leaf(values):
    return torch.tensor(np.asarray(values), dtype=torch.float64, requires_grad=True)


def edges(seed, nodes=12, undirected=False):
    """The last node has no edge, and the first has a loop."""
    A = random_graph(np.random.default_rng(seed), (nodes - 1,) * 2, 0, density=0.2)
    A[0, 0] = 2
    A = A + A.T if undirected else A
    return torch.tensor(np.array(A.nonzero())), torch.tensor(A[A.nonzero()], dtype=torch.float32)


@pytest.mark.parametrize("name", ["birank", "propagate", "pagerank", "katz"])
def test_gradcheck(name):
    def scores(prior, alpha, weights):
        options = {"normalize": "walk"} if name == "propagate" else {}
        return getattr(jt, name)(W, prior, alpha=alpha, weights=weights, tol=1e-13, **options)

    point = leaf(np.arange(1, 6)), leaf(0.15), leaf(W[W > 0])
    assert torch.autograd.gradcheck(scores, point)
    assert name != "propagate" or torch.autograd.gradgradcheck(scores, point)


def test_scores_and_errors_are_those_of_jax():
    prior, exponents = np.arange(10.0).reshape(5, 2), (0.25, 0.75)
    found = torch.cat(jt.solve(W, leaf(prior), None, 0.5, 0.7, leaf(exponents))).detach()
    assert_allclose(found, dense.solve(W, prior, 0 * prior, 0.5, 0.7, exponents), rtol=1e-9)
    with pytest.raises(jr.ConvergenceError, match="diverges"):
        jt.solve(9 * W, torch.ones(5))
    with pytest.raises(ValueError, match="prior must be finite"):
        jt.pagerank(W, torch.full((5,), torch.nan))
    with pytest.raises(ValueError, match="prior must be a tensor"):
        jt.pagerank(W, {0: 1})


@pytest.mark.parametrize("undirected", [True, False])
@pytest.mark.parametrize("weights", [None, "fixed", "learned"])
def test_the_module_is_the_limit_of_pytorch_geometrics(undirected, weights):
    peer = pytest.importorskip("torch_geometric.nn").APPNP
    ends, given = edges(1, undirected=undirected)
    given = None if weights is None else given.requires_grad_(weights == "learned")
    x = torch.randn(12, 3, generator=torch.manual_seed(0), requires_grad=True)
    for loops in (True, False):
        found = []
        for module in (jt.APPNP(alpha=0.2, add_self_loops=loops), peer(100, 0.2, 0, False, loops)):
            out = module(x, ends, given)
            # Without loops, PyTorch Geometric has no slope at a node that no edge enters.
            varied = [x, given] if weights == "learned" and loops else [x]
            found.append([out, *torch.autograd.grad(out.sin().sum(), varied)])
        for ours, theirs in zip(*found, strict=True):
            assert_allclose(ours.detach(), theirs.detach(), atol=1e-4)


def test_the_module_passes_gradcheck_in_its_alpha_too():
    (ends, weights), module = edges(2, 6), jt.APPNP(learn_alpha=True, tol=1e-13).double()

    def out(x, weights, logit):
        return torch.func.functional_call(module, {"logit": logit}, (x, ends, weights))

    assert torch.autograd.gradcheck(out, (leaf(np.eye(6, 2)), leaf(weights), leaf(0.3)))
    assert module.alpha.item() == pytest.approx(0.1)


def test_the_module_follows_changes_in_place_and_shares_code_between_sizes():
    module, x, ends = jt.APPNP(alpha=0.5), torch.eye(3, 1), torch.tensor([[0, 1], [1, 0]])
    assert_allclose(module(x, ends)[:, 0], [0.75, 0.25, 0], rtol=1e-5)
    ends[ends == 1] = 2
    assert_allclose(copy.deepcopy(module)(x, ends)[:, 0], [0.75, 0, 0.25], rtol=1e-5)
    assert_allclose(module(x, ends)[:, 0], [0.75, 0, 0.25], rtol=1e-5)
    with torch.inference_mode():
        assert module(x.bfloat16(), ends.clone()).dtype == torch.bfloat16
    with recorded("backend_compile") as compiled:
        for nodes in range(10, 30):
            x = torch.ones(nodes, 1, requires_grad=True)
            module(x, edges(nodes, nodes, True)[0]).relu_().sum().backward()
    assert len(compiled) <= 2
    with pytest.raises(ValueError, match=r"is 7, but there are 3 nodes"):
        module(torch.eye(3, 1), torch.tensor([[7], [7]]))


@pytest.mark.real_data
def test_the_module_trains_cora_ml_to_its_published_accuracy():
    """Runs have a deviation of 1.4 points, so 1.5 is under twice the standard error of three."""
    papers, found = datasets.citations("cora_ml"), []
    for number in range(3):
        epochs = appnp.epochs_in_pytorch(papers, appnp.split(papers.classes, number), 100 * number)
        found.append(appnp.train(epochs)["accuracy"])
    assert np.mean(found) > appnp.PUBLISHED["cora_ml"] - 1.5
