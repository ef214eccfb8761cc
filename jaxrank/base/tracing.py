"""Keeping jaxrank's traces valid inside a user's `shard_map`, and under JAX's strict modes."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import jax
from jax import lax

PyTree = Any  # Any nest of containers that JAX knows, with arrays at its leaves.
Tree = TypeVar("Tree")
Arguments = ParamSpec("Arguments")


def varying_alike(tree: Tree, *others: PyTree) -> Tree:
    """`tree`, with every array marked as varying over each mesh axis that any argument does.

    Inside `shard_map`, an array's type says along which axes it differs between devices. A loop's
    state and the operands of a primitive must agree on that. Elsewhere this does nothing.
    """
    axes = jax.sharding.get_abstract_mesh().manual_axes
    if not axes:
        return tree

    def varying(x: jax.Array) -> frozenset[str]:
        return jax.typeof(x).manual_axis_type.varying

    wanted = frozenset().union(*map(varying, jax.tree.leaves((tree, others))))

    def marked(x: jax.Array) -> jax.Array:
        missing = tuple(axis for axis in axes if axis in wanted - varying(x))
        return lax.pcast(x, missing, to="varying")

    return jax.tree.map(marked, tree)


def standard_promotion(function: Callable[Arguments, Tree]) -> Callable[Arguments, Tree]:
    """Trace `function` by JAX's default rules for mixing ranks and dtypes.

    A user who turns on the strict rules means them for their own code. JAX calls derivative and
    lowering rules later than the function that they belong to, so each of those needs this too.
    """

    @wraps(function)
    def traced(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Tree:
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            return function(*args, **kwargs)

    return traced
