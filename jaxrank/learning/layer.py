"""A solver as a layer of a model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrank import checks
from jaxrank.aligning import carries_labels
from jaxrank.arrays import as_real_array, float_dtype
from jaxrank.graph import Graph
from jaxrank.labels import Side
from jaxrank.preparing import as_graph
from jaxrank.rankers import birank, pagerank
from jaxrank.solvers import propagate
from jaxrank.system import RULES, Normalize, damping_limit
from jaxrank.tracing import standard_promotion

Ranker = Literal["propagate", "pagerank", "birank"]

CAP = 0.999  # on a learned α: a float32 sigmoid reaches exactly 1


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Layer:
    """A ranker whose α, β and mix of priors can be learned. Made by `Layer.create`.

    It is a pytree whose leaves are its parameters alone, and it can solve at any finite value of
    them. The graph is an argument of each call.

    Example:
        >>> layer = jr.Layer.create(alpha=0.5, normalize="walk")
        >>> path = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
        >>> print(*(f"{x:.3f}" for x in layer(path, [12, 0, 0])), f"{layer.alpha:.3f}")
        7.000 4.000 1.000 0.500
    """

    logits: tuple[Array | None, ...]  # of α, and of any β of its own; None where it is fixed
    mix_logits: Array | None
    fixed: tuple[float | None, ...] = field(metadata={"static": True})
    ranker: Ranker = field(metadata={"static": True})
    normalize: Normalize = field(metadata={"static": True})
    tol: float | None = field(metadata={"static": True})
    floor: float | None = field(metadata={"static": True})

    @classmethod
    def create(
        cls,
        alpha: float = 0.85,
        beta: float | None = None,
        normalize: Normalize = "symmetric",
        *,
        ranker: Ranker = "propagate",
        fixed: bool | Literal["alpha", "beta"] = False,
        mix: int | Sequence[float] | None = None,
        tol: float | None = None,
        floor: float | None = None,
    ) -> Self:
        """Start from these values.

        Args:
            alpha: Between 0 and 0.999 if it is learned. With `normalize` None or "bgrm", a
                learned α is this fraction of the most that the graph is certified for.
            beta: For "birank". By default it is α, and is learned with it.
            normalize: As in `solve`. "pagerank" always walks.
            ranker: "propagate" or "pagerank" for one vector, "birank" for the coupled system.
            fixed: Hold both α and β at their values, or the one that is named.
            mix: The number of priors to mix, or their first weights. Each call then takes that
                many, on a leading axis.
            tol, floor: As in `solve`.
        """
        checks.check_choice("ranker", ranker, ("propagate", "pagerank", "birank"))
        checks.check_choice("normalize", normalize, RULES)
        if ranker == "pagerank" and normalize not in ("symmetric", "walk"):
            raise ValueError(f'ranker="pagerank" always walks, so drop normalize={normalize!r}')
        if beta is not None and ranker != "birank":
            raise ValueError(f'beta needs ranker="birank", but ranker is {ranker!r}')
        given = {"alpha": alpha} if beta is None else {"alpha": alpha, "beta": beta}
        if not isinstance(fixed, bool):
            checks.check_choice("fixed", fixed, (True, False, *given))
        values = dict(zip(given, checks.as_dampings(given, float_dtype()), strict=True))
        held = {name: value for name, value in values.items() if fixed in (True, name)}
        return cls(
            tuple(None if name in held else _logit(name, x) for name, x in values.items()),
            None if mix is None else _mix_logits(mix),
            tuple(held.get(name) for name in values),
            ranker,
            "walk" if ranker == "pagerank" else normalize,
            None if tol is None else checks.as_scalar("tol", tol),
            None if floor is None else checks.as_scalar("floor", floor),
        )

    @standard_promotion
    def __call__(self, graph: Any, prior: Any = None, col_prior: Any = None) -> Any:
        """The scores. For "birank", `prior` is the rows', and the result is (rows, cols)."""
        graph = as_graph("graph", graph)
        alpha, beta = self._dampings(graph)
        prior = self._mixed("prior", prior, graph, "rows")
        col_prior = self._mixed("col_prior", col_prior, graph, "cols")
        accuracy: dict[str, Any] = {"tol": self.tol, "floor": self.floor}
        if self.ranker == "birank":
            solution = birank(graph, prior, col_prior, alpha, beta, self.normalize, **accuracy)
            return solution.rows, solution.cols
        if col_prior is not None:
            raise ValueError(f'col_prior needs ranker="birank", but ranker is {self.ranker!r}')
        if self.ranker == "pagerank":
            return pagerank(graph, prior, alpha, **accuracy).scores
        if prior is None:
            raise ValueError('a layer with ranker="propagate" needs a prior')
        return propagate(graph, prior, alpha, self.normalize, **accuracy).scores

    @property
    def alpha(self) -> Array:
        """Where it depends on the graph, use `dampings`."""
        return self.dampings()[0]

    @property
    def beta(self) -> Array:
        return self.dampings()[1]

    @property
    def mix(self) -> Array | None:
        """The weight of each prior. They sum to 1."""
        return None if self.mix_logits is None else jax.nn.softmax(jnp.asarray(self.mix_logits))

    @standard_promotion
    def dampings(self, graph: Any = None) -> tuple[Array, Array]:
        """The α and β that a call on `graph` uses."""
        alpha, beta = self._dampings(None if graph is None else as_graph("graph", graph))
        return jnp.asarray(alpha), jnp.asarray(beta)

    def _dampings(self, graph: Graph | None) -> tuple[Any, Any]:
        held = [value for value in self.fixed if value is not None]
        most: Any = 1
        if len(held) < len(self.fixed) and not RULES[self.normalize].always_contracts:
            if graph is None:
                raise AttributeError(
                    f"with normalize={self.normalize!r}, alpha depends on the graph; "
                    "use layer.dampings(graph)"
                )
            rule, coupled = RULES[self.normalize], self.ranker == "birank"
            most = damping_limit(graph.matrix, rule, float_dtype(graph.dtype), coupled)
            if held:  # it is √(αβ) that the graph limits
                most = most**2 / jnp.maximum(held[0], most**2)
        values = [
            most * CAP * jax.nn.sigmoid(jnp.asarray(logit)) if value is None else value
            for logit, value in zip(self.logits, self.fixed, strict=True)
        ]
        return values[0], values[-1]

    def _mixed(self, name: str, priors: Any, graph: Graph, side: Side) -> Any:
        if priors is None or (mix := self.mix) is None:
            return priors
        if isinstance(priors, list | tuple):
            priors = [graph.by_label(name, x, side, graph.labelled) for x in priors]
        elif carries_labels(priors, lists_too=False):
            raise ValueError(f"to mix {len(mix)} priors, {name} must be a list of that many")
        priors = as_real_array(name, priors)
        if priors.ndim not in (2, 3) or len(priors) != len(mix):
            raise ValueError(
                f"to mix {len(mix)} priors, {name} must have shape ({len(mix)}, n) or "
                f"({len(mix)}, n, batch), but has shape {priors.shape}"
            )
        mix = mix.astype(float_dtype(priors.dtype))
        return sum(mix[i] * priors[i] for i in range(len(mix)))


def is_coupled(model: Any) -> bool:
    return isinstance(model, Layer) and model.ranker == "birank"


def as_model(model: Any, side: Side, scored: Side) -> Callable[[Graph, Any], Array]:
    """A function from a graph and priors to scores. A coupled layer is seeded on one side alone."""
    if not callable(model):
        raise ValueError(f"model must be a function of (graph, priors), not {model!r:.80}")

    def score(graph: Graph, priors: Any) -> Array:
        if not is_coupled(model):
            return model(graph, priors)
        return model(graph, *((None, priors) if side == "cols" else (priors,)))[scored != "rows"]

    return score


def _logit(name: str, value: float) -> Array:
    if not 0 < value < CAP:
        raise ValueError(
            f"to be learned, {name} must start above 0 and below {CAP}, but is {value}; "
            f'to hold it there, pass fixed="{name}"'
        )
    return jnp.asarray(math.log(value / (CAP - value)), float_dtype())


def _mix_logits(mix: Any) -> Array:
    weights = (
        np.ones(max(mix, 0)) if isinstance(mix, int | np.integer) else as_real_array("mix", mix)
    )
    if weights.ndim != 1 or not len(weights) or not ((weights > 0) & (weights < np.inf)).all():
        raise ValueError(f"mix must be a number of priors, or a positive weight for each: {mix!r}")
    return jnp.asarray(np.log(weights / weights.mean()), float_dtype())
