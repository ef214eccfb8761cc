"""The models that are fitted. Each is a pytree of parameters that scores a graph's nodes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

import jaxrank as jr

ALPHA = 0.5
POWER_UNIT = 1 / 3  # A degree's logarithm is large, so its power is learned in smaller steps.


class Walk(NamedTuple):
    """MultiXrank's walk. Its δ is left at ½, since a layer's weight has the same effect."""

    alpha_logit: Array
    log_mix: Array
    exponents: Array
    log_restarts: Array

    def __call__(self, graph: Any, seeds: Any) -> Array:
        graph = graph.with_exponents(self.exponents).with_mix(jnp.exp(self.log_mix))
        alpha, restarts = jax.nn.sigmoid(self.alpha_logit), jnp.exp(self.log_restarts)
        return jr.multixrank(graph, seeds, alpha, layer_restarts=restarts).geometric_mean


class ByDegree(NamedTuple):
    """A model whose seeds and scores are each scaled by powers of their degree in each network."""

    model: jr.Layer | Walk
    seed_powers: Array
    score_powers: Array

    def __call__(self, graph: Any, seeds: Any) -> Array:
        plain, ones = graph.with_exponents(jnp.zeros(2)), jnp.ones(graph.shape[0])
        logs = jnp.log1p(jnp.stack([plain.with_mix(mix) @ ones for mix in jnp.eye(2)], axis=1))
        before, after = (
            jnp.exp(POWER_UNIT * logs @ x)[:, None] for x in (self.seed_powers, self.score_powers)
        )
        return after * self.model(graph, before * seeds)


def unfitted(net: jr.Combined) -> dict[str, Any]:
    layer, zeros = jr.Layer.create(ALPHA, ranker="pagerank", networks=net), jnp.zeros(2)
    return {
        "layer": layer,
        "layer, by degree": ByDegree(layer, zeros, zeros),
        "multiplex, by degree": ByDegree(Walk(zeros[0], zeros, zeros, zeros), zeros, zeros),
    }


def settings(model: Any, names: Any) -> dict[str, float]:
    """A fitted model's parameters in their own units, by the networks' names."""

    def each(setting: str, values: Any) -> dict[str, float]:
        return {f"{setting}, {name}": float(x) for name, x in zip(names, values, strict=True)}

    if isinstance(model, ByDegree):
        powers = each("seed's degree", POWER_UNIT * model.seed_powers)
        powers |= each("score's degree", POWER_UNIT * model.score_powers)
        return settings(model.model, names) | powers
    if isinstance(model, Walk):
        found = {"α": float(jax.nn.sigmoid(model.alpha_logit))}
        found |= each("weight", jnp.exp(model.log_mix)) | each("exponent", model.exponents)
        return found | each("restart", jax.nn.softmax(model.log_restarts))
    found = {"α": float(model.alpha)} | each("weight", model.network_mix.values())
    return found | each("exponent", model.network_exponents.values())
