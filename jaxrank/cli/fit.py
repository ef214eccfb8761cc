"""`jaxrank fit`: learn from known nodes, test on some that were held out, and rank the rest."""

from argparse import Namespace
from collections.abc import Callable, Mapping

import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

import jaxrank as jr
from jaxrank.cli.display import print_table, show_ranking
from jaxrank.cli.models import chosen_layer
from jaxrank.cli.seeds import chosen_seeds
from jaxrank.files.edges import counted
from jaxrank.files.writing import Columns, printable
from jaxrank.graphs.aligning import NodeValues
from jaxrank.graphs.graph import side_labels
from jaxrank.graphs.labels import Side
from jaxrank.learning.models import as_model
from jaxrank.rankers.demands import Demand, demanding

FEWEST_KNOWN = 4
SHOWN = 10  # This many new nodes are printed, where no file takes them all.


def plan_fit(arguments: Namespace, graph: jr.Graph, notes: list[str]) -> Callable[[], None]:
    side: Side = "cols" if arguments.side == "col" else "rows"
    labels = side_labels(graph, side)
    weights = {x: w for x, w in (chosen_seeds(arguments, labels, notes) or {}).items() if w}
    if len(weights) < FEWEST_KNOWN:
        raise ValueError(
            f"{arguments.seeds} has {counted(len(weights), 'node')}; fit needs {FEWEST_KNOWN}"
        )
    start = chosen_layer(arguments, graph, fixed=False)

    def rank(layer: jr.Layer, seeds: NodeValues) -> Array:
        return as_model(layer, side, scored=side)(graph, seeds)

    def resolved(layer: jr.Layer, seeds: NodeValues) -> np.ndarray:
        """Even the farthest nodes are ranked, so their small scores must be right too."""
        with demanding(Demand(floor=0.0)):
            return np.asarray(rank(layer, seeds))

    def work() -> None:
        first_split = jr.split_known(graph, list(weights), repeats=1, side=side)
        shown, hidden = (np.asarray(x)[:, 0] > 0 for x in first_split)
        seeds, targets = jr.split_known(graph, labels.values[shown], side=side)

        def loss(layer: jr.Layer) -> Array:
            """A few known nodes would drive the parameters to extremes, so those have a prior."""
            moves = ravel_pytree(layer)[0] - ravel_pytree(start)[0]
            penalty = (moves**2).sum() / (2 * shown.sum())
            return jr.ranking_loss(rank(layer, seeds), targets, seeds) + penalty

        _print_networks(fitted := jr.fit(loss, start).params)
        print(f"Fitted on {shown.sum():,} known nodes, and tested on the other {hidden.sum():,}.")
        print(f"Their typical rank among {(~shown).sum():,} candidates, as a geometric mean:")
        ranks = []
        for name, layer in [("usual", start), ("fitted", fitted)]:
            ranks.append(_typical_rank(resolved(layer, 1.0 * shown), hidden, ~shown & ~hidden))
            print(f"  {name:<7}--alpha {float(layer.dampings(graph)[0]):<8.4g}{ranks[-1]:>10,.1f}")
        print(f"Held-out gain: {1 - ranks[1] / ranks[0]:+.1%}", flush=True)

        if arguments.significance:
            found = jr.significance(fitted, graph, weights, arguments.draws, side=side, scored=side)
            columns = found.to_columns()
        else:
            order = np.argsort(-(scores := resolved(fitted, weights)), kind="stable")
            columns = {"node": labels.at(order), "score": scores[order]}
        _show_new_nodes(arguments, columns, weights)

    return work


def _print_networks(layer: jr.Layer) -> None:
    if (mix := layer.network_mix) is None:
        return
    width = max(len(printable(name)) for name in mix)
    print("The weight of each network, for --mix with --normalize-each:")
    for name, weight in mix.items():
        print(f"  {printable(name):<{width}}  {weight:.3f}")


def _typical_rank(scores: np.ndarray, targets: np.ndarray, rivals: np.ndarray) -> float:
    """The geometric mean of the targets' ranks among their rivals. A tie counts half."""
    others = np.sort(scores[rivals])
    below = sum(np.searchsorted(others, scores[targets], side) for side in ("left", "right")) / 2
    return float(np.exp(np.log(1 + len(others) - below).mean()))


def _show_new_nodes(arguments: Namespace, columns: Columns, known: Mapping[str, float]) -> None:
    is_new = np.array([node not in known for node in columns["node"]], bool)
    columns = {name: column[is_new] for name, column in columns.items()}
    if arguments.output is not None:
        show_ranking(columns, arguments.top, arguments.output)
    else:
        print("\nThe best of the other nodes, from all the known ones; --output writes them all:")
        print_table(columns, arguments.top or SHOWN)
