"""A ranker as a layer of a model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrank.base import checks
from jaxrank.base.arrays import AnyArray, as_real_array, first_true, float_dtype
from jaxrank.base.exporting import exportable
from jaxrank.base.tracing import PyTree, standard_promotion
from jaxrank.graphs.aligning import NodeValues, carries_labels
from jaxrank.graphs.combining import Combined
from jaxrank.graphs.exponents import Normalize
from jaxrank.graphs.graph import Graph, by_label, is_labelled, matrix_of
from jaxrank.graphs.joining import Name
from jaxrank.graphs.labels import Side
from jaxrank.graphs.preparing import MatrixLike, as_graph
from jaxrank.learning.networks import SETTINGS, Networks
from jaxrank.linear.contraction import damping_limit
from jaxrank.rankers.arguments import as_rule
from jaxrank.rankers.coupled import birank
from jaxrank.rankers.dampings import NAMES, Damping, as_dampings
from jaxrank.rankers.pagerank import pagerank
from jaxrank.rankers.propagate import propagate

Ranker = Literal["propagate", "pagerank", "birank"]
Setting = Literal["alpha", "beta", "normalize", "network_mix", "network_exponents"]

CAP = 0.999  # A learned α stays under this, since a float32 sigmoid reaches exactly 1.


# A damping that is not learned. As bytes and a shape it can be a static part of a pytree.
Fixed = tuple[bytes, tuple[int, ...]]


@exportable
@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Layer:
    """A ranker whose α, β, exponents and mixes of priors and of networks can be learned.

    `Layer.create` makes one. It is a pytree whose leaves are its parameters alone, and no value of
    α's or β's makes a solve fail. The graph is an argument of each call.

    Attributes:
        logits: The parameters of α, and of any β of its own. One that is fixed is None.
        mix_logits: The parameters of the mix, if there is one.
        exponents: The learned (p, q), or None if the normalisation is fixed.
        networks: The parameters of a combined graph's networks, if it learns any.

    Example:
        >>> layer = jr.Layer.create(alpha=0.5, normalize="walk")
        >>> path = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
        >>> print(*(f"{x:.3f}" for x in layer(path, [12, 0, 0])), f"{layer.alpha:.3f}")
        7.000 4.000 1.000 0.500
    """

    logits: tuple[Array | None, ...]
    mix_logits: Array | None
    exponents: Array | None
    _fixed: tuple[Fixed | None, ...] = field(repr=False, metadata={"static": True})
    _fixed_normalize: Normalize = field(metadata={"static": True})
    ranker: Ranker = field(metadata={"static": True})
    tol: float | None = field(metadata={"static": True})
    floor: float | None = field(metadata={"static": True})
    networks: Networks | None = None

    @classmethod
    def create(
        cls,
        alpha: Damping = 0.85,
        beta: Damping | None = None,
        normalize: Normalize = "symmetric",
        *,
        ranker: Ranker = "propagate",
        fixed: bool | Setting | Collection[Setting] = False,
        mix: int | Sequence[float] | None = None,
        networks: Combined | None = None,
        tol: float | None = None,
        floor: float | None = None,
    ) -> Self:
        """Make a layer that starts from these values.

        Args:
            alpha: One number, or a vector with one for each node. To be learned it must lie between
                0 and 0.999. Unless `normalize` is "symmetric", "walk" or "mean", a learned α is
                this fraction of the most that the graph is certified for.
            beta: The same for the columns, in "birank". By default it is α, and is learned with it.
            normalize: As in `solve`. A pair of exponents is learned. "pagerank" always walks.
            ranker: "propagate" or "pagerank" for one vector, or "birank" for the coupled system.
            fixed: Which of "alpha", "beta", "normalize", "network_mix" and "network_exponents" keep
                their values. True holds them all.
            mix: The number of priors to mix, or their first weights. Each call then takes that
                many, in a list or on a leading axis.
            networks: A graph from `combine`. The layer learns the weight of each of its networks,
                and their exponents if they are normalised, starting from that graph's. It applies
                them, by name, to the graph of each call.
            tol, floor: As in `solve`.

        Returns:
            The layer.

        Example:
            >>> layer = jr.Layer.create([0.5, 0.9], normalize=(0.25, 0.75), fixed="alpha")
            >>> layer.exponents.tolist(), layer.logits
            ([0.25, 0.75], (None,))
        """
        checks.check_choice("ranker", ranker, ("propagate", "pagerank", "birank"))
        as_rule(normalize, float_dtype())
        is_pair = not isinstance(normalize, str | None)
        if ranker == "pagerank" and (is_pair or normalize not in ("symmetric", "walk")):
            raise ValueError(f'ranker="pagerank" always walks, so drop normalize={normalize!r}')
        if beta is not None and ranker != "birank":
            raise ValueError(f'beta needs ranker="birank", but ranker is {ranker!r}')
        given = [alpha] if beta is None else [alpha, beta]
        values = dict(zip(NAMES, as_dampings(None, given, float_dtype()), strict=False))
        held = _held_settings(fixed, [*values, "normalize", *SETTINGS])
        pair = np.asarray(normalize, float) if is_pair else None
        is_learned = is_pair and "normalize" not in held
        if pair is not None:
            normalize = None if is_learned else tuple(pair.tolist())
        return cls(
            tuple(None if name in held else _logits(name, x) for name, x in values.items()),
            None if mix is None else _mix_logits(mix),
            jnp.asarray(pair, float_dtype()) if is_learned else None,
            tuple(_as_fixed(x) if name in held else None for name, x in values.items()),
            "walk" if ranker == "pagerank" else normalize,
            ranker,
            None if tol is None else float(checks.as_scalar("tol", tol)),
            None if floor is None else float(checks.as_scalar("floor", floor)),
            None if networks is None else Networks.of(networks, held),
        )

    @standard_promotion
    def __call__(
        self,
        graph: MatrixLike,
        prior: NodeValues | None = None,
        col_prior: NodeValues | None = None,
    ) -> PyTree:
        """Rank the nodes.

        Args:
            graph: A `Graph`, or anything that `prepare` takes.
            prior: As the ranker takes it. For "birank" it is the prior of the rows.
            col_prior: The prior of the columns, for "birank".

        Returns:
            The scores, which for "birank" are a pair (rows, cols).

        Example:
            >>> rows, cols = jr.Layer.create(0.5, ranker="birank")([[1]], [3])
            >>> print(f"{rows[0]:.3f} {cols[0]:.3f}")
            2.000 1.000
        """
        graph, tol, floor = self._graph(graph), self.tol, self.floor
        alpha, *own_beta = self._dampings(graph)
        prior = self._mixed("prior", prior, graph, "rows")
        col_prior = self._mixed("col_prior", col_prior, graph, "cols")
        if self.ranker == "birank":
            beta = own_beta[0] if own_beta else None
            both = birank(
                graph, prior, col_prior, alpha, beta, self.normalize, tol=tol, floor=floor
            )
            return both.rows, both.cols
        if col_prior is not None:
            raise ValueError(f'col_prior needs ranker="birank", but ranker is {self.ranker!r}')
        if self.ranker == "pagerank":
            return pagerank(graph, prior, alpha, tol=tol, floor=floor).scores
        if prior is None:
            raise ValueError('a layer with ranker="propagate" needs a prior')
        return propagate(graph, prior, alpha, self.normalize, tol=tol, floor=floor).scores

    @property
    def alpha(self) -> Array:
        """The present α. Where that depends on the graph, use `dampings`."""
        return self.dampings()[0]

    @property
    def beta(self) -> Array:
        """The present β, which is α unless it was given."""
        return self.dampings()[1]

    @property
    def normalize(self) -> Normalize:
        """The name or the pair that it was given, or the present exponents if they are learned."""
        return self._fixed_normalize if self.exponents is None else jnp.asarray(self.exponents)

    @property
    def mix(self) -> Array | None:
        """The weight of each prior. They sum to 1."""
        return None if self.mix_logits is None else jax.nn.softmax(jnp.asarray(self.mix_logits))

    @property
    def network_mix(self) -> dict[Name, Array] | None:
        """The learned weight of each network, by its name. They sum to 1."""
        return None if self.networks is None else self.networks.by_name(self.networks.mix)

    @property
    def network_exponents(self) -> dict[Name, Array] | None:
        """The learned exponents of each network, by its name, as `with_exponents` takes them."""
        return None if self.networks is None else self.networks.by_name(self.networks.exponents)

    @standard_promotion
    def dampings(self, graph: MatrixLike | None = None) -> tuple[Array, Array]:
        """Find the α and β that a call uses.

        Args:
            graph: The graph of that call. It is needed if a learned α is a fraction of its limit.

        Returns:
            α and β.

        Example:
            >>> alpha, _ = jr.Layer.create(0.5, normalize=None).dampings([[5]])
            >>> print(f"{alpha:.3f}")
            0.100
        """
        values = self._dampings(None if graph is None else self._graph(graph))
        return jnp.asarray(values[0]), jnp.asarray(values[-1])

    def _graph(self, given: MatrixLike) -> Graph:
        graph = as_graph("graph", given)
        return graph if self.networks is None else self.networks.applied_to(graph)

    def _dampings(self, graph: Graph | None) -> list[float | AnyArray]:
        held = [_value_of(x) for x in self._fixed if x is not None]
        dtype = float_dtype(None if graph is None else graph.dtype)
        rule = as_rule(self.normalize, dtype)
        most: float | Array = 1.0
        if len(held) < len(self._fixed) and not rule.always_contracts:
            if graph is None:
                raise AttributeError(
                    f"with normalize={self.normalize!r}, alpha depends on the graph; "
                    "use layer.dampings(graph)"
                )
            most = damping_limit(matrix_of(graph), rule, dtype, 1 + (self.ranker == "birank"))
            if held:  # It is √(αβ) that the graph limits, so the other may make up for this one.
                most = most**2 / jnp.maximum(np.max(held[0]), most**2)
        return [
            most * CAP * jax.nn.sigmoid(jnp.asarray(logit)) if fixed is None else _value_of(fixed)
            for logit, fixed in zip(self.logits, self._fixed, strict=True)
        ]

    def _mixed(
        self, name: str, priors: NodeValues | None, graph: Graph, side: Side
    ) -> NodeValues | None:
        if priors is None or (mix := self.mix) is None:
            return priors
        if isinstance(priors, list | tuple):
            priors = [by_label(graph, name, x, side, is_labelled(graph)) for x in priors]
        elif carries_labels(priors, lists_too=False):
            raise ValueError(f"to mix {len(mix)} priors, {name} must be a list of that many")
        stacked = as_real_array(name, priors)
        if stacked.ndim not in (2, 3) or len(stacked) != len(mix):
            raise ValueError(
                f"to mix {len(mix)} priors, {name} must have shape ({len(mix)}, n) or "
                f"({len(mix)}, n, batch), but has shape {stacked.shape}"
            )
        mix = mix.astype(float_dtype(stacked.dtype))
        return sum(mix[i] * stacked[i] for i in range(len(mix)))


def held_on(layer: Layer, graph: Graph) -> tuple[Layer, Graph]:
    """A layer and a graph that give the same scores, with no setting that depends on the edges."""
    graph = layer._graph(graph)
    fixed = tuple(map(_as_fixed, layer._dampings(graph)))
    return replace(layer, logits=(None,) * len(fixed), _fixed=fixed, networks=None), graph


def _held_settings(fixed: bool | str | Collection[str], settings: Sequence[str]) -> Collection[str]:
    if isinstance(fixed, bool):
        return settings if fixed else ()
    held = list(fixed) if isinstance(fixed, list | tuple | set) else [str(fixed)]
    for name in held:
        checks.check_choice("fixed", name, (True, False, *settings))
    return held


def _as_fixed(value: float | AnyArray) -> Fixed:
    return np.asarray(value, "<f8").tobytes(), np.shape(value)


def _value_of(fixed: Fixed) -> float | np.ndarray:
    values = np.frombuffer(fixed[0], "<f8")
    return values if fixed[1] else float(values[0])


def _logits(name: str, value: float | AnyArray) -> Array:
    values = np.asarray(value, np.float64)
    if (at := first_true((values <= 0) | (values >= CAP))) is not None:
        where = f" at node {at[0]}" if at else ""
        raise ValueError(
            f"to be learned, {name} must start above 0 and below {CAP}, but is "
            f'{values[at]}{where}; to hold it there, pass fixed="{name}"'
        )
    return jnp.asarray(np.log(values / (CAP - values)), float_dtype())


def _mix_logits(mix: int | Sequence[float]) -> Array:
    is_count = isinstance(mix, int | np.integer)
    weights = np.ones(np.maximum(mix, 0)) if is_count else np.asarray(as_real_array("mix", mix))
    if weights.ndim != 1 or not len(weights) or not ((weights > 0) & (weights < np.inf)).all():
        raise ValueError(f"mix must be a number of priors, or a positive weight for each: {mix!r}")
    return jnp.asarray(np.log(weights / weights.mean()), float_dtype())
