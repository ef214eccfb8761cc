"""When a graph's singular vectors can start a solve, and what they save."""

import math
from types import ModuleType
from typing import Any

import jax.numpy as jnp

from jaxrank.linear.operator import Operator
from jaxrank.loops.low_rank import LowRank
from jaxrank.products.terms import AnyMatrix

USUAL_REDUCTION = 1e-6  # The steps of a solve shrink its residual by about this factor.
DENSE_COST = 0.4  # Each number in a basis takes as long to use as a trip over this many entries.


def low_rank_of(operator: Operator) -> LowRank | None:
    """One basis serves "symmetric", "walk" and "mean", which differ by a scale on each node."""
    matrix, is_coupled = operator.blocks[0].matrix, len(operator.blocks) == 2
    if (basis := matrix.bases[0]) is None or not operator.has_known_spectrum:
        return None
    damping = math.prod(block.damping for block in operator.blocks)
    dtype, metric, rest = jnp.result_type(damping), operator.metric(), basis.squares.min()
    values = basis.squares if is_coupled or basis.values is None else basis.values
    # For one block, a trip is counted as two products too.
    gain = damping if is_coupled else damping**2
    pays = trips_saved(matrix, gain, rest, len(values)) > 0
    return LowRank(
        basis.vectors.astype(dtype),
        damping * jnp.clip(values, -1, 1).astype(dtype),
        None if metric is None else jnp.sqrt(metric)[:, None],
        (rest if is_coupled else jnp.sqrt(rest)).astype(dtype),
        pays & values.any(),
    )


def trips_saved(matrix: AnyMatrix, gain: Any, rest: Any, rank: int, xp: ModuleType = jnp) -> Any:
    """By the theory of conjugate gradients, less the cost of the start. A trip is two products.

    `xp` is the module whose logarithm suits the numbers.
    """

    def trips(gain: Any) -> Any:
        root = (1 - gain) ** 0.5
        return math.log(USUAL_REDUCTION) / xp.log((1 - root) / (1 + root))

    cost = 1 + DENSE_COST * rank * min(matrix.shape) / matrix.capacity
    return trips(gain) - trips(gain * rest) - cost
