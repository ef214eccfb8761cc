"""The solution of x = M x + b, and its derivatives of every order, which are such solutions too."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxrank.base.tracing import PyTree, standard_promotion
from jaxrank.linear.contraction import certify
from jaxrank.linear.low_rank import low_rank_of
from jaxrank.linear.operator import Operator
from jaxrank.loops.certificate import Certificate
from jaxrank.loops.driver import iterate
from jaxrank.loops.equations import Equations
from jaxrank.loops.goal import Goal
from jaxrank.loops.methods import BiCGSTAB, ConjugateGradients, Method, Power
from jaxrank.loops.spectrum import Bounds
from jaxrank.loops.state import Outcome, Status
from jaxrank.products.tiles import in_suitable_tiles, in_whole_vectors, mapped_as_columns


class System(NamedTuple):
    """x = operator(x) + shares · priors, with one prior and one share for each block.

    A prior has shape (nodes, batch), or (nodes, 1) to serve the whole batch, or (1, 1) if it is
    zero. A share is one number, or has shape (nodes, 1).
    """

    operator: Operator
    priors: Sequence[Array]
    shares: Sequence[Array]


class Answer(NamedTuple):
    """An outcome, the order of the norm that its bounds are in, and any bounds on the gains."""

    outcome: Outcome
    norm: Array
    bounds: Bounds | None


class _Task(NamedTuple):
    """Everything about a solve that has no derivative."""

    certificate: Certificate
    goal: Goal
    init: Sequence[Array] | None
    status: Array  # It is UNFINISHED for each column that is to be solved.


def solve_system(
    system: System, goal: Goal, init: Sequence[Array] | None, valid: Array, known: Bounds | None
) -> Answer:
    """Certify, solve and differentiate. It raises nothing: a column that fails is NaN.

    Only the columns that are `valid` are solved. `known` is as in `certify`.
    """
    certificate, status, bounds = certify(lax.stop_gradient(system.operator), known)
    width, dtype = (
        jnp.broadcast_shapes(*(x.shape[1:] for x in system.priors)),
        system.priors[0].dtype,
    )
    for limit in (goal.tol, goal.max_iter, goal.floor):
        valid &= limit is None or jnp.asarray(limit) >= 0
    status = jnp.where(valid, status, jnp.full(width, Status.BAD_INPUT, jnp.int32))
    if goal.floor is not None:
        goal = replace(goal, floor=jnp.full(width, goal.floor, dtype))
    outcome = _fixed_point(system, lax.stop_gradient(_Task(certificate, goal, init, status)))
    return Answer(outcome, jnp.asarray(certificate.norm.order, dtype), bounds)


def _iterate_in_tiles(system: System, task: _Task) -> Outcome:
    """Choose the method, and run the driver on a few columns at a time."""
    (operator, priors, shares), certificate, goal = system, task.certificate, task.goal
    if operator.lengths[0] > operator.lengths[-1]:
        # Eliminating the larger side leaves shorter vectors to work on.
        certificate = replace(certificate, gains=certificate.gains[::-1])
        task = task._replace(certificate=certificate, init=task.init and task.init[::-1])
        outcome = _iterate_in_tiles(System(operator.swapped, priors[::-1], shares[::-1]), task)
        return outcome._replace(blocks=outcome.blocks[::-1])

    method: type[Method] = ConjugateGradients if operator.is_self_adjoint else BiCGSTAB
    method = Power if goal.method == "power" else method
    # The paper's plain iteration updates both blocks from the step before.
    eliminate = not method.is_plain or len(priors) == 1

    low_rank = None if method.is_plain or task.init else low_rank_of(operator)

    # Each tile is solved from start to finish, so that nothing else is as large as the batch.
    def solve_tile(
        priors: Sequence[Array], init: Sequence[Array] | None, floor: Array | None, status: Array
    ) -> Outcome:
        equations = Equations(operator, priors, certificate, eliminate, low_rank)
        return iterate(equations, shares, method, replace(goal, floor=floor), init, status)

    columns = priors, task.init, goal.floor, task.status
    return in_suitable_tiles(in_whole_vectors(solve_tile), max(operator.lengths), *columns)


@jax.jit
def _iterate(system: System, task: _Task) -> Outcome:
    """`_iterate_in_tiles`, for which a `vmap` over the priors only makes the batch wider."""
    shared = system.operator, system.shares, task.certificate, replace(task.goal, floor=None)

    @standard_promotion
    def solve(shared: PyTree, columns: PyTree) -> Outcome:
        (operator, shares, certificate, goal), (priors, init, floor, status) = shared, columns
        # The status gives the batch its width, even if only the priors are mapped.
        width = jnp.broadcast_shapes(*(x.shape[-1:] for x in jax.tree.leaves(columns)))
        status = jnp.broadcast_to(status, width)
        task = _Task(certificate, replace(goal, floor=floor), init, status)
        return _iterate_in_tiles(System(operator, priors, shares), task)

    columns = system.priors, task.init, task.goal.floor, task.status
    return mapped_as_columns(solve)(shared, columns)


@jax.custom_jvp
def _fixed_point(system: System, task: _Task) -> Outcome:
    return _iterate(system, task)


@standard_promotion
def _fixed_point_jvp(primals: tuple[System, _Task], tangents: PyTree) -> tuple[Outcome, Outcome]:
    """From x = M x + b follows (I − M) dx = dM x + db."""
    system, task = primals
    outcome = _fixed_point(system, task)

    def right_side(system: System) -> Array:
        parts = zip(
            system.operator.apply(outcome.blocks), system.shares, system.priors, strict=True
        )
        return jnp.concatenate([image + share * prior for image, share, prior in parts])

    def split(x: Array) -> list[Array]:
        return jnp.split(x, system.operator.lengths[:-1])

    # A derivative starts afresh, is never left unfinished, and fails wherever its solve did.
    kept = outcome.is_kept(task.goal.keep_unfinished)
    status = jnp.where(kept, jnp.int32(Status.UNFINISHED), outcome.status)
    goal = replace(task.goal, depth=None, keep_unfinished=False, widen=True, margin=1)

    def solver(operator: Operator, certificate: Certificate) -> Callable[[object, Array], Array]:
        @standard_promotion
        def solve(_: object, b: Array) -> Array:
            floor = goal.floor
            if floor is not None:
                # A far node's slope has as far to come as its score had, so it is solved as deep.
                total = lax.stop_gradient(sum(abs(x).sum(axis=0) for x in outcome.blocks))
                floor = floor / jnp.where(total > 0, total, 1) * abs(b).max(axis=0)
            ones = [jnp.ones((), b.dtype)] * len(system.priors)
            slope_task = _Task(certificate, replace(goal, floor=floor), None, status)
            found = _iterate(System(operator, split(b), ones), slope_task)
            return jnp.concatenate(found.blocks)

        return solve

    slope = lax.custom_linear_solve(
        lambda x: x - jnp.concatenate(system.operator.apply(split(x))),
        _tangent(right_side, system, tangents[0]),
        solve=solver(system.operator, task.certificate),
        transpose_solve=solver(system.operator.T, task.certificate.T),
    )
    zeros = jax.custom_derivatives.zero_from_primal(outcome, symbolic_zeros=True)
    return outcome, zeros._replace(blocks=split(slope))


_fixed_point.defjvp(_fixed_point_jvp, symbolic_zeros=True)


def _tangent(function: Callable[[System], Array], system: System, tangents: PyTree) -> Array:
    """`jax.jvp`, with no work spent on the inputs that are not being varied."""
    leaves, tree = jax.tree.flatten(system)
    slopes = jax.tree.leaves(tangents)
    varied = {i: slope for i, slope in enumerate(slopes) if not isinstance(slope, SymbolicZero)}

    def of_varied(values: dict[int, Array]) -> Array:
        return function(
            jax.tree.unflatten(tree, [values.get(i, leaf) for i, leaf in enumerate(leaves)])
        )

    return jax.jvp(of_varied, ({i: leaves[i] for i in varied},), (varied,))[1]
