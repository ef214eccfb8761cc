"""A weighted sum of scaled matrices, which is multiplied term by term and never added up."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple, Self, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrank.base.arrays import float_dtype
from jaxrank.base.exporting import exportable
from jaxrank.products.entries import Found
from jaxrank.products.matrix import Bases, Matrix


@exportable
class Term(NamedTuple):
    """diag(left) · matrix · diag(right). None stands for ones.

    `degrees` are the term's own row sums and column sums, where they have been found.
    """

    left: Array | None
    matrix: Matrix
    right: Array | None
    degrees: tuple[Array, Array] | None = None

    @property
    def T(self) -> "Term":
        return Term(self.right, self.matrix.T, self.left, self.degrees and self.degrees[::-1])

    def weights(self) -> Array:
        """The weight of each entry, with the scales."""
        left, matrix, right, _ = self
        ones = jnp.ones(matrix.capacity, float_dtype())
        weights = ones if matrix.weights is None else matrix.weights
        for scales, nodes in [(left, matrix.rows), (right, matrix.cols)]:
            weights = weights if scales is None else weights * scales.take(nodes, mode="clip")
        return weights


@exportable
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sum:
    """Σ mix[r] · terms[r]. It has the members of a `Matrix` that the other layers read.

    Attributes:
        terms: Their matrices have one shape.
        mix: One number for each term.
        symmetric: It is known to equal its transpose.
        is_checked: Its numbers were known and sound when they were set, and it has its degrees.
        bases: As in `Matrix`.
    """

    terms: tuple[Term, ...]
    mix: Array
    symmetric: bool = field(default=False, metadata={"static": True})
    is_checked: bool = field(default=False, metadata={"static": True})
    bases: Bases = (None, None)

    @property
    def T(self) -> Self:
        return replace(self, terms=tuple(x.T for x in self.terms), bases=self.bases[::-1])

    @property
    def shape(self) -> tuple[int, int]:
        return self.terms[0].matrix.shape

    @property
    def counts(self) -> tuple[Array, Array]:
        return self.terms[0].matrix.counts

    @property
    def mesh(self) -> None:
        return None

    @property
    def capacity(self) -> int:
        return sum(term.matrix.capacity for term in self.terms)

    @property
    def has_levels(self) -> bool:
        return self.terms[0].matrix.has_levels

    @property
    def rows(self) -> Array:
        return jnp.concatenate([term.matrix.rows for term in self.terms])

    @property
    def cols(self) -> Array:
        return self.T.rows

    @property
    def weights(self) -> Array:
        return jnp.concatenate([self.mix[i] * x.weights() for i, x in enumerate(self.terms)])

    @property
    def degrees(self) -> tuple[Array, Array] | None:
        known = [term.degrees for term in self.terms if term.degrees]
        if len(known) < len(self.terms):
            return None
        rows, cols = (
            reduce(jnp.add, [self.mix[i].astype(x.dtype) * x for i, x in enumerate(side)])
            for side in zip(*known, strict=True)
        )
        return rows, cols

    def entries_in(self, rows: np.ndarray) -> Found:
        """As in `Matrix`."""
        parts = []
        for share, (left, matrix, right, _) in zip(np.asarray(self.mix), self.terms, strict=True):
            own_rows, cols, weights = matrix.entries_in(rows)
            for scales, nodes in [(left, own_rows), (right, cols)]:
                weights = weights if scales is None else weights * np.asarray(scales)[nodes]
            parts.append((own_rows, cols, share * weights))
        return Found(*map(np.concatenate, zip(*parts, strict=True)))

    def is_in_range(self) -> bool:
        """Its entries were indexed on the host, where any stray one is refused."""
        return True

    def is_sound(self) -> Array | bool:
        """Every weight and every scale is finite and non-negative."""
        if self.is_checked:
            return True
        scales = [x for term in self.terms for x in (term.left, term.right) if x is not None]
        checks = [((x >= 0) & (x < jnp.inf)).all() for x in (self.mix, *scales)]
        return reduce(jnp.logical_and, [*checks, *(term.matrix.is_sound() for term in self.terms)])


AnyMatrix = Matrix | Sum
Either = TypeVar("Either", bound=AnyMatrix)


def as_sum(matrix: AnyMatrix) -> Sum:
    if isinstance(matrix, Sum):
        return matrix
    term = Term(None, replace(matrix, bases=(None, None)), None, matrix.degrees)
    return Sum((term,), jnp.ones(1), matrix.symmetric, matrix.is_checked, matrix.bases)


def matrices_of(matrix: AnyMatrix) -> list[Matrix]:
    return [matrix] if isinstance(matrix, Matrix) else [term.matrix for term in matrix.terms]


def map_matrices(function: Callable[[Matrix], Matrix], matrix: Either) -> Either:
    """Change a matrix, or that of each term of a sum."""
    if isinstance(matrix, Matrix):
        return cast(Either, function(matrix))
    terms = tuple(term._replace(matrix=function(term.matrix)) for term in cast(Sum, matrix).terms)
    return replace(matrix, terms=terms)
