"""Formats whose nodes and edges have attributes: GraphML, GEXF and GML by networkx, and Pajek."""

import io
import re
from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np

from jaxrank.base.extras import need
from jaxrank.files.edges import Listing, Network, merged
from jaxrank.files.options import Options
from jaxrank.files.pajek import Parsed, parse_pajek
from jaxrank.files.table import Table
from jaxrank.files.text import check_lines
from jaxrank.graphs.labels import Labels, as_names

if TYPE_CHECKING:
    import pyarrow as pa

HEAD = 2**16  # A format must show itself within this many characters.
GML_START = r"(?m)^ *graph\s*\[(?=\s*\w+\s)"
SIGNATURES = {
    "GraphML": r"\A\s*<(?s:.*)(?<=<)graphml[\s>]",
    "GEXF": r"\A\s*<(?s:.*)(?<=<)gexf[\s>]",
    "GML": GML_START,
    "Pajek": r"(?im)^\*vertices\s+\d",
}


def markup_format(text: str) -> str | None:
    return next((name for name, sign in SIGNATURES.items() if re.search(sign, text[:HEAD])), None)


def from_markup(name: str, text: str, options: Options) -> Network:
    """Nodes with no edge are kept."""
    need("pyarrow", f"reading {name}")
    if name in ("GML", "Pajek"):
        check_lines(text)
    parsed = parse_pajek(text) if name == "Pajek" else _parse(name, text)
    if not parsed.nodes:
        raise ValueError("it has no nodes")
    if options.undirected is False and any(parsed.both_ways):
        raise ValueError(f"its edges have no direction; drop {options.say('undirected', False)}")
    table, weights = _weights(parsed, options)
    table.notes.insert(0, name)
    both_ways = np.array(parsed.both_ways, bool) | bool(options.undirected)
    pairs, sides = [edge[:2] for edge in parsed.edges], [list(parsed.nodes)]

    if options.bipartite is not False and (columns := _second_side(parsed)):
        pairs = [(b, a) if a in columns else (a, b) for a, b in pairs]
        sides = [[x for x in parsed.nodes if (x in columns) == wanted] for wanted in (False, True)]
    elif options.bipartite and both_ways.any():
        raise ValueError(
            "it is undirected, and no `bipartite` attribute puts its nodes on two sides"
        )
    elif options.bipartite:
        sides = [list(dict.fromkeys(pair[end] for pair in pairs)) for end in (0, 1)]

    names = [_labels(side, parsed) for side in sides]
    numbers = [{node: at for at, node in enumerate(side)} for side in sides]
    rows, cols = (np.array([numbers[end][pair[end]] for pair in pairs], int) for end in (0, -1))
    kept, both_ways = table.kept(), both_ways & (len(sides) == 1)
    kept = np.ones(len(rows), bool) if kept is None else kept
    weights = None if weights is None else weights[kept]
    listing = Listing(
        rows[kept], cols[kept], weights, (names[0], names[-1]), both_ways[kept], table.notes
    )
    network = merged(listing, options)
    if len(sides) == 2 or both_ways.any() or options.bipartite is False or not pairs:
        return network
    is_source, is_target = (np.bincount(x, minlength=len(names[0])) > 0 for x in (rows, cols))
    return network._replace(ends=(is_source, is_target))


def _second_side(parsed: Parsed) -> set[Hashable]:
    """The nodes that networkx's attribute or igraph's marks, if every edge leads to one."""
    for attribute in ("bipartite", "type"):
        values = {node: about.get(attribute) for node, about in parsed.nodes.items()}
        if all(x in (0, 1, "0", "1") for x in values.values()):
            second = {node for node, x in values.items() if x in (1, "1")}
            if all((a in second) != (b in second) for a, b, _ in parsed.edges):
                return second
    return set()


def _parse(name: str, text: str) -> Parsed:
    nx = need("networkx", f"reading {name}")
    if "<!ENTITY" in text:
        raise ValueError("it defines XML entities, which can expand without limit")
    try:
        if name == "GML":
            graph = nx.parse_gml(_plain_gml(text), label=None)
        else:
            text = re.sub(r"(?s)\A\s*<\?xml[^>]*>|<!--.*?(-->|\Z)", "", text)
            read, plain = (
                (nx.read_gexf, _plain_gexf(text)) if name == "GEXF" else (nx.read_graphml, text)
            )
            graph = read(io.BytesIO(plain.encode()))
    except (
        nx.NetworkXError,
        SyntaxError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        raise ValueError(f"it is truncated, or not valid {name}: {error}") from error
    edges = list(graph.edges(data=True))
    for tag, count in [("node", len(graph)), ("edge", len(edges))]:
        if name != "GML" and count < (listed := len(re.findall(rf"<{tag}\s", text))):
            raise ValueError(
                f"only {count:,} of its {listed:,} {tag}s can be read; give each an id of its own, "
                "in one graph that is not nested"
            )
    both_ways = [not graph.is_directed()] * len(edges)
    return Parsed(
        dict(graph.nodes(data=True)), edges, both_ways, graph.graph.get("edge_default", {})
    )


def _plain_gml(text: str) -> str:
    """networkx refuses a repeated edge unless told of it, and reads 2e-05 as 2."""
    text = re.sub(
        r'"[^"]*"|(?<=\s)([+-]?\d++)(?=[eE][+-]?\d)', lambda x: x[0] + ".0" * bool(x[1]), text
    )
    has_repeats = re.search(r"(?m)^ *multigraph\s", text)
    return text if has_repeats else re.sub(GML_START, r"\g<0> multigraph 1", text, count=1)


def _plain_gexf(text: str) -> str:
    """networkx knows few of the namespaces, and mixes directions only by "mutual" edges."""
    text = re.sub(r'xmlns="[^"]*gexf[^"]*"', 'xmlns="http://www.gexf.net/1.2draft"', text, count=1)
    is_directed = 'defaultedgetype="directed"' in text
    if not is_directed and ' type="directed"' not in text:
        return text
    if not is_directed:
        text = re.sub(
            r"<graph\b",
            '<graph defaultedgetype="directed" ',
            re.sub(r'defaultedgetype="\w+"', "", text),
            count=1,
        )
        text = re.sub(r"<edge\s(?![^<>]*\btype=)", '<edge type="mutual" ', text)
    return text.replace(' type="undirected"', ' type="mutual"')


def _weights(parsed: Parsed, options: Options) -> tuple[Table, np.ndarray | None]:
    """Find the weights as in a table, with a column for each attribute of the edges."""
    from jaxrank.files.arrow import to_arrow
    from jaxrank.files.columns import choose_weight
    from jaxrank.files.weights import read_weights

    names = list(dict.fromkeys(name for *_, about in parsed.edges for name in about))
    names = [name for name in names if name != "networkx_key"]

    def column(name: str, missing: str) -> "pa.Array":
        default = parsed.defaults.get(name, missing)
        return to_arrow([str(about.get(name, default)) for *_, about in parsed.edges])

    places = range(1, len(parsed.edges) + 1)
    table = Table([column(name, "") for name in names], names, places, options, unit="edge")
    if (weight := choose_weight(table, ())) is None:
        return table, None
    table.columns = [column(name, "1") if i == weight else None for i, name in enumerate(names)]
    return table, read_weights(table, weight)


def _labels(side: list[Hashable], parsed: Parsed) -> Labels:
    """A node's id, unless the ids are serial numbers and every node has a name of its own."""
    names = ids = list(map(str, side))
    for attribute in ("name", "label"):
        given = [str(parsed.nodes[node].get(attribute, node)) for node in side]
        names = given if given != ids and len(set(given)) == len(side) else names
    is_serial = names is ids or all(re.fullmatch(r"n?\d+", x) for x in ids)
    return Labels(len(side), as_names(names if is_serial else ids))
