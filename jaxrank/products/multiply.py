"""The differentiable product.

Left to itself, autodiff turns gathers into scatter-adds, which are slow, wrong on hubs and not
reproducible, and it stores an edges × batch array. So the product is a primitive. A second one,
`edge_dots`, gives y[row] · x[col] for each entry. The derivatives of each are made of these two.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.tree_util import PyTreeDef

from jaxrank.base.arrays import cast_all, scaled_by
from jaxrank.base.tracing import standard_promotion, varying_alike
from jaxrank.products.cpu import calls
from jaxrank.products.csr import CSR
from jaxrank.products.matrix import Matrix
from jaxrank.products.meshes import on_each_device
from jaxrank.products.platforms import Forms, shaped_like
from jaxrank.products.sums import pairwise
from jaxrank.products.terms import AnyMatrix, Either, Sum, map_matrices
from jaxrank.products.tiles import in_tiles

EDGE_TILE = 1 << 22  # A tile of the weights' gradient has this many edges times columns.

Operand = Any  # It is an array, or in a transpose rule the mark of one that is not yet known.


def multiply(matrix: AnyMatrix, x: Array) -> Array:
    """`matrix @ x`, for a matrix whose layouts hold its weights, and `x` of shape (n, batch)."""
    if isinstance(matrix, Sum):
        mix, terms = cast_all((matrix.mix, [term[::2] for term in matrix.terms]), x.dtype)
        parts = [
            mix[i] * scaled_by(left, multiply(matrix.terms[i].matrix, scaled_by(right, x)))
            for i, (left, right) in enumerate(terms)
        ]
        return pairwise(parts)
    weights = jnp.zeros(0, x.dtype) if matrix.weights is None else matrix.weights.astype(x.dtype)
    return _bind(_product, weights, x, _index_of(matrix), depth=0, laid_out=True)


def edge_products(matrix: Matrix, by_row: Array, by_col: Array) -> Array:
    """For each entry, its row's number times its column's. It is 0 for padding."""
    return _bind(_edge_dots, by_row[:, None], by_col[:, None], _index_of(matrix), depth=0)


def _index_of(matrix: Matrix) -> Matrix:
    return replace(matrix, weights=None, degrees=None, bases=(None, None))


def for_multiplying(matrix: Either) -> Either:
    """The matrix with its weights laid out if they are new, and as a constant if they are not."""
    return map_matrices(lambda x: _constant(x) if x.is_checked else lay_out(x), matrix)


@jax.custom_jvp
def _constant(matrix: Matrix) -> Matrix:
    return matrix


@_constant.defjvp
def _(primals: tuple[Matrix], tangents: tuple[Matrix]) -> NoReturn:
    # It holds several copies of its weights, which an optimiser would move apart.
    raise TypeError(
        "a prepared Graph is a constant: keep it out of the parameters, and learn its weights "
        "through graph.with_weights(weights)"
    )


def lay_out(matrix: Matrix) -> Matrix:
    """Copy the weights into both layouts. Derivatives still flow through `weights` alone."""
    if matrix.weights is None:
        return matrix

    def weigh(weights: Array, *layouts: CSR) -> tuple[Array, list[CSR]]:
        return weights, [layout.weighted(lax.stop_gradient(weights)) for layout in layouts]

    split = matrix.weights, matrix.by_row, matrix.by_col
    weights, (by_row, by_col) = on_each_device(matrix.mesh, weigh, split)
    return replace(matrix, weights=weights, by_row=by_row, by_col=by_col)


def weighted_degrees(matrix: AnyMatrix, dtype: np.dtype) -> tuple[Array, Array]:
    """The row sums and the column sums."""
    rows, cols = (multiply(x, jnp.ones((x.shape[1], 1), dtype)) for x in (matrix, matrix.T))
    return rows[:, 0], cols[:, 0]


def _evaluate_product(weights: Array, x: Array, index: Matrix, *, laid_out: bool) -> Array:
    def product(layout: CSR, weights: Array, x: Array) -> Array:
        return (layout if laid_out else layout.weighted(weights)).multiply(x)

    return on_each_device(index.mesh, product, (index.by_row, weights), (x,), summed=True)


def _evaluate_edge_dots(y: Array, x: Array, index: Matrix) -> Array:
    def dots(rows: Array, cols: Array, y: Array, x: Array) -> Array:
        return _dots((jax.ShapeDtypeStruct(rows.shape, x.dtype),), rows, cols, y, x)[0]

    return on_each_device(index.mesh, dots, (index.rows, index.cols), (y, x))


def _portable_dots(rows: Array, cols: Array, y: Array, x: Array) -> Sequence[Array]:
    def tile(rows: Array, cols: Array) -> Array:
        return (y.at[rows].get(mode="clip") * x.at[cols].get(mode="clip")).sum(axis=1)

    # A padding entry lies past the last row, where it finds zeros.
    y, x = lax.optimization_barrier((jnp.pad(y, [(0, 1), (0, 0)]), x))
    return [in_tiles(tile, max(8, EDGE_TILE // max(x.shape[1], 1)), rows, cols)]


_dots = Forms(calls.edge_dots, _portable_dots)


# Each primitive takes two operands and the leaves of a matrix. All of them carry `depth` leading
# axes from `vmap`.


def _bind(primitive: Primitive, a: Array, b: Array, index: Matrix, **params: Any) -> Array:
    leaves, tree = jax.tree.flatten(index)
    return primitive.bind(*varying_alike([a, b, *leaves]), tree=tree, **params)


def _define(
    name: str,
    evaluate: Callable[..., Array],
    shape: Callable[[ShapedArray, Matrix], tuple[int, ...]],
) -> Primitive:
    @standard_promotion
    def run(
        a: Array, b: Array, *leaves: Array, tree: PyTreeDef, depth: int, **params: Any
    ) -> Array:
        function: Callable[..., Array] = partial(evaluate, **params)
        for _ in range(depth):
            function = jax.vmap(function)
        return function(a, b, tree.unflatten(leaves))

    def abstract(
        a: ShapedArray, b: ShapedArray, *leaves: ShapedArray, tree: PyTreeDef, **params: Any
    ) -> ShapedArray:
        return shaped_like(b, shape(b, tree.unflatten(leaves)))

    primitive = Primitive(name)
    primitive.def_impl(run)
    primitive.def_abstract_eval(abstract)
    mlir.register_lowering(primitive, mlir.lower_fun(run, multiple_results=False))
    batching.fancy_primitive_batchers[primitive] = partial(_batch, primitive)
    return primitive


def _batch(
    primitive: Primitive,
    _: object,
    operands: Sequence[Array],
    axes: Sequence[int | None],
    **params: Any,
) -> tuple[Array, int | None]:
    mapped = {i: axis for i, axis in enumerate(axes) if axis is not None}
    if not mapped:
        return primitive.bind(*operands, **params), None
    if primitive is _product and list(mapped) == [1]:
        # More vectors for the same matrix are just more columns.
        x = jnp.moveaxis(operands[1], mapped[1], -2)
        columns = x.reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1])
        y = primitive.bind(operands[0], columns, *operands[2:], **params)
        return y.reshape(*y.shape[:-1], *x.shape[-2:]), x.ndim - 2
    size = next(operands[i].shape[axis] for i, axis in mapped.items())
    stacked = [
        lax.broadcast(operand, (size,)) if axis is None else jnp.moveaxis(operand, axis, 0)
        for operand, axis in zip(operands, axes, strict=True)
    ]
    return primitive.bind(*stacked, **{**params, "depth": params["depth"] + 1}), 0


def _transpose_product(
    cotangent: Array | ad.Zero,
    weights: Operand,
    x: Operand,
    *leaves: Array,
    tree: PyTreeDef,
    depth: int,
    laid_out: bool,
) -> list[Array | None]:
    y, index, others = ad.instantiate_zeros(cotangent), tree.unflatten(leaves), [None] * len(leaves)
    if ad.is_undefined_primal(weights):
        return [_bind(_edge_dots, y, x, index, depth=depth), None, *others]
    return [None, _bind(_product, weights, y, index.T, depth=depth, laid_out=laid_out), *others]


def _transpose_edge_dots(
    cotangent: Array | ad.Zero, y: Operand, x: Operand, *leaves: Array, tree: PyTreeDef, depth: int
) -> list[Array | None]:
    product = partial(_bind, _product, ad.instantiate_zeros(cotangent), depth=depth, laid_out=False)
    index, others = tree.unflatten(leaves), [None] * len(leaves)
    if ad.is_undefined_primal(y):
        return [product(x, index), None, *others]
    return [None, product(y, index.T), *others]


def _differentiate(
    primitive: Primitive,
    operands: Sequence[Array],
    tangents: Sequence[Array | ad.Zero],
    **params: Any,
) -> tuple[Array, Array | ad.Zero]:
    (a, b, *leaves), (da, db, *_) = operands, tangents
    value = primitive.bind(*operands, **params)
    terms = []
    if not isinstance(da, ad.Zero):
        # The layouts hold the weights, not their tangents.
        fresh = {**params, "laid_out": False} if primitive is _product else params
        terms.append(primitive.bind(da, b, *leaves, **fresh))
    if not isinstance(db, ad.Zero):
        terms.append(primitive.bind(a, db, *leaves, **params))
    return value, sum(terms[1:], terms[0]) if terms else ad.Zero(jax.typeof(value))


_product = _define(
    "sparse_product",
    _evaluate_product,
    lambda x, index: (*x.shape[:-2], index.shape[0], x.shape[-1]),
)
_edge_dots = _define("edge_dots", _evaluate_edge_dots, lambda x, index: index.rows.shape)
ad.primitive_jvps[_product] = partial(_differentiate, _product)
ad.primitive_jvps[_edge_dots] = partial(_differentiate, _edge_dots)
ad.primitive_transposes[_product] = _transpose_product
ad.primitive_transposes[_edge_dots] = _transpose_edge_dots
