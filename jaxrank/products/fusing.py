"""A product and its update as one operation, for the loops. It has no derivative."""

from collections.abc import Sequence
from functools import partial
from typing import cast

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap

from jaxrank.base.tracing import PyTree, standard_promotion
from jaxrank.products.matrix import Matrix
from jaxrank.products.multiply import multiply
from jaxrank.products.sweeps import per_node
from jaxrank.products.terms import AnyMatrix, Sum
from jaxrank.products.updates import Update


def fused_step(matrix: AnyMatrix, x: Array, update: Update) -> tuple[Array, Array]:
    """y and its column sums, as `Update` describes. The layouts must hold the matrix's weights."""
    if isinstance(matrix, Sum):
        return _term_by_term(matrix, x, update)
    return (_in_one_pass if matrix.mesh is None else _unfused)(matrix, x, update)


def _term_by_term(matrix: Sum, x: Array, update: Update) -> tuple[Array, Array]:
    """Each term adds its product to those before it, and only the last takes the sums."""

    def times(outer: Array | None, own: Array | None) -> Array | None:
        if outer is None or own is None:
            return outer if own is None else own.astype(x.dtype)
        return per_node(jnp.multiply, outer, own.astype(x.dtype))

    y, scales = update.plus, update.scale * matrix.mix.astype(x.dtype)
    for i, (left, part, right, _) in enumerate(matrix.terms):
        own = Update(scales[i], times(update.left, left), times(update.right, right), y)
        if i == len(matrix.terms) - 1:
            own = own._replace(against=update.against, metric=update.metric, blend=update.blend)
        y, sums = fused_step(part, x, own)
    return cast(Array, y), sums


def _unfused(matrix: Matrix, x: Array, update: Update) -> tuple[Array, Array]:
    return update.take(partial(multiply, matrix), x)


@custom_vmap
def _in_one_pass(matrix: Matrix, x: Array, update: Update) -> tuple[Array, Array]:
    return matrix.by_row.step(x, update)


@_in_one_pass.def_vmap
@standard_promotion
def _(size: int, is_mapped: Sequence[PyTree], *arguments: PyTree) -> PyTree:
    # The plain product can serve all the mapped vectors in one pass, as columns of a batch.
    axes = jax.tree.map(lambda mapped: 0 if mapped else None, tuple(is_mapped))
    return jax.vmap(_unfused, axes, axis_size=size)(*arguments), (True, True)
