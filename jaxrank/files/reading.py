"""From a file of any format, a DataFrame or a networkx graph to a `Network`."""

import re
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jaxrank.base.extras import need
from jaxrank.files.edges import Listing, Network, merged
from jaxrank.files.markup import from_markup, markup_format
from jaxrank.files.options import Options
from jaxrank.files.text import decode, naming, read_bytes
from jaxrank.graphs.labels import Labels, as_names

if TYPE_CHECKING:
    import networkx as nx
    from pandas import DataFrame


def read_file(path: Path, options: Options) -> Network:
    """The format is told by the file's first bytes. Errors begin with the path."""
    with naming(path):
        return _read(path, options)


def _read(path: Path, options: Options) -> Network:
    # Each format's libraries are imported only for it: SciPy's need no pyarrow.
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise ValueError("it is a spreadsheet; save its edges as CSV")
    data = read_bytes(path)
    if data.startswith(b"PK\x03\x04"):
        from jaxrank.files.matrices import from_npz

        return from_npz(data, options)
    if data.startswith(b"PAR1\x15") or path.suffix.lower() == ".parquet":
        need("pyarrow.parquet", "reading Parquet")
        from jaxrank.files import frames, listing

        return listing.from_table(frames.parquet_table(data, options), as_text=True)

    text = decode(data, options)
    del data
    if re.match(r"\s*%+ *matrixmarket", text, re.IGNORECASE):
        from jaxrank.files.matrices import from_matrix_market

        return from_matrix_market(text, options)
    if markup := markup_format(text):
        return from_markup(markup, text, options)

    need("pyarrow", "reading a list of edges")
    from jaxrank.files import delimited, layout, listing

    found = layout.find_layout(text, options, is_sif=".sif" in map(str.lower, path.suffixes))
    if found.form in ("adjacency", "sif"):
        return listing.from_adjacency(text, found, options)
    table = delimited.read_table(text, found, options)
    del text
    return listing.from_grid(table) if found.form == "matrix" else listing.from_table(table, True)


def read_frame(frame: "DataFrame", options: Options) -> Network:
    need("pyarrow", "from_edges")
    from jaxrank.files import frames, listing

    return listing.from_table(frames.frame_table(frame, options), as_text=False)


def read_networkx(
    graph: "nx.Graph", weight: str | None, rows: Iterable[Hashable] | None
) -> Network:
    nodes = list(graph)
    if rows is None:
        names = (Labels(len(nodes), as_names(nodes)),) * 2
    else:
        chosen = set(Labels(len(nodes), as_names(nodes)).positions("rows", rows).tolist())
        sides = [[x for i, x in enumerate(nodes) if (i in chosen) == top] for top in (True, False)]
        names = tuple(Labels(len(side), as_names(side)) for side in sides)  # type: ignore[assignment]

    edges = list(
        graph.edges(data=weight, default=1) if weight else ((*x, 1) for x in graph.edges())
    )
    if rows is not None:
        top = set(names[0].values)
        if within := next(
            (edge[:2] for edge in edges if (edge[0] in top) == (edge[1] in top)), None
        ):
            raise ValueError(f"the edge {within!r} lies within one side, so rows is not a side")
        edges = [(a, b, w) if a in top else (b, a, w) for a, b, w in edges]
    if bad := next((edge for edge in edges if not _is_weight(edge[2])), None):
        raise ValueError(
            f"the edge {bad[:2]!r} has the weight {bad[2]!r}, not a number of 0 or more"
        )
    sources, targets = (names[i].positions("edges", [edge[i] for edge in edges]) for i in (0, 1))
    weights = np.array([edge[2] for edge in edges], float)
    both_ways = rows is None and not graph.is_directed()
    return merged(Listing(sources, targets, weights, names, both_ways), Options(merge="sum"))


def _is_weight(value: object) -> bool:
    return hasattr(value, "__float__") and 0 <= float(value) < np.inf
