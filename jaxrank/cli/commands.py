"""What each command does with the graph that was read."""

import sys
from argparse import Namespace
from collections.abc import Callable

import numpy as np
from jax import Array
from scipy.sparse import csr_array

import jaxrank as jr
from jaxrank.cli.cache import keep_compiled_code
from jaxrank.cli.display import show_ranking
from jaxrank.cli.seeds import chosen_seeds
from jaxrank.files.edges import Network, counted
from jaxrank.files.loading import as_labelled
from jaxrank.files.writing import printable
from jaxrank.graphs.aligning import NodeValues
from jaxrank.graphs.exponents import Normalize
from jaxrank.graphs.graph import matrix_of, side_labels
from jaxrank.graphs.labels import Side
from jaxrank.learning.layer import as_model
from jaxrank.products.sizes import SMALL_NODES
from jaxrank.rankers import theory
from jaxrank.rankers.coupled import birank
from jaxrank.rankers.pagerank import pagerank

USUAL_ALPHA = 0.85
FEWEST_KNOWN = 4


def run(arguments: Namespace, network: Network) -> None:
    """Each command checks its arguments and returns its work, so a refusal is the only line."""
    graph = as_labelled(network)
    if matrix_of(graph).shape[0] in SMALL_NODES:
        keep_compiled_code()
    commands = {
        "pagerank": _pagerank,
        "birank": _birank,
        "top-k": _top_k,
        "fit": _fit,
        "check": _check,
    }
    notes = [f"{arguments.file}: {network.summary}"]
    work = commands[arguments.command](arguments, graph, network.matrix, notes)
    print(printable("; ".join(notes)), file=sys.stderr)
    work()


Work = Callable[[], None]


def _pagerank(arguments: Namespace, graph: jr.Graph, _: csr_array, notes: list[str]) -> Work:
    if graph.bipartite:
        raise ValueError(
            f"{arguments.file} is bipartite; use jaxrank birank, or pass --no-bipartite if a label "
            "means the same node on both sides"
        )
    seeds = chosen_seeds(arguments, side_labels(graph, "rows"), notes)
    ranking = pagerank(graph, seeds, arguments.alpha, tol=arguments.tol)
    return lambda: show_ranking(ranking.to_columns(), arguments.top, arguments.output)


def _birank(arguments: Namespace, graph: jr.Graph, _: csr_array, notes: list[str]) -> Work:
    priors = (
        chosen_seeds(arguments, side_labels(graph, "rows"), notes, "row_"),
        chosen_seeds(arguments, side_labels(graph, "cols"), notes, "col_"),
    )
    dampings = arguments.alpha, arguments.beta
    solution = birank(graph, *priors, *dampings, _normalize(arguments), tol=arguments.tol)
    return lambda: show_ranking(solution.to_columns(), arguments.top, arguments.output)


def _top_k(arguments: Namespace, graph: jr.Graph, matrix: csr_array, _: list[str]) -> Work:
    known = None if arguments.include_known else "known"
    if known and not graph.bipartite and not np.diff(matrix.indptr)[matrix.indices].any():
        raise ValueError(
            "every edge leads to a dead end, so no node reaches any but its neighbours; "
            "pass --bipartite, --undirected or --include-known"
        )
    layer = _layer(arguments, graph, fixed=True)
    k = min(arguments.k, graph.shape[1])
    blocks = jr.top_k_blocks(
        layer, graph, graph.row_labels, k, known, side="rows", output=arguments.output
    )

    def work() -> None:
        ranked = sum(int((block.indices >= 0).sum()) for block in blocks)
        print(
            f"{counted(ranked, 'row')} for {counted(graph.shape[0], 'seed')} in the output folder"
        )

    return work


def _fit(arguments: Namespace, graph: jr.Graph, _: csr_array, notes: list[str]) -> Work:
    side: Side = "cols" if arguments.side == "col" else "rows"
    labels = side_labels(graph, side)
    weights = chosen_seeds(arguments, labels, notes) or {}
    if len(known := [label for label, weight in weights.items() if weight]) < FEWEST_KNOWN:
        raise ValueError(
            f"{arguments.seeds} has {counted(len(known), 'node')}; fit needs {FEWEST_KNOWN}"
        )
    start = _layer(arguments, graph, fixed=False)

    def rank(layer: jr.Layer, seeds: NodeValues) -> Array:
        return as_model(layer, side, scored=side)(graph, seeds)

    def work() -> None:
        shown, hidden = (
            np.asarray(x)[:, 0] > 0 for x in jr.split_known(graph, known, repeats=1, side=side)
        )
        seeds, targets = jr.split_known(graph, labels.values[shown], side=side)
        fitted = jr.fit(
            lambda layer: jr.ranking_loss(rank(layer, seeds), targets, seeds), start
        ).params
        print(f"Fitted on {shown.sum():,} known nodes, and tested on the other {hidden.sum():,}.")
        print(f"Their typical rank among {(~shown).sum():,} candidates, as a geometric mean:")
        ranks = []
        for name, layer in [("usual", start), ("fitted", fitted)]:
            ranks.append(
                _typical_rank(np.asarray(rank(layer, 1.0 * shown)), hidden, ~shown & ~hidden)
            )
            print(f"  {name:<7}--alpha {float(layer.dampings(graph)[0]):<8.4g}{ranks[-1]:>10,.1f}")
        print(f"Held-out gain: {1 - ranks[1] / ranks[0]:+.1%}")

    return work


def _typical_rank(scores: np.ndarray, targets: np.ndarray, rivals: np.ndarray) -> float:
    """The geometric mean of the targets' ranks among their rivals. A tie counts half."""
    others = np.sort(scores[rivals])
    below = sum(np.searchsorted(others, scores[targets], side) for side in ("left", "right")) / 2
    return float(np.exp(np.log(1 + len(others) - below).mean()))


def _check(arguments: Namespace, graph: jr.Graph, matrix: csr_array, _: list[str]) -> Work:
    from scipy.sparse import block_array
    from scipy.sparse.csgraph import connected_components

    links = matrix > 0
    empty = [int((links.sum(axis=axis) == 0).sum()) for axis in (1, 0)]
    if graph.bipartite:
        facts = {"Rows with no edge": f"{empty[0]:,}", "Columns with no edge": f"{empty[1]:,}"}
        links = block_array([[None, links], [links.T, None]])
    else:
        facts = {"Dead ends": f"{empty[0]:,}", "Nodes with no edge in": f"{empty[1]:,}"}
    for name, connection in [("Components", "weak"), ("Strong components", "strong")]:
        if connection == "weak" or (links != links.T).nnz:
            count, members = connected_components(links, connection=connection)
            facts[name] = f"{count:,}, the largest of {np.bincount(members).max(initial=0):,} nodes"
    sigma = float(theory.gain(graph))
    limit = 1 / max(sigma, 1)
    digits = 10 ** (3 - np.floor(np.log10(limit)))
    facts["Largest singular value"] = f"sigma = {sigma:.5g}"
    facts["Safe alpha"] = "any below 1 for pagerank, and with --normalize symmetric, walk or mean"
    facts["With --normalize none"] = f"below {np.floor(limit * digits) / digits:.4g}"
    lines = [f"{name:<24}{fact}" for name, fact in facts.items()]
    return lambda: print(*lines, sep="\n")


def _layer(arguments: Namespace, graph: jr.Graph, fixed: bool) -> jr.Layer:
    """BiRank for two kinds of node and PageRank for one, with any dampings that were given."""
    given = vars(arguments)
    alpha, beta, tol = given.get("alpha", USUAL_ALPHA), given.get("beta"), given.get("tol")
    if graph.bipartite:
        normalize = _normalize(arguments)
        return jr.Layer.create(alpha, beta, normalize, ranker="birank", fixed=fixed, tol=tol)
    if beta is not None or arguments.normalize:
        raise ValueError("--beta and --normalize are for a bipartite graph; pass --bipartite")
    return jr.Layer.create(alpha, ranker="pagerank", fixed=fixed, tol=tol)


def _normalize(arguments: Namespace) -> Normalize:
    return {None: "symmetric", "none": None}.get(arguments.normalize, arguments.normalize)
