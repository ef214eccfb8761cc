"""A tour on a small real network, which ships with the package."""

from importlib import resources

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from numpy.typing import NDArray

import jaxrank as jr

ALPHA = 0.85
LEARNING_STEPS = 40


def southern_women() -> tuple[list[str], list[str], NDArray[np.float32]]:
    """The women, the events, and who attended which."""
    text = (resources.files("jaxrank") / "data" / "southern_women.txt").read_text("utf-8")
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
    _rank(women, events, attended)
    _learn(attended)


def _rank(women: list[str], events: list[str], attended: NDArray[np.float32]) -> None:
    graph = jr.prepare(attended)
    priors = [np.full(size, 1 / size, np.float32) for size in graph.shape]

    def rank(alpha: float) -> jr.Solution:
        return jr.solve(graph, priors[0], priors[1], alpha, normalize="symmetric")

    solution = rank(ALPHA)
    rows, cols = np.asarray(solution.rows), np.asarray(solution.cols)
    print(f"Both rankings at alpha = {ALPHA}")
    for woman, event in zip(np.argsort(-rows)[:5], np.argsort(-cols)[:5], strict=True):
        print(f"  {women[woman]:<18}{rows[woman]:.4f}     {events[event]:<10}{cols[event]:.4f}")

    paper = jr.theory.iterate(graph, priors[0], priors[1], ALPHA, 1e-5, normalize="symmetric")
    print(f"\nError bound: {solution.error_bound:.1e}, relative")
    print(f"Steps: {solution.iterations}, where the paper's loop takes {paper.steps}")
    top = rows.argmax()
    slope = jax.grad(lambda alpha: rank(alpha).rows[top])(ALPHA)
    print(f"Gradient of {women[top]}'s score in alpha: {slope:.4f}")


def _learn(attended: NDArray[np.float32]) -> None:
    """Hide one event of each woman, and fit α so that a walk from her finds it."""
    hidden = (attended * np.random.default_rng(0).random(attended.shape)).argmax(axis=1)
    everyone = np.arange(len(attended))
    seen = attended.copy()
    seen[everyone, hidden] = 0
    graph = jr.prepare(seen)

    def loss(logit: Array) -> Array:
        seeds = jnp.eye(len(seen))
        scores = jr.solve(graph, seeds, None, jax.nn.sigmoid(logit), normalize="walk").cols
        unseen = scores.T * (1 - seen)
        return -jnp.log(unseen[everyone, hidden] / unseen.sum(axis=1) + 1e-9).mean()

    optimizer = optax.adam(0.2)

    @jax.jit
    def update(logit: Array, state: optax.OptState) -> tuple[Array, optax.OptState, Array]:
        value, gradient = jax.value_and_grad(loss)(logit)
        change, state = optimizer.update(gradient, state)
        return logit + change, state, value

    print("\nLearning alpha, to predict one hidden event for each woman")
    logit = jnp.float32(-1)
    state = optimizer.init(logit)
    for step in range(LEARNING_STEPS + 1):
        alpha = jax.nn.sigmoid(logit)
        logit, state, value = update(logit, state)
        if step % 10 == 0:
            print(f"  step {step:>2}   alpha {alpha:.3f}   loss {value:.4f}")
