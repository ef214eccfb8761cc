"""What column names and comments are known to mean."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from jaxrank.limits import check_size

MARKERS = ("#", "%")  # of comments
NUMBER = r"[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?"  # in any country's spelling

SOURCES = {"source", "src", "from", "start", "origin"}
TARGETS = {"target", "tgt", "dst", "dest", "destination", "to", "end"}
USERS = {"user", "customer"}
ITEMS = {"item", "movie", "product", "business", "book", "song", "track"}
WEIGHTS = {"weight", "weights", "rating", "count", "combinedscore"}
INDEXES = {"", "index", "unnamed0", "indexlevel0"}
ASIDES = INDEXES | {"id", "key", "label", "type", "kind", "timeset"}
ASIDES |= {"time", "timestamp", "ts", "date", "datetime", "year", "createdat"}


class Declared(NamedTuple):
    """What a file says of itself. None where it is silent."""

    undirected: bool | None = None
    bipartite: bool | None = None
    edges: int | None = None
    is_konect: bool = False  # split by any spaces, and a third column is the weight
    is_biogrid: bool = False  # unweighted and unquoted, with "-" for a missing name


def is_number(text: str) -> bool:
    return re.fullmatch(NUMBER, text.strip()) is not None


def key(name: str) -> str:
    """Without case or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def is_known(name: str) -> bool:
    return _role(name) in SOURCES | TARGETS | USERS | ITEMS | WEIGHTS | {"timestamp"}


def named_ends(names: Sequence[str]) -> tuple[int, int] | None:
    """The columns of an edge's two ends, if their names tell them from all the others."""
    keys, roles = [key(name) for name in names], [_role(name) for name in names]
    for words, first, second in [
        (keys, {"officialsymbolinteractora"}, {"officialsymbolinteractorb"}),
        (keys, {"source"}, {"target"}),
        (keys, {"protein1", "node1", "gene1", "nodea"}, {"protein2", "node2", "gene2", "nodeb"}),
        (roles, USERS, ITEMS),
        (roles, SOURCES, TARGETS),
    ]:
        found = [[i for i, word in enumerate(words) if word in side] for side in (first, second)]
        if len(found[0]) == len(found[1]) == 1:
            return found[0][0], found[1][0]
    return None


def declared_by_names(declared: Declared, names: Sequence[str], ends: Sequence[int]) -> Declared:
    keys, roles = {key(name) for name in names}, {_role(names[end]) for end in ends}
    if declared.is_biogrid or "combinedscore" in keys:
        return declared._replace(undirected=True)
    return declared._replace(bipartite=True) if roles & USERS and roles & ITEMS else declared


def declared_by_comments(comments: Sequence[str]) -> Declared:
    """By the conventions of KONECT, SNAP and BioGRID."""
    text, declared = "\n".join(comments), Declared()
    sizes = re.search(r"^# *Nodes: *(?P<rows>\d+)\s+Edges: *(?P<edges>\d+)", text, re.I | re.M)
    if konect := re.match(r"% *(sym|asym|bip)\b", text):
        declared = Declared(konect[1] == "sym", konect[1] == "bip", is_konect=True)
        sizes = re.match(r".*\n% *(?P<edges>\d+)\s+(?P<rows>\d+)\s+(?P<columns>\d+)", text)
    elif snap := re.search(r"^# *(un)?directed graph\b", text, re.I | re.M):
        declared = Declared(undirected=bool(snap[1]))
    if sizes:
        check_size("by its own account it", **{k: int(v) for k, v in sizes.groupdict().items()})
        declared = declared._replace(edges=int(sizes["edges"]))
    return declared


def is_biogrid(names: Sequence[str]) -> bool:
    return "officialsymbolinteractora" in map(key, names)


def _role(name: str) -> str:
    """`FromNodeId` is "from", and `user_id` is "user"."""
    return re.sub(r"(?<=.)(node)?(id)?$", "", key(name), count=1)
