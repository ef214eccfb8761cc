"""One training step of a classifier whose logits are propagated: jaxrank's layer, and PyTorch."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import numpy as np
import optax
from scipy.special import softmax

import jaxrank as jr
from experiments import reference
from experiments.benchmark.case import Case, Runner
from experiments.benchmark.handwritten import torch_backend

FEATURES, CLASSES, RATE = 64, 6, 0.01


def _inputs(case: Case) -> tuple[Any, Any, Any]:
    """Each node's features, the classifier's weights, and each node's class."""
    rng, size = np.random.default_rng(0), case.W.shape[0]
    features, weights = (
        rng.standard_normal(x, np.float32) for x in [(size, FEATURES), (FEATURES, CLASSES)]
    )
    return features, weights / 8, rng.integers(CLASSES, size=size)


def expected(case: Case) -> list[Any]:
    """The scores, and the gradient in the weights, on a symmetric graph."""
    features, weights, classes = _inputs(case)
    scores = reference.propagate(case.W, features.astype(float) @ weights, case.alpha, "symmetric")
    slopes = (softmax(scores, axis=1) - np.eye(CLASSES)[classes]) / len(classes)
    return [scores, features.T @ reference.propagate(case.W, slopes, case.alpha, "symmetric")]


def layer(case: Case) -> Runner:
    features, weights, classes = jax.device_put(_inputs(case))
    arguments = (weights, jr.Layer.create(case.alpha)), jr.prepare(case.W), features, classes

    def loss(model: Any, graph: jr.Graph, features: Any, classes: Any) -> Any:
        scores = model[1](graph, features @ model[0])
        return optax.softmax_cross_entropy_with_integer_labels(scores, classes).mean(), scores

    @jax.jit
    def step(model: Any, *data: Any) -> Any:
        slopes, scores = jax.grad(loss, has_aux=True)(model, *data)
        return scores, slopes[0], jax.tree.map(lambda x, slope: x - RATE * slope, model, slopes)

    return Runner(lambda _: jax.block_until_ready(step(*arguments)), lambda result: result[:2])


def module(case: Case) -> Runner:
    """The same step in PyTorch, with jaxrank's module."""
    from jaxrank.torch import APPNP

    spread = APPNP(alpha=1 - case.alpha, add_self_loops=False)
    return _with_module(case, lambda _: spread)


def geometric(case: Case) -> Runner:
    from torch_geometric.nn import APPNP

    return _with_module(
        case, cache(lambda steps: APPNP(steps, 1 - case.alpha, cached=True, add_self_loops=False))
    )


def _with_module(case: Case, module_for: Callable[[Any], Any]) -> Runner:
    """α is fixed, since PyTorch Geometric's module cannot learn it."""
    import torch

    backend = torch_backend()
    features, weights, classes = map(backend.array, _inputs(case))
    ends, weights = backend.array(np.array(case.W.nonzero(), np.int64)), weights.requires_grad_()

    def step(setting: Any) -> Any:
        scores = module_for(setting)(features @ weights, ends)
        (slope,) = torch.autograd.grad(torch.nn.functional.cross_entropy(scores, classes), weights)
        updated = weights.detach() - RATE * slope
        backend.finish()
        return scores.detach(), slope, updated

    return Runner(step, lambda result: result[:2])


def unrolled(case: Case) -> Runner:
    """APPNP's own loop on CSR. Its backward pass is told that the matrix is symmetric."""
    import torch

    backend = torch_backend()
    S = backend.matrix(reference.normalized(case.W, "symmetric"))
    features, weights, classes = map(backend.array, _inputs(case))
    model = weights.requires_grad_(), backend.array(np.float32(case.alpha)).requires_grad_()
    product = staticmethod(lambda _, x: S @ x)
    spread: Any = type(
        "Spread", (torch.autograd.Function,), {"forward": product, "backward": product}
    )

    def step(steps: int) -> Any:
        scores = logits = features @ model[0]
        restart = (1 - model[1]) * logits
        for _ in range(steps):
            scores = torch.addcmul(restart, model[1], spread.apply(scores))
        slopes = torch.autograd.grad(torch.nn.functional.cross_entropy(scores, classes), model)
        updated = [x.detach() - RATE * slope for x, slope in zip(model, slopes, strict=True)]
        backend.finish()
        return scores.detach(), slopes[0], updated

    return Runner(step, lambda result: result[:2])
