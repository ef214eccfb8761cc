"""What a layer learns about the networks of a combined graph."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrank.base.arrays import first_true, float_dtype
from jaxrank.base.exporting import exportable
from jaxrank.graphs.combining import Combined
from jaxrank.graphs.graph import Graph
from jaxrank.graphs.joining import Name

SETTINGS = "network_mix", "network_exponents"


@exportable
@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Networks:
    """Whatever is None is not learned, and stays as the graph of each call has it."""

    logits: Array | None
    exponents: Array | None
    names: tuple[Name, ...] = field(metadata={"static": True})

    @classmethod
    def of(cls, graph: Combined, held: Collection[str]) -> Self:
        if not isinstance(graph, Combined):
            raise ValueError(f"networks must be a graph from jr.combine, not {graph!r:.60}")
        exponents = None if "network_exponents" in held else graph.exponents
        if "network_mix" in held:
            return cls(None, exponents, graph.networks)
        if (at := first_true((mix := np.asarray(graph.mix)) == 0)) is not None:
            raise ValueError(
                f"to be learned, the weight of {graph.networks[at[0]]!r} must start above 0; to "
                'hold the mix, pass fixed="network_mix"'
            )
        return cls(jnp.asarray(np.log(mix / mix.mean()), float_dtype()), exponents, graph.networks)

    @property
    def mix(self) -> Array | None:
        return None if self.logits is None else jax.nn.softmax(jnp.asarray(self.logits))

    def by_name(self, values: Array | None) -> dict[Name, Array] | None:
        return None if values is None else dict(zip(self.names, jnp.asarray(values), strict=True))

    def applied_to(self, graph: Graph) -> Combined:
        if not isinstance(graph, Combined) or set(graph.networks) != set(self.names):
            raise ValueError(
                f"the layer is for the networks {', '.join(map(repr, self.names))}, but graph is "
                f"{graph!r}; pass one from jr.combine with those names"
            )
        order = [self.names.index(name) for name in graph.networks]

        def in_order(values: Array) -> Array:
            return values if order == sorted(order) else values[np.array(order)]

        graph = graph if self.exponents is None else graph.with_exponents(in_order(self.exponents))
        return graph if (mix := self.mix) is None else graph.with_mix(in_order(mix))
