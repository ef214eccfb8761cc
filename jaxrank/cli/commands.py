"""What each command does with the graph that was read."""

import sys
from argparse import Namespace
from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import csr_array

import jaxrank as jr
from jaxrank.cli.cache import keep_compiled_code
from jaxrank.cli.display import show_ranking
from jaxrank.cli.models import (
    chosen_alpha,
    chosen_graph,
    chosen_layer,
    chosen_normalize,
    saved_model,
)
from jaxrank.cli.seeds import chosen_seeds
from jaxrank.files.edges import Network, counted
from jaxrank.files.writing import printable
from jaxrank.graphs.graph import matrix_of, side_labels
from jaxrank.graphs.preparing import as_csr
from jaxrank.products.sizes import SMALL_NODES
from jaxrank.rankers import theory
from jaxrank.rankers.coupled import birank
from jaxrank.rankers.pagerank import pagerank


def run(arguments: Namespace, networks: Sequence[Network]) -> None:
    """Each command checks its arguments and returns its work, so a refusal is the only line."""
    graph = chosen_graph(arguments, networks)
    if matrix_of(graph).shape[0] in SMALL_NODES:
        keep_compiled_code()
    commands = {
        "pagerank": _pagerank,
        "birank": _birank,
        "top-k": _top_k,
        "fit": _fit,
        "check": _check,
    }
    notes = [f"{path}: {x.summary}" for path, x in zip(arguments.files, networks, strict=True)]
    matrix = networks[0].matrix
    if len(networks) > 1:
        notes.append(graph.summary)
        matrix = as_csr("the graph", graph, np.asarray)
    work = commands[arguments.command](arguments, graph, matrix, notes)
    print(printable("; ".join(notes)), file=sys.stderr)
    work()


Work = Callable[[], None]


def _pagerank(arguments: Namespace, graph: jr.Graph, _: csr_array, notes: list[str]) -> Work:
    if graph.bipartite:
        raise ValueError(
            f"{arguments.files[0]} is bipartite; use jaxrank birank, or pass --no-bipartite if a "
            "label means the same node on both sides"
        )
    seeds = chosen_seeds(arguments, side_labels(graph, "rows"), notes)
    ranking = pagerank(graph, seeds, chosen_alpha(arguments), tol=arguments.tol)
    return lambda: show_ranking(ranking.to_columns(), arguments.top, arguments.output)


def _birank(arguments: Namespace, graph: jr.Graph, _: csr_array, notes: list[str]) -> Work:
    priors = (
        chosen_seeds(arguments, side_labels(graph, "rows"), notes, "row_"),
        chosen_seeds(arguments, side_labels(graph, "cols"), notes, "col_"),
    )
    dampings = chosen_alpha(arguments), arguments.beta
    solution = birank(graph, *priors, *dampings, chosen_normalize(arguments), tol=arguments.tol)
    return lambda: show_ranking(solution.to_columns(), arguments.top, arguments.output)


def _top_k(arguments: Namespace, graph: jr.Graph, matrix: csr_array, _: list[str]) -> Work:
    known = None if arguments.include_known else "known"
    if known and not graph.bipartite and not np.diff(matrix.indptr)[matrix.indices].any():
        raise ValueError(
            "every edge leads to a dead end, so no node reaches any but its neighbours; "
            "pass --bipartite, --undirected or --include-known"
        )
    model = (
        saved_model(arguments, graph)
        if arguments.model
        else chosen_layer(arguments, graph, fixed=True)
    )
    k = min(arguments.k, graph.shape[1])
    blocks = jr.top_k_blocks(
        model, graph, graph.row_labels, k, known, side="rows", output=arguments.output
    )

    def work() -> None:
        ranked = sum(int((block.indices >= 0).sum()) for block in blocks)
        print(
            f"{counted(ranked, 'row')} for {counted(graph.shape[0], 'seed')} in the output folder"
        )

    return work


def _fit(arguments: Namespace, graph: jr.Graph, _: csr_array, notes: list[str]) -> Work:
    from jaxrank.cli.fit import plan_fit
    from jaxrank.cli.recommend import plan_recommender

    if arguments.seeds is None:
        return plan_recommender(arguments, graph)
    return plan_fit(arguments, graph, notes)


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
