"""A system's solution, and its derivatives of every order, which solve the same kind of system."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxrank.loops import methods
from jaxrank.loops.certificate import Certificate
from jaxrank.loops.driver import Outcome, Status, iterate
from jaxrank.loops.equations import Equations
from jaxrank.loops.goal import Goal
from jaxrank.products.tiles import in_tiles, in_whole_vectors, tile_width
from jaxrank.system import System, filled
from jaxrank.tracing import standard_promotion

Method = Literal["auto", "power"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Task:
    """Everything about a solve that has no derivative."""

    certificate: Certificate
    goal: Goal
    init: Sequence[Array] | None
    status: Array  # of each column: UNFINISHED, or why it is not to be solved
    method: Method = field(metadata={"static": True})
    keep_unfinished: bool = field(metadata={"static": True})


@jax.custom_jvp
def fixed_point(
    system: System, priors: Sequence[Array], shares: Sequence[Array], task: Task
) -> Outcome:
    """Solve x = maps(x) + shares · priors. Failed columns are NaN.

    A prior with one column serves the whole batch. Priors and scores lack the matrix's last node.
    """
    return _run(system, priors, shares, task)


@jax.jit
@standard_promotion
def _run(system: System, priors: Sequence[Array], shares: Sequence[Array], task: Task) -> Outcome:
    if system.coupled and len(priors[0]) > len(priors[1]):
        # Eliminating the larger side leaves shorter vectors to work on.
        certificate = replace(task.certificate, gains=task.certificate.gains[::-1])
        task = replace(task, certificate=certificate, init=task.init and task.init[::-1])
        outcome = _run(system.swapped, priors[::-1], shares[::-1], task)
        return outcome._replace(blocks=outcome.blocks[::-1])

    maps, eliminate = system.maps(), task.method == "auto" or not system.coupled
    if task.method == "power":
        method = methods.power()
    elif system.self_adjoint:
        method = methods.conjugate_gradients(system.metric())
    else:
        method = methods.bicgstab(system.matrix.shape[0], priors[0].dtype)

    # Each tile is solved from start to finish, so that nothing else is as large as the batch.
    def run_tile(
        priors: Sequence[Array], init: Sequence[Array] | None, floor: Array | None, status: Array
    ) -> Outcome:
        equations = Equations(maps, filled(priors, len(status)), task.certificate, eliminate)
        goal, start = replace(task.goal, floor=floor), init and filled(init, len(status))
        outcome = iterate(equations, shares, method, goal, start, status)
        kept = _kept(outcome, task)
        return outcome._replace(blocks=[jnp.where(kept, x[:-1], jnp.nan) for x in outcome.blocks])

    width = tile_width(max(system.matrix.shape))
    columns = priors, task.init, task.goal.floor, task.status
    return in_tiles(in_whole_vectors(run_tile), width, *columns)


def _kept(outcome: Outcome, task: Task) -> Array:
    converged = outcome.status == Status.CONVERGED
    if not task.keep_unfinished:
        return converged
    imprecise = (outcome.status == Status.IMPRECISE) & jnp.isfinite(outcome.error_bound)
    return converged | (outcome.status == Status.UNFINISHED) | imprecise


@standard_promotion
def _fixed_point_jvp(primals: Any, tangents: Any) -> tuple[Outcome, Outcome]:
    """From x = M x + b follows (I − M) dx = dM x + db."""
    system, priors, shares, task = primals
    outcome = fixed_point(system, priors, shares, task)
    ones = [jnp.ones_like(share) for share in shares]

    def right_side(system: System, priors: Sequence[Array], shares: Sequence[Array]) -> Array:
        parts = zip(_apply(system, outcome.blocks), shares, priors, strict=True)
        return jnp.concatenate([image + share * prior for image, share, prior in parts])

    def split(x: Array) -> list[Array]:
        return jnp.split(x, [len(priors[0])]) if system.coupled else [x]

    # A derivative starts afresh, is never left unfinished, and fails wherever its solve did.
    status = jnp.where(_kept(outcome, task), jnp.int32(Status.UNFINISHED), outcome.status)
    goal = replace(task.goal, depth=None, widen=True, margin=1)
    forward = replace(task, goal=goal, init=None, status=status, keep_unfinished=False)
    backward = replace(forward, certificate=task.certificate.T)

    def solver(system: System, task: Task) -> Callable[[Any, Array], Array]:
        @standard_promotion
        def solve(_: Any, b: Array) -> Array:
            floor = task.goal.floor
            if floor is not None:
                # A far node's slope has as far to come as its score had, so it is solved as deep.
                total = lax.stop_gradient(sum(abs(x).sum(axis=0) for x in outcome.blocks))
                floor = floor / jnp.where(total > 0, total, 1) * abs(b).max(axis=0)
            deep = replace(task, goal=replace(task.goal, floor=floor))
            return jnp.concatenate(_run(system, split(b), ones, deep).blocks)

        return solve

    slope = lax.custom_linear_solve(
        lambda x: x - jnp.concatenate(_apply(system, split(x))),
        _tangent(right_side, primals[:3], tangents[:3]),
        solve=solver(system, forward),
        transpose_solve=solver(system.T, backward),
    )
    zeros = jax.custom_derivatives.zero_from_primal(outcome, symbolic_zeros=True)
    return outcome, zeros._replace(blocks=split(slope))


fixed_point.defjvp(_fixed_point_jvp, symbolic_zeros=True)


def _apply(system: System, blocks: Sequence[Array]) -> list[Array]:
    inputs = filled(blocks[::-1], blocks[0].shape[1])
    return [f(x)[:-1] for f, x in zip(system.maps(), inputs, strict=True)]


def _tangent(function: Callable[..., Array], primals: Any, tangents: Any) -> Array:
    """`jax.jvp`, with no work spent on the inputs that are not being varied."""
    leaves, tree = jax.tree.flatten(primals)
    slopes = jax.tree.leaves(tangents)
    varied = {i: slope for i, slope in enumerate(slopes) if not isinstance(slope, SymbolicZero)}

    def of_varied(values: dict[int, Array]) -> Array:
        merged = [values.get(i, leaf) for i, leaf in enumerate(leaves)]
        return function(*jax.tree.unflatten(tree, merged))

    return jax.jvp(of_varied, ({i: leaves[i] for i in varied},), (varied,))[1]
