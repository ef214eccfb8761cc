"""A product and its update as one operation, for the loops. It has no derivative."""

from collections.abc import Sequence
from functools import partial

import jax
from jax import Array
from jax.custom_batching import custom_vmap

from jaxrank.base.tracing import PyTree, standard_promotion
from jaxrank.products.matrix import Matrix
from jaxrank.products.multiply import multiply
from jaxrank.products.updates import Update


def fused_step(matrix: Matrix, x: Array, update: Update) -> tuple[Array, Array]:
    """y and its column sums, as `Update` describes. The layouts must hold the matrix's weights."""
    return (_in_one_pass if matrix.mesh is None else _unfused)(matrix, x, update)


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
