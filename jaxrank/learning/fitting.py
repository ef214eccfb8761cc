"""`fit`: minimise any loss over any pytree."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass
from itertools import repeat

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from optax import GradientTransformation

from jaxrank.base.checks import as_count
from jaxrank.base.progress import Progress
from jaxrank.base.tracing import PyTree
from jaxrank.learning.descent import Loss, by_optax, by_quasi_newton, default_adam

STEPS = 200


@dataclass(frozen=True, eq=False)
class Fit:
    """What `fit` found.

    Attributes:
        params: The best by the validation loss. With none, the best by the loss, or the last if
            there were batches.
        step: The step that began at `params`, counted from 0.
        losses: The loss at the start of each step.
        validation_losses: The same for the validation loss, with NaN at the steps that skipped it.
    """

    params: PyTree
    step: int
    losses: NDArray[np.float64]
    validation_losses: NDArray[np.float64]


class FitError(FloatingPointError):
    """A loss or gradient was not finite at `step`. `params` are the last at which all were."""

    def __init__(
        self, message: str, step: int = 0, params: PyTree = None, losses: Sequence[float] = ()
    ) -> None:
        super().__init__(message)
        self.step, self.params, self.losses = step, params, np.array(losses)


def fit(
    loss: Callable[..., Array],
    params: PyTree,
    batches: Iterable[PyTree] | None = None,
    steps: int | None = None,
    optimizer: GradientTransformation | None = None,
    *,
    validation: Callable[[PyTree], Array] | None = None,
    validate_every: int = 1,
    patience: int | None = None,
    callback: Callable[[int, PyTree, float], object] | None = None,
) -> Fit:
    """Minimise `loss(params, batch)`, with one compiled step. A terminal shows progress.

    Args:
        loss: Traceable. With no batches it gets None, or may take `params` alone.
        params: Any pytree. Its floats and arrays of floats are learned, and the rest is kept.
        batches: One for each step: data, random keys or both. A collection is used again from its
            start when it runs out. An iterator ends the fit.
        steps: The most evaluations of the loss and its gradient. By default 200, or one for each
            batch of a larger collection.
        optimizer: Any optax optimiser. By default Adam with batches, at a rate that falls from
            0.05 to 0. With none it is L-BFGS, which stops when it finds no lower loss. Both
            suit parameters of size near 1.
        validation: A traceable `validation(params)`, by which the best parameters are chosen.
        validate_every: Steps from one validation to the next.
        patience: Stop when the best parameters are this many steps old.
        callback: Called with the step, its parameters and their loss.

    Returns:
        A `Fit`, with the best `params` and the losses along the way.

    Raises:
        FitError: If a loss or gradient is not finite. It holds the last good `params`.

    Example:
        >>> found = jr.fit(lambda x: (x - 3) ** 2, 0.0)
        >>> print(f"{found.params:.3f}")
        3.000
    """
    if (
        hasattr(batches, "init")
        or getattr(batches, "shape", None) == ()
        or not isinstance(batches, Iterable | None)
    ):
        raise ValueError(
            f"batches must have an item for each step, like jax.random.split(key, steps), but is "
            f"{batches!r:.40}; pass steps= and optimizer= by name"
        )
    if steps is None:
        steps = max(STEPS, len(batches)) if isinstance(batches, Sized) else STEPS
    steps, validate_every = as_count("steps", steps), as_count("validate_every", validate_every)
    if patience is not None and validation is None and batches is not None:
        raise ValueError("with batches, patience needs a validation loss")
    waiting = math.inf if patience is None else as_count("patience", patience)
    learned, whole = _split(params)
    objective = _with_batch(loss, batches)
    judge = validation and jax.jit(lambda learned: validation(whole(learned)))
    losses: list[float] = []
    validation_losses: list[float] = []
    good, best, best_step, best_score = learned, learned, 0, math.inf

    def judged(learned: PyTree, value: float, due: bool) -> float:
        """The validation loss if it is due. The best parameters so far are kept."""
        nonlocal best, best_step, best_score
        step, score = len(losses), float(judge(learned)) if judge and due else math.nan
        if judge and due and not math.isfinite(score):
            raise failure(f"the validation loss is {score}")
        # Losses on different batches cannot be compared, so there the later step is the better.
        merit = score if judge else value if batches is None else -step
        if merit < best_score:
            best, best_step, best_score = learned, step, merit
        return score

    def failure(cause: str) -> FitError:
        message = (
            f"{cause} at step {len(losses)}; the last good parameters are in this error's .params. "
            "A solve that fails under jit is NaN: call the loss by itself to see why"
        )
        return FitError(message, len(losses), whole(good), losses)

    def record(learned: PyTree, value: float, finite_gradient: bool) -> None:
        nonlocal good
        if not math.isfinite(value):
            raise failure(f"the loss is {value}")
        if not finite_gradient:
            raise failure("the gradient is not finite")
        step = len(losses)
        validation_losses.append(judged(learned, value, step % validate_every == 0))
        losses.append(value)
        good = learned
        progress.set_postfix_str(f"loss {value:.5g}", refresh=False)
        progress.update()
        if callback is not None:
            callback(step, whole(learned), value)
        if step - best_step >= waiting and (not judge or step % validate_every == 0):
            raise _Impatient

    def on_leaves(learned: PyTree, batch: PyTree) -> Array:
        return objective(whole(learned), batch)

    with Progress(steps, "steps") as progress, suppress(_Impatient):
        if optimizer is None and batches is None:
            by_quasi_newton(on_leaves, learned, steps, record)
            last = good
        else:
            optimizer = default_adam(steps) if optimizer is None else optimizer
            last = by_optax(on_leaves, learned, optimizer, _cycle(batches), steps, record)
        if not losses:
            raise ValueError("batches is empty")
        if judge or batches is not None:
            if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(last)):
                raise failure("the parameters are not finite")
            judged(last, math.nan, due=True)
    return Fit(whole(best), best_step, np.array(losses), np.array(validation_losses))


class _Impatient(Exception):
    """The best parameters are `patience` steps old, so the fit ends."""


def _split(params: PyTree) -> tuple[PyTree, Callable[[PyTree], PyTree]]:
    """`params` with None for what cannot be learned, and a function that puts that back."""

    def is_float(x: object) -> bool:
        if isinstance(x, jax.Array | np.ndarray | np.generic):
            return jnp.issubdtype(x.dtype, jnp.floating)
        return isinstance(x, float)

    leaves, tree = jax.tree.flatten(params)
    if not any(map(is_float, leaves)):
        raise ValueError(f"params has no floats to learn: {params!r:.80}")

    def whole(learned: PyTree) -> PyTree:
        new = iter(jax.tree.leaves(learned))
        return jax.tree.unflatten(tree, [next(new) if is_float(x) else x for x in leaves])

    # A Python float is weakly typed, and would make the second step compile again.
    learned = [jnp.asarray(x, jnp.result_type(x)) if is_float(x) else None for x in leaves]
    return jax.tree.unflatten(tree, learned), whole


def _with_batch(loss: Callable[..., Array], batches: Iterable[PyTree] | None) -> Loss:
    if batches is None:
        with suppress(TypeError):
            inspect.signature(loss).bind("params")
            return lambda params, _: loss(params)
    return loss


def _cycle(batches: Iterable[PyTree] | None) -> Iterator[PyTree]:
    """Repeat the batches. Unlike `itertools.cycle`, this lets a loader shuffle for each pass."""
    more = True
    while more:
        more = False
        for batch in repeat(None) if batches is None else batches:
            more = True
            yield batch
