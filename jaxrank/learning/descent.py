"""Two ways down a loss. Each reports every point that it evaluates."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.flatten_util import ravel_pytree
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize

from jaxrank.base.tracing import PyTree

Loss = Callable[[PyTree, PyTree], Array]
# It takes the parameters, their loss, and whether its slope is finite.
Record = Callable[[PyTree, float, bool], None]

LEARNING_RATE = 0.05
FIRST_STEP = 0.5
# A longer leap can land where a sigmoid is flat, and no gradient leads back.
REACH = 3


def default_adam(steps: int) -> optax.GradientTransformation:
    # Scores are often tiny, and so are their losses. The usual eps would swamp the gradient.
    return optax.adam(optax.cosine_decay_schedule(LEARNING_RATE, steps), b2=0.99, eps=1e-18)


def by_optax(
    loss: Loss,
    params: PyTree,
    optimizer: optax.GradientTransformation,
    batches: Iterator[PyTree],
    steps: int,
    record: Record,
) -> PyTree:
    """The parameters after the last update."""
    optimizer = optax.with_extra_args_support(optimizer)

    @jax.jit
    def update(
        params: PyTree, state: optax.OptState, batch: PyTree
    ) -> tuple[PyTree, optax.OptState, Array, Array]:
        value, slopes = jax.value_and_grad(loss)(params, batch)
        # Line searches and schedules that watch the loss need these.
        extras = {"value": value, "grad": slopes, "value_fn": lambda params: loss(params, batch)}
        changes, state = optimizer.update(slopes, state, params, **extras)
        finite = jnp.stack([jnp.isfinite(slope).all() for slope in jax.tree.leaves(slopes)]).all()
        return optax.apply_updates(params, changes), state, value, finite

    state = optimizer.init(params)
    for batch in islice(batches, steps):
        updated, state, value, finite = update(params, state, batch)
        record(params, float(value.block_until_ready()), bool(finite))
        params = updated
    return params


def by_quasi_newton(loss: Loss, params: PyTree, steps: int, record: Record) -> None:
    """SciPy's L-BFGS-B, within a box that moves on whenever the search ends at its wall.

    `optax.lbfgs` compiles the loss again inside its line search, needs more evaluations, and does
    not move at all on a loss as small as the mean squared error of PageRank scores.
    """
    flat, unravel = ravel_pytree(params)
    differentiate = jax.jit(jax.value_and_grad(lambda x: loss(unravel(x), None)))
    budget, noise = iter(range(steps)), 8 * float(jnp.finfo(flat.dtype).eps)
    latest: dict[bytes, tuple[float, NDArray[np.float64]]] = {}

    def evaluate(x: np.ndarray) -> tuple[float, NDArray[np.float64]]:
        point: Any = x.astype(flat.dtype)
        if (key := point.tobytes()) not in latest:
            if next(budget, None) is None:
                raise _Spent
            value, slope = jax.device_get(jax.block_until_ready(differentiate(point)))
            record(unravel(point), float(value), bool(np.isfinite(slope).all()))
            latest.clear()
            latest[key] = float(value), slope.astype(np.float64)
        return latest[key]

    def search(centre: np.ndarray, reach: float) -> np.ndarray:
        # Its first step is the gradient itself, so the loss's scale must not matter.
        base, slope = evaluate(centre)
        scale = np.abs(slope).max() / FIRST_STEP or 1

        def scaled(x: np.ndarray) -> tuple[float, NDArray[np.float64]]:
            value, slope = evaluate(x)
            return (value - base) / scale, slope / scale

        values = [base]

        def stop_at_rounding(x: np.ndarray) -> None:
            values.append(evaluate(x)[0])
            if len(values) > 2 and values[-3] - values[-1] <= noise * abs(values[-1]):
                raise StopIteration

        box, options = Bounds(centre - reach, centre + reach), {"ftol": 0, "gtol": 0}
        return minimize(
            scaled, centre, jac=True, bounds=box, callback=stop_at_rounding, options=options
        ).x

    centre, reach = np.asarray(flat, np.float64), REACH
    with suppress(_Spent):
        while np.abs((found := search(centre, reach)) - centre).max() > 0.99 * reach:
            centre, reach = found, max(REACH, np.abs(found).max() / 2)


class _Spent(Exception):
    pass
