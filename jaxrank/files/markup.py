"""GraphML, GEXF, GML and Pajek, which networkx parses."""

import io
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxrank.extras import need
from jaxrank.files.edges import Listing, Network, merged
from jaxrank.files.options import Options
from jaxrank.files.table import Table
from jaxrank.labels import Labels, as_names
from jaxrank.limits import check_declared

HEAD = 2**16  # characters, in which a format must show itself
SIGNATURES = {
    "GraphML": r"\A\s*<(?s:.*)(?<=<)graphml[\s>]",
    "GEXF": r"\A\s*<(?s:.*)(?<=<)gexf[\s>]",
    "GML": r"(?m)^ *graph\s*\[",
    "Pajek": r"(?im)^\*vertices\s+\d",
}


class _Parsed(NamedTuple):
    nodes: dict[Any, dict[str, Any]]  # each one's attributes, by its id
    edges: list[tuple[Any, Any, dict[str, Any]]]
    both_ways: list[bool]
    defaults: dict[str, Any]  # of the edges' attributes


def markup_format(text: str) -> str | None:
    return next((name for name, sign in SIGNATURES.items() if re.search(sign, text[:HEAD])), None)


def from_markup(name: str, text: str, options: Options) -> Network:
    """Nodes with no edge are kept. If every node has a `bipartite` attribute, that is its side."""
    need("pyarrow", f"reading {name}")
    parsed = _parse(name, text)
    if not parsed.nodes:
        raise ValueError("it has no nodes")
    table, weights = _weights(parsed, options)
    table.notes.insert(0, name)
    labels = _labels(parsed.nodes)

    side = {node: str(about.get("bipartite")) for node, about in parsed.nodes.items()}
    has_sides = set(side.values()) == {"0", "1"} and options.bipartite is not False
    pairs = [(a, b) if not has_sides or side[a] == "0" else (b, a) for a, b, _ in parsed.edges]
    if has_sides and (within := [x for x in pairs if side[x[0]] == side[x[1]]]):
        raise ValueError(
            f"the edge {labels[within[0][0]]!r}–{labels[within[0][1]]!r} lies within one side; "
            f"pass {options.say('bipartite', False)}"
        )

    def named(wanted: str) -> Labels:
        own = [label for x, label in labels.items() if not has_sides or side[x] == wanted]
        return Labels(len(own), as_names(own))

    rows = named("0")
    names = rows, named("1") if has_sides else rows
    ends = [names[i].find(labels[pair[i]] for pair in pairs) for i in (0, 1)]
    both_ways = (np.array(parsed.both_ways, bool) | bool(options.undirected)) & (not has_sides)
    if (kept := table.kept()) is not None:
        ends, both_ways = [end[kept] for end in ends], both_ways[kept]
        weights = None if weights is None else weights[kept]
    network = merged(Listing(ends[0], ends[1], weights, names, both_ways, table.notes), options)
    if options.bipartite and not has_sides:
        return network._replace(names=(rows, named("1")))
    return network


def _parse(name: str, text: str) -> _Parsed:
    nx = need("networkx", f"reading {name}")
    if "<!ENTITY" in text:
        raise ValueError("it defines XML entities, which can expand without limit")
    try:
        if name == "Pajek":
            graphs = list(_pajek_sections(nx, text))
        elif name == "GML":
            # Without this, networkx refuses a repeated edge.
            repeats = "" if re.search(r"(?m)^\s*multigraph\s", text) else " multigraph 1"
            graphs = [
                nx.parse_gml(
                    re.sub(r"(?m)^ *graph\s*\[", rf"\g<0>{repeats}", text, count=1), label=None
                )
            ]
        else:
            read = nx.read_gexf if name == "GEXF" else nx.read_graphml
            graphs = [read(io.BytesIO(re.sub(r"\A\s*<\?xml[^>]*>", "", text).encode()))]
    except (
        nx.NetworkXError,
        SyntaxError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        raise ValueError(f"it is truncated, or not valid {name}: {error}") from error
    edges = [edge for graph in graphs for edge in graph.edges(data=True)]
    both_ways = [not graph.is_directed() for graph in graphs for _ in graph.edges()]
    defaults = graphs[0].graph.get("edge_default", {})
    return _Parsed(dict(graphs[0].nodes(data=True)), edges, both_ways, defaults)


def _pajek_sections(nx: Any, text: str) -> Iterator[Any]:
    """A graph for each section, since networkx takes all that follow the first to be like it."""
    sections = []
    for part in re.split(r"(?m)^(?=\*)", text):
        lines = [x for line in part.split("\n") if (x := line.strip()) and x[0] != "%"]
        sections += [lines] if lines and not lines[0].lower().startswith("*network") else []
    (title, *named), *rest = sections
    count, *first_mode = map(int, title.split()[1:3])
    check_declared(count, count, sum(map(len, rest)) + len(named))
    by_number = {line.split()[0]: line for line in named if len(line.split()) > 1}
    vertices = [by_number.get(str(i), f"{i} {i}") for i in range(1, count + 1)]
    for title, *lines in rest or [["*arcs"]]:
        if (kind := title.split()[0].lower()) not in ("*arcs", "*edges"):
            raise ValueError(f"its section {kind} is not read; save it with *Arcs or *Edges")
        for fields in map(str.split, lines):
            is_edge = len(fields) > 1 and all(
                x.isdecimal() and 0 < int(x) <= count for x in fields[:2]
            )
            if not is_edge or not re.fullmatch(r"[-+\d.eE]*", "".join(fields[2:3])):
                raise ValueError(f"{' '.join(fields)[:60]!r} is not two vertices and a weight")
        graph = nx.parse_pajek([f"*vertices {count}", *vertices, kind, *lines])
        if len(graph) != count:
            raise ValueError("two of its vertices have the same label")
        for at, node in enumerate(graph if first_mode else ()):
            graph.nodes[node]["bipartite"] = int(at >= first_mode[0])
        yield graph


def _weights(parsed: _Parsed, options: Options) -> tuple[Table, Any]:
    """By the rule for a table, with a column for each attribute of the edges."""
    from jaxrank.files.arrow import to_arrow
    from jaxrank.files.columns import choose_weight
    from jaxrank.files.weights import read_weights

    names = list(dict.fromkeys(name for *_, about in parsed.edges for name in about))
    names = [name for name in names if name != "networkx_key"]

    def column(name: str, missing: str) -> Any:
        missing = parsed.defaults.get(name, missing)
        return to_arrow([str(about.get(name, missing)) for *_, about in parsed.edges])

    places = range(1, len(parsed.edges) + 1)
    table = Table([column(name, "") for name in names], names, places, options, unit="edge")
    if (weight := choose_weight(table, ())) is None:
        return table, None
    table.columns = [column(name, "1") if i == weight else None for i, name in enumerate(names)]
    return table, read_weights(table, weight)


def _labels(nodes: dict[Any, dict[str, Any]]) -> dict[Any, str]:
    """A node's id, unless the ids are serial numbers and every node has a name of its own."""
    if all(re.fullmatch(r"n?\d+", str(node)) for node in nodes):
        for attribute in ("label", "name"):
            names = {x: str(about[attribute]) for x, about in nodes.items() if attribute in about}
            if len(set(names.values())) == len(nodes):
                return names
    return {node: str(node) for node in nodes}
