"""The few column names and comments whose meaning is settled. All else is asked."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from jaxrank.base.limits import check_size

MARKERS = ("#", "%")  # A comment begins with one of these.
# This matches a number in any country's spelling.
NUMBER = r"[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?"

BIOGRID = "officialsymbolinteractora", "officialsymbolinteractorb"
NUMBERED = "(protein|node|gene)[1a]", "(protein|node|gene)[2b]"
USER_AND_ITEM = "user|customer", "item|movie|product|business|book|song|track"
FROM_AND_TO = "source|src|from|start|origin", "target|tgt|dst|dest|destination|to|end"
# The surest come first.
ENDS = (BIOGRID, ("source", "target"), NUMBERED, USER_AND_ITEM, FROM_AND_TO)
WEIGHT = "weights?|rating|count|combinedscore"
# pandas and R give these names to the column that numbers their rows.
UNNAMED = r"|unnamed\d|indexlevel\d"
ROW_NUMBER = rf"{UNNAMED}|index|id"
# Among numbers these stand for a missing value, but among names they are labels.
MISSING = r"NA|N/A|nan|NaN|NULL|null|None|\\N"
TIME = "time(stamp)?|ts|date(time)?|year|createdat"


class Declared(NamedTuple):
    """What a file says of itself. None where it is silent."""

    undirected: bool | None = None
    bipartite: bool | None = None
    edges: int | None = None
    is_konect: bool = False  # Fields are split by any spaces, and a third column is the weight.
    is_biogrid: bool = False  # It has no weights and no quotes, and "-" stands for a missing name.


def is_number(text: str) -> bool:
    return re.fullmatch(NUMBER, text.strip()) is not None


def key(name: str) -> str:
    """The name without case or punctuation, and without a type as in `user_id:token`."""
    return re.sub(r"(?<=\w):[a-z]+$|[\W_]", "", name.casefold())


def means(name: str, words: str) -> bool:
    return re.fullmatch(words, key(name)) is not None


def named_ends(names: Sequence[str]) -> tuple[int, int] | None:
    """The columns of an edge's two ends, if their names tell them from all the others."""
    for pair in ENDS:
        for suffix in ("", "(node)?(id)?"):
            first, second = (
                [i for i, name in enumerate(names) if means(name, f"({words}){suffix}")]
                for words in pair
            )
            if len(first) == len(second) == 1:
                return first[0], second[0]
    return None


def declared_by_names(declared: Declared, names: Sequence[str], ends: Sequence[int]) -> Declared:
    def ends_are(pair: tuple[str, str]) -> bool:
        return all(any(means(names[i], f"({x})(node)?(id)?") for i in ends) for x in pair)

    is_string = ends_are(NUMBERED) and any(means(name, "combinedscore") for name in names)
    if declared.is_biogrid or is_string:
        return declared._replace(undirected=True, bipartite=False)
    if ends_are(USER_AND_ITEM):
        return declared._replace(bipartite=True)
    return declared._replace(bipartite=False) if any(map(ends_are, ENDS)) else declared


def declared_by_comments(comments: Sequence[str]) -> Declared:
    """What the comments say, by the conventions of KONECT and SNAP."""
    text, declared = "\n".join(comments), Declared()
    sizes = re.search(r"^# *Nodes: *(?P<rows>\d+)\s+Edges: *(?P<edges>\d+)", text, re.I | re.M)
    if konect := re.match(r"% *(sym|asym|bip)\b", text):
        declared = Declared(konect[1] == "sym", konect[1] == "bip", is_konect=True)
        sizes = re.match(r".*\n% *(?P<edges>\d+)\s+(?P<rows>\d+)\s+(?P<columns>\d+)", text)
    elif snap := re.search(r"^# *(un)?directed graph\b", text, re.I | re.M):
        declared = Declared(undirected=bool(snap[1]), bipartite=False)
    if sizes:
        check_size("by its own account it", **{k: int(v) for k, v in sizes.groupdict().items()})
        declared = declared._replace(edges=int(sizes["edges"]))
    return declared
