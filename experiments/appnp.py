"""APPNP (Gasteiger, Bojchevski and Günnemann, 2019), with α fixed and with α learned."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice, product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jax import Array, lax
from matplotlib.figure import Figure
from scipy.stats import sem, t

import jaxrank as jr
from experiments.command import experiment_parser, in_folder, new_figure
from experiments.datasets import Citations, citations

PUBLISHED = {"cora_ml": 85.09, "citeseer": 75.73}
ALPHA, HIDDEN, DECAY, RATE = 0.9, 64, 0.0025, 0.01
TOL = 1e-3  # far below the noise of dropout
KNOWN, PER_CLASS, STOPPING = 1500, 20, 500
PATIENCE, MOST_EPOCHS = 100, 10_000
# The authors' seeds, which give the very splits behind the published figures.
KNOWN_SEED = 4143496719
SPLIT_SEEDS = [
    *(2144199730, 794209841, 2985733717, 2282690970, 1901557222, 2009332812, 2266730407),
    *(635625077, 3538425002, 960893189, 497096336, 3940842554, 3594628340, 948012117),
    *(3305901371, 3644534211, 2297033685, 4092258879, 2590091101, 1694925034),
]
OPTIMIZER = optax.adam(RATE)
VARIANTS = "fixed", "learned", "pytorch"


class Model(NamedTuple):
    first: Array
    second: Array
    layer: jr.Layer
    confidence: Array  # the logarithm of a factor on the logits, for learning α alone


class Task(NamedTuple):
    links: jr.Graph
    words: jr.Graph
    classes: Array
    train: Array
    stop: Array
    test: Array


class Epoch(NamedTuple):
    loss: float  # of the stopping set
    accuracy: float  # of the stopping set
    tested: float  # the accuracy of the test set
    alpha: float


def split(classes: Any, number: int) -> list[Any]:
    """The papers for training, stopping and testing. The last are the same in every split."""
    known = np.random.RandomState(KNOWN_SEED).choice(len(classes), KNOWN, replace=False)
    draw = partial(np.random.RandomState(SPLIT_SEEDS[number]).choice, replace=False)
    train = np.concatenate(
        [draw(known[classes[known] == c], PER_CLASS) for c in np.unique(classes)]
    )
    stop = draw(known[~np.isin(known, train)], STOPPING)
    return [train, stop, np.setdiff1d(np.arange(len(classes)), known)]


def predict(model: Model, task: Task, key: Array | None = None) -> Array:
    """Each paper's logits, from its own words. With a key, under dropout."""

    def dropped(x: Array, use: int) -> Array:
        if key is None:
            return x
        # At a rate of one half, one random bit decides each entry.
        bits = jax.random.bits(jax.random.fold_in(key, use), (x.size // 32 + 1,), jnp.uint32)
        kept = (bits >> jnp.arange(32, dtype=jnp.uint32)[:, None]) & 1
        return 2 * x * kept.ravel()[: x.size].reshape(x.shape)

    words = task.words if key is None else task.words.with_weights(dropped(task.words.weights, 0))
    return dropped(jax.nn.relu(words @ model.first), 1) @ model.second


def cross_entropy(logits: Array, task: Task, papers: Array) -> Array:
    return optax.softmax_cross_entropy_with_integer_labels(
        logits[papers], task.classes[papers]
    ).mean()


def loss(model: Model, task: Task, key: Array) -> tuple[Array, Any]:
    """α learns from the stopping set, since the training labels would push it toward 0."""
    frozen = lax.stop_gradient(model)
    noisy = frozen.layer(task.links, predict(model, task, key))
    clean = model.layer(task.links, predict(frozen, task))
    training = cross_entropy(noisy, task, task.train) + DECAY * (model.first**2).sum()
    stopping, right = cross_entropy(clean, task, task.stop), clean.argmax(axis=1) == task.classes
    # Without a confidence of its own, α would fall just to make the logits larger.
    calibrated = cross_entropy(jnp.exp(model.confidence) * clean, task, task.stop)
    return training + calibrated, (stopping, right[task.stop].mean(), right[task.test].mean())


@jax.jit
def epoch(model: Model, state: Any, task: Task, key: Array) -> Any:
    key, used = jax.random.split(key)
    slopes, seen = jax.grad(loss, has_aux=True)(model, task, used)
    changes, state = OPTIMIZER.update(slopes, state)
    return optax.apply_updates(model, changes), state, key, seen


def epochs_in_jax(task: Task, learn: bool, seed: int) -> Iterator[Epoch]:
    *keys, key = jax.random.split(jax.random.key(seed), 3)
    shapes = (task.words.shape[1], HIDDEN), (HIDDEN, int(task.classes.max()) + 1)
    first, second = map(jax.nn.initializers.glorot_uniform(), keys, shapes)
    model = Model(first, second, jr.Layer.create(ALPHA, fixed=not learn, tol=TOL), jnp.zeros(()))
    state = OPTIMIZER.init(model)
    while True:
        alpha = float(model.layer.alpha)
        model, state, key, seen = epoch(model, state, task, key)
        stopping, accuracy, tested = map(float, seen)
        yield Epoch(stopping, accuracy, tested, alpha)


def epochs_in_pytorch(papers: Citations, parts: Sequence[Any], seed: int) -> Iterator[Epoch]:
    """The same model with α fixed, through the module that stands in for PyTorch Geometric's."""
    import torch
    from torch.nn import functional

    from jaxrank.torch import APPNP

    torch.manual_seed(seed)
    words, (train, stop, test) = papers.words, map(torch.tensor, parts)
    ends, classes = (torch.tensor(np.array(x)).long() for x in (papers.links.nonzero(), papers[2]))
    places, starts, values = map(torch.tensor, (words.indices, words.indptr[:-1], words.data))
    shapes = (words.shape[1], HIDDEN), (HIDDEN, int(classes.max()) + 1)
    first, second = (torch.nn.init.xavier_uniform_(torch.empty(x)).requires_grad_() for x in shapes)
    module, optimizer = APPNP(alpha=1 - ALPHA, tol=TOL), torch.optim.Adam([first, second], RATE)

    def logits(training: bool) -> Any:
        kept = functional.dropout(values, 0.5, training)
        sums = functional.embedding_bag(places, first, starts, mode="sum", per_sample_weights=kept)
        return module(functional.dropout(sums.relu(), 0.5, training) @ second, ends)

    while True:
        with torch.no_grad():
            right = ((clean := logits(False)).argmax(1) == classes).double()
        stopping = functional.cross_entropy(clean[stop], classes[stop])
        yield Epoch(float(stopping), float(right[stop].mean()), float(right[test].mean()), ALPHA)
        optimizer.zero_grad()
        training = functional.cross_entropy(logits(True)[train], classes[train])
        (training + DECAY * (first**2).sum()).backward()
        optimizer.step()


def train(epochs: Iterator[Epoch], most_epochs: int = MOST_EPOCHS) -> dict[str, Any]:
    """Until neither the stopping set's loss nor its accuracy improves. Its best epoch counts."""
    best, least, improved = Epoch(np.inf, 0, 0, 0), np.inf, 0
    for number, now in enumerate(islice(epochs, most_epochs)):
        if now.accuracy >= best.accuracy or now.loss <= least:
            improved, least = number, min(least, now.loss)
        best = max(best, now, key=lambda x: (x.accuracy, -x.loss))
        if number - improved >= PATIENCE:
            break
    return {
        "accuracy": 100 * best.tested,
        "alpha": best.alpha,
        "epochs": number + 1,
        "stopping accuracy": 100 * best.accuracy,
    }


def summarize(runs: pd.DataFrame) -> pd.DataFrame:
    """Starts on one split are not independent, so the interval is over the splits' means."""

    def of(group: pd.DataFrame) -> pd.Series:
        means = group.groupby("split").accuracy.mean()
        margin = t.ppf(0.975, len(means) - 1) * sem(means)
        found = {"runs": len(group), "accuracy": means.mean(), "±95%": margin}
        return pd.Series({**found, "alpha": group.alpha.mean(), "alpha sd": group.alpha.std()})

    table = runs.groupby(["graph", "variant"], sort=False).apply(of, include_groups=False)
    return table.assign(published=[PUBLISHED[graph] for graph, _ in table.index])


def plot(runs: pd.DataFrame) -> Figure:
    figure = new_figure(runs.graph.nunique())
    for axes, (graph, group) in zip(figure.axes, runs.groupby("graph", sort=False), strict=True):
        for variant, own in group.groupby("variant"):
            axes.scatter(own.alpha, own.accuracy, s=18, label=variant)
        axes.axhline(PUBLISHED[graph], color="0.3", linestyle="--", label="published mean")
        axes.set(title=graph, xlabel="α", ylabel="test accuracy of each run, %")
    figure.axes[0].legend()
    return figure


def main(argv: Sequence[str] | None = None) -> None:
    parser = experiment_parser(__doc__)
    parser.add_argument("--graphs", nargs="+", choices=PUBLISHED, default=list(PUBLISHED))
    parser.add_argument("--splits", type=int, default=20, choices=range(1, 21), metavar="1..20")
    parser.add_argument("--starts", type=int, default=5, help="for each split")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS[:2])
    options = parser.parse_args(argv)
    splits, starts = (1, 1) if options.quick else (options.splits, options.starts)
    records = []
    for graph in options.graphs[: 1 if options.quick else None]:
        links, words, classes = papers = citations(graph)
        prepared = jr.prepare(links), jr.prepare(words), jax.device_put(classes)
        for number, start, variant in product(range(splits), range(starts), options.variants):
            parts, seed = split(classes, number), 100 * number + start
            task = Task(*prepared, *jax.device_put(parts))
            if variant == "pytorch":
                epochs = epochs_in_pytorch(papers, parts, seed)
            else:
                epochs = epochs_in_jax(task, variant == "learned", seed)
            found = train(epochs, 100 if options.quick else MOST_EPOCHS)
            records.append({"graph": graph, "variant": variant, "split": number, **found})
            print(*records[-1].values(), file=sys.stderr, flush=True)
    runs = pd.DataFrame(records)
    runs.to_csv(in_folder(options.output, "appnp.csv"), index=False)
    print(summarize(runs).round(3).to_string())
    plot(runs).savefig(in_folder(options.output, "appnp.png"))


if __name__ == "__main__":
    main()
