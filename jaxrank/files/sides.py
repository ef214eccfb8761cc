"""The one rule for whether two columns of labels are one kind of node or two."""

import re
from typing import TYPE_CHECKING

from jaxrank.files.options import Options
from jaxrank.files.table import Table

if TYPE_CHECKING:
    import pyarrow as pa

SAMPLE = 1000  # This many of the shared labels are looked at.
# It takes this share of the smaller column's labels, since a user may have a film's name.
ENOUGH_SHARED = 0.1


def stated_sides(table: Table) -> bool | None:
    """True if the user or else the file says that there are two kinds, and False if one."""
    said = table.options.bipartite
    return table.declared.bipartite if said is None else said


def shows_one_kind(table: Table, shared: "pa.Array", fewest: int) -> bool:
    """Where nothing is stated: whether the labels that are `shared` by both columns settle it.

    A name in both columns is one node. A number in both may be user 1 and item 1. If it is not
    settled, the ranker decides, but only where that cannot mislead or where the file has no means
    to say more: with no shared label, or in a bare list of edges. Otherwise this asks.
    """
    sample = shared.slice(0, SAMPLE).to_pylist()
    if not sample:
        return False
    names = sum(not re.fullmatch(r"[+-]?\d+(\.0)?", str(label)) for label in sample)
    if len(shared) * names / len(sample) >= ENOUGH_SHARED * fewest:
        return True
    if table.names or len(table.columns) > 3:
        raise ValueError(
            f"{sample[0]!r} stands at both ends of edges, and {question(table.options)}"
        )
    # Only between nodes of one kind does an edge have a direction to state.
    return table.options.undirected is not None


def question(options: Options) -> str:
    return (
        "nothing says whether the sources and the targets are two kinds of node, like users and "
        f"items, or one; pass {options.either('bipartite')}"
    )
