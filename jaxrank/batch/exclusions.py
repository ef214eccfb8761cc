"""The nodes that a job must not rank, as a sparse matrix of seeds × scored nodes."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from jaxrank.batch.seeds import Seeds, with_columns_at
from jaxrank.graphs.aligning import (
    NodeValues,
    frame_axis,
    frame_values,
    has_row_numbers,
    is_frame,
    is_numbering,
    is_series,
)
from jaxrank.graphs.graph import Graph, is_labelled, matrix_of, side_labels
from jaxrank.graphs.labels import Labels, Side, as_list, as_names
from jaxrank.graphs.preparing import MatrixLike, as_csr

# It is "known", a matrix of seeds × nodes, or the labels to leave out for each seed.
Exclude = MatrixLike | NodeValues


def known_nodes(graph: Graph, seeds: Seeds, side: Side, scored: Side) -> csr_array:
    """Each seed's own nodes, and those that they have an edge to.

    `scored` is None if the graph has one kind of node. With two, only the scored side's count.
    """
    own, side = seeds.priors != 0, side or "rows"
    if scored == side:
        return own
    known = own @ _edges_from(graph.T if scored == "rows" else graph, np.unique(own.indices))
    known = known + own if scored is None else known
    known.sort_indices()
    return known


def _edges_from(graph: Graph, nodes: np.ndarray) -> csr_array:
    """The graph's pattern, in which the rows of other nodes may be left empty."""
    if (matrix := matrix_of(graph)).mesh is not None or not matrix.is_checked:
        return _pattern(graph)
    rows, cols, weights = matrix.entries_in(nodes)
    return csr_array((weights != 0, (rows, cols)), shape=graph.shape)


def given_nodes(
    exclude: Exclude, graph: Graph, seeds: Seeds, side: Side, scored_side: Side
) -> csr_array:
    """Whatever has labels is matched by label, on both axes."""
    scored = side_labels(graph, scored_side or "cols")
    has_labels = scored.names is not None
    if isinstance(exclude, list | tuple) and has_labels and not _is_mask(exclude, len(scored)):
        if len(exclude) != len(seeds.numbers) or not all(map(_is_collection, exclude)):
            raise ValueError(
                f"exclude must have a list of labels for each of the {len(seeds.numbers)} seeds, "
                f"or be a dict of such lists by seed, but is {exclude!r:.60}"
            )
        matrix, _, cols = _from_pairs(enumerate(exclude), scored)
        return _on_scored_nodes(matrix, cols, scored)

    if isinstance(exclude, Mapping) or is_series(exclude):
        if is_series(exclude) and has_row_numbers(exclude):
            raise ValueError(
                "exclude is a Series whose index may be row numbers; index it by seed, as "
                "set_index does, or pass a dict"
            )
        matrix, rows, cols = _from_pairs(exclude.items(), scored)
    elif is_frame(exclude):
        if is_numbering(exclude.index) and not is_numbering(exclude.columns):
            raise ValueError(
                "exclude is a DataFrame with pandas's default index; index it by seed, or if it "
                "lists edges, pass jr.from_edges(exclude, bipartite=True)"
            )
        matrix = csr_array(np.nan_to_num(frame_values("exclude", exclude)) != 0)
        rows = frame_axis("exclude", exclude, "index", seeds.drawn_from or seeds.labels)
        cols = frame_axis("exclude", exclude, "columns", scored)
    elif isinstance(exclude, Graph) and is_labelled(exclude) and scored.names is not None:
        exclude = _facing(exclude, graph, seeds, side, scored_side)
        matrix, rows, cols = (
            _pattern(exclude),
            as_list(exclude.row_labels),
            as_list(exclude.col_labels),
        )
    elif exclude is graph and seeds.drawn_from is not None:
        # The rows of the job's own graph are nodes, in whatever order those are seeded.
        return _pattern(graph.T if side == "cols" and graph.bipartite else graph)[seeds.numbers]
    else:
        return _pattern(exclude)
    return _for_each_seed(_on_scored_nodes(matrix, cols, scored), rows, seeds, exclude)


def _facing(exclude: Graph, graph: Graph, seeds: Seeds, side: Side, scored_side: Side) -> Graph:
    """Turned to run from the seeds to the scored nodes, if it joins the same sides as `graph`.

    The two sides may use the same numbers, so a mistake would not show as unknown labels.
    """
    if not (graph.bipartite and exclude.bipartite):
        return exclude.T if (side, scored_side) == ("cols", "rows") else exclude
    facing = graph.T if scored_side == "rows" else graph
    scored, other = side_labels(facing, "cols"), side_labels(facing, "rows")
    rows, cols = side_labels(exclude, "rows"), side_labels(exclude, "cols")

    def fit(labels: Labels, to: Labels) -> float:
        return 2 if labels is to else (to.find(labels.values) >= 0).mean()

    straight, turned = fit(rows, other) + fit(cols, scored), fit(cols, other) + fit(rows, scored)
    one_sided = fit(rows, scored) + fit(cols, scored)
    if seeds.drawn_from is scored and max(straight, turned) >= one_sided:
        raise ValueError(
            "exclude joins the graph's two sides, but the seeds and the scored nodes are of one; "
            'to leave out each seed, pass exclude="known"'
        )
    if straight == turned and scored_side == "rows":
        raise ValueError("exclude's labels fit either side of the graph; pass a dict by seed")
    exclude, rows = (exclude.T, cols) if turned > straight else (exclude, rows)
    if seeds.drawn_from is None and len(rows) == len(other) and not rows.same_as(other):
        raise ValueError(
            "seeds is a matrix with no labels, and exclude's rows are in another order than the "
            "graph's; pass the seeds as a labelled Graph"
        )
    return exclude


def _from_pairs(
    pairs: Iterable[tuple[Hashable, Any]], scored: Labels
) -> tuple[csr_array, list[Hashable], list[Hashable]]:
    """From each seed with its label or labels: a matrix, and the labels of its rows and columns."""
    rows, owners, nodes = dict[Hashable, int](), list[int](), list[Hashable]()
    for seed, barred in pairs:
        is_one = not _is_collection(barred) or (isinstance(barred, tuple) and barred in scored)
        barred = [barred] if is_one else as_list(barred)
        owners += [rows.setdefault(seed, len(rows))] * len(barred)
        nodes += barred
    entries = np.ones(len(nodes), bool), (np.array(owners, int), np.arange(len(nodes)))
    return csr_array(entries, shape=(len(rows), len(nodes))), list(rows), nodes


def _on_scored_nodes(matrix: csr_array, cols: Iterable[Hashable], scored: Labels) -> csr_array:
    """A node that is not in the graph is not ranked anyway. If none is, that is a mistake."""
    return with_columns_at(
        matrix, scored.positions("exclude", cols, skip_unknown=True), len(scored)
    )


def _for_each_seed(
    matrix: csr_array, rows: list[Hashable], seeds: Seeds, exclude: Exclude
) -> csr_array:
    if seeds.drawn_from is None:
        if seeds.from_matrix and isinstance(exclude, Graph):
            return matrix
        raise ValueError(
            "exclude has labels for its seeds, but these seeds are priors that have none; pass a "
            'list of labels for each seed, or exclude="known"'
        )
    if rows and not (seeds.drawn_from.find(rows) >= 0).any():
        raise ValueError(
            f"exclude is for seeds such as {rows[0]!r}, but the seeds' labels begin "
            f"{', '.join(map(repr, seeds.drawn_from.values[:3].tolist()))}"
        )
    # A seed with no row of its own finds position −1, which is this empty one.
    matrix.resize(len(rows) + 1, matrix.shape[1])
    return matrix[Labels(len(rows), as_names(rows)).find(seeds.labels.values)]


def _pattern(matrix: MatrixLike) -> csr_array:
    return as_csr("exclude", matrix, lambda weights: weights != 0)


def _is_mask(rows: Sequence[object], size: int) -> bool:
    """Rows of 0 and 1 that are too long to list those as labels."""
    return size > 2 and all(
        isinstance(x, list) and len(x) == size and set(x) <= {0, 1} for x in rows
    )


def _is_collection(x: object) -> bool:
    return isinstance(x, Iterable) and not isinstance(x, str | bytes)
