"""What Theorem 1 of NPF's supplement really gives: its step bound, and its range of α."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.sparse import csr_array

import jaxrank as jr
from experiments import reference
from experiments.command import experiment_parser, in_folder, new_figure
from experiments.datasets import yeast_neighbours

CASES = 2000


def random_system(rng: np.random.Generator) -> tuple[Any, Any, Any]:
    """A symmetric H whose rows sum to 1, as the printed proof needs, and two priors."""
    size = int(rng.integers(2, 31))
    shuffles = [np.eye(size)[rng.permutation(size)] for _ in range(rng.integers(1, 6))]
    H = np.average(shuffles, axis=0, weights=rng.random(len(shuffles)))
    row_prior, col_prior = rng.dirichlet(np.ones(size), 2)
    return (H + H.T) / 2, row_prior, col_prior


def steps_and_bounds(system: Sequence[Any], alpha: float, delta: float) -> dict[str, float]:
    """The printed bound gets the true first change, which mends its sign and leaves its form."""
    H, rows, cols = jr.prepare(system[0]), system[1], system[2]
    path = jr.theory.iterate(H, rows, cols, alpha, delta, max_iter=4000)
    first = np.asarray(path.changes)[0]
    return {
        "measured": int(path.steps),
        "printed": max(np.log(delta / first) / np.log(alpha), 0),
        "corrected": jr.theory.iteration_bound(H, rows, cols, alpha, delta),
    }


def random_cases(count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        steps_and_bounds(random_system(rng), rng.uniform(0.05, 0.99), 10 ** rng.uniform(-10, -2))
        for _ in range(count)
    )


def plot_bounds(cases: pd.DataFrame) -> Figure:
    figure, system = new_figure(3, 3.8), random_system(np.random.default_rng(1))
    by_alpha, by_delta, excess = figure.axes
    alphas, deltas = np.linspace(0.05, 0.7, 27), np.logspace(-8, -1, 29)
    for axes, xs, grid in [
        (by_alpha, alphas, np.broadcast(alphas, 1e-4)),
        (by_delta, deltas, np.broadcast(0.5, deltas)),
    ]:
        table = pd.DataFrame(steps_and_bounds(system, *setting) for setting in grid)
        axes.plot(xs, table.printed, "C3", label="printed bound")
        axes.plot(xs, table.corrected, "C0", label="corrected bound")
        axes.plot(xs, table.measured, "k.", label="measured")
    by_alpha.set(xlabel="α", ylabel="steps", title="One system, ∂ = 1e-4")
    by_delta.set(xlabel="∂", ylabel="steps", title="The same, α = 0.5", xscale="log")
    by_alpha.legend()
    for bound, colour in [("printed", "C3"), ("corrected", "C0")]:
        gaps = (cases.measured - cases[bound]).clip(lower=-6)
        excess.ecdf(gaps, complementary=True, color=colour)
    excess.axvline(0, color="0.6", linewidth=1, zorder=0)
    excess.set(xlabel="steps over the bound", ylabel="share with at least so many", xlim=(-5, 2.5))
    excess.set_title(f"{len(cases):,} random systems")
    return figure


def plot_yeast() -> tuple[Figure, dict[str, float]]:
    figure, W = new_figure(2), yeast_neighbours()
    priors = np.random.default_rng(0).dirichlet(np.ones(W.shape[0]), 2)
    return figure, {**_near_limit(figure.axes[0], W, priors), **_race(figure.axes[1], W, priors)}


def _near_limit(axes: Axes, W: csr_array, priors: Any) -> dict[str, float]:
    """With rows divided by their sums, and H and Hᵀ as the supplement prints them."""
    H = jr.prepare(reference.normalized(W, "mean"))
    limit = float(jr.theory.max_alpha(H))
    for alpha in (0.15, 0.165, 0.172, 0.175, 0.19):
        path = jr.theory.iterate(
            H, priors[0], priors[1], alpha, 0, max_iter=150, allow_unconverged=True
        )
        axes.semilogy(
            np.arange(2, 151, 2),
            np.asarray(path.changes)[1::2],
            "-" if alpha < limit else "--",
            label=f"α = {alpha}",
        )
    axes.set(
        title=f"Yeast, as printed: the limit is {limit:.4f}",
        xlabel="step",
        ylabel="change Δ, at even steps",
    )
    axes.legend(fontsize="small")
    return {"largest alpha": limit}


def _race(axes: Axes, W: csr_array, priors: Any) -> dict[str, float]:
    """The true error after each number of steps. In both methods a step is two products."""
    graph, needed = jr.prepare(W), {}
    exact = np.concatenate(reference.coupled(W, priors[0], priors[1], 0.85, "mean"))
    for method, name, most in [
        ("power", "the paper's loop", 100),
        ("auto", "the default method", 18),
    ]:
        options: Any = {"normalize": "mean", "method": method, "tol": 0, "allow_unconverged": True}
        errors = []
        for steps in range(1, most + 1):
            found = jr.solve(graph, priors[0], priors[1], max_iter=steps, **options)
            errors.append(reference.relative_error(np.r_[found.rows, found.cols], exact, np.inf))
        axes.semilogy(np.arange(1, most + 1), errors, ".-", label=name)
        needed[f"steps to 1e-5 by {name}"] = 1 + float(np.argmax(np.array(errors) <= 1e-5))
    axes.set(title='Yeast, normalize="mean", α = 0.85', xlabel="step", ylabel="relative error")
    axes.legend()
    return needed


def main(argv: Sequence[str] | None = None) -> None:
    options = experiment_parser(__doc__).parse_args(argv)
    with jax.enable_x64():
        cases = random_cases(100 if options.quick else CASES)
        plot_bounds(cases).savefig(in_folder(options.output, "theorem_bounds.png"))
        figure, figures = plot_yeast()
    figure.savefig(in_folder(options.output, "theorem_yeast.png"))
    bounds = {
        "printed": cases.printed,
        "rounded-up printed": np.ceil(cases.printed),
        "corrected": cases.corrected,
    }
    for name, bound in bounds.items():
        exceeded = (cases.measured > bound).sum()
        print(f"The {name} bound is exceeded in {exceeded:,} of {len(cases):,} cases")
    for name, value in figures.items():
        print(f"Yeast, {name}: {value:.4g}")


if __name__ == "__main__":
    main()
