"""A tour on a small real network, which ships with the package."""

from collections.abc import Callable
from importlib import resources

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike
from numpy.typing import NDArray

import jaxrank as jr

ALPHA = 0.85
HIDDEN_ALPHA = 0.6
LEARNING_STEPS = 40


def southern_women() -> tuple[list[str], list[str], NDArray[np.float32]]:
    """The women, the events, and who attended which."""
    text = (resources.files("jaxrank.cli") / "data" / "southern_women.txt").read_text("utf-8")
    records = dict(line.split(": ") for line in text.splitlines() if not line.startswith("#"))
    events = [str(number) for number in range(1, 15)]
    attended = [np.isin(events, record.split()) for record in records.values()]
    return list(records), [f"Event {event}" for event in events], np.array(attended, np.float32)


def main() -> None:
    women, events, attended = southern_women()
    print(
        "Southern Women (Davis, Gardner and Gardner, 1941): "
        f"{len(women)} women, {len(events)} events, {attended.sum():.0f} attendances\n"
    )
    graph = jr.prepare(attended)
    row_prior, col_prior = (np.full(size, 1 / size, np.float32) for size in graph.shape)

    def rank(alpha: ArrayLike) -> jr.Solution:
        return jr.solve(graph, row_prior, col_prior, alpha, normalize="symmetric")

    solution = rank(ALPHA)
    rows, cols = np.asarray(solution.rows), np.asarray(solution.cols)
    print(f"Both rankings at alpha = {ALPHA}")
    for woman, event in zip(np.argsort(-rows)[:5], np.argsort(-cols)[:5], strict=True):
        print(f"  {women[woman]:<18}{rows[woman]:.4f}     {events[event]:<10}{cols[event]:.4f}")

    paper = jr.theory.iterate(graph, row_prior, col_prior, ALPHA, 1e-5, normalize="symmetric")
    print(f"\nError bound: {solution.error_bound:.1e}, relative")
    print(f"Steps: {solution.iterations}, where the paper's loop takes {paper.steps}")
    top = rows.argmax()
    slope = jax.jit(jax.grad(lambda alpha: rank(alpha).rows[top]))(ALPHA)
    print(f"Gradient of {women[top]}'s score in alpha: {slope:.4f}")
    _learn(rank)


def _learn(rank: Callable[[ArrayLike], jr.Solution]) -> None:
    """Recover an α from the scores that it gave."""
    target, optimizer = rank(HIDDEN_ALPHA).rows, optax.adam(0.2, b1=0.7)

    def loss(logit: Array) -> Array:
        return jnp.sum((rank(jax.nn.sigmoid(logit)).rows / target - 1) ** 2)

    @jax.jit
    def update(logit: Array, state: optax.OptState) -> tuple[Array, optax.OptState, Array]:
        value, gradient = jax.value_and_grad(loss)(logit)
        change, state = optimizer.update(gradient, state)
        return logit + change, state, value

    print(f"\nLearning alpha from the women's scores at alpha = {HIDDEN_ALPHA}")
    logit = jnp.float32(2)
    state = optimizer.init(logit)
    for step in range(LEARNING_STEPS + 1):
        alpha = jax.nn.sigmoid(logit)
        logit, state, value = update(logit, state)
        if step % 10 == 0:
            print(f"  step {step:>2}   alpha {alpha:.3f}   loss {value:.1e}")
