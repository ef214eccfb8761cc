"""Pajek's format.

networkx reads it too, but takes every section to be like the first, passes over a weight that is no
number, and needs a line for each vertex.
"""

import re
from collections.abc import Hashable
from typing import NamedTuple

from jaxrank.base.limits import check_declared


class Parsed(NamedTuple):
    """A graph whose nodes and edges have attributes."""

    nodes: dict[Hashable, dict[str, object]]  # Each node's attributes are under its id.
    edges: list[tuple[Hashable, Hashable, dict[str, object]]]
    both_ways: list[bool]
    defaults: dict[str, object]  # These hold for an edge that lacks an attribute.


def parse_pajek(text: str) -> Parsed:
    found, section = Parsed({}, [], [], {}), ""
    for line in re.finditer(r"(?m)^[ \t]*([^\s%].*)", text):
        first, *rest = line[1].split()
        if first.startswith("*"):
            section = first.lower()
            if section == "*vertices" and not found.nodes:
                found.nodes.update(_vertices([int(x) for x in rest[:2]], text.count("\n")))
            elif not re.fullmatch(r"\*(network|(arcs|edges)(list)?)", section):
                raise ValueError(
                    f"its section {first} is not read; keep only *Vertices, *Arcs and *Edges"
                )
            continue
        is_list = section.endswith("list")
        ends = (
            [first] if section == "*vertices" else [first, *(rest if is_list else rest[:1] or [""])]
        )
        if not all(end in found.nodes for end in ends):
            raise ValueError(
                f"{line[1][:60]!r} lacks a vertex, or has one outside 1 to {len(found.nodes):,}"
            )
        if section == "*vertices":
            if label := re.match(r'\S+\s+(?:"([^"]*)"|(\S+))', line[1]):
                found.nodes[first] = {**found.nodes[first], "label": label[1] or label[2] or first}
            continue
        # What follows an edge may be a weight, or the name of a drawing attribute.
        has_weight = not is_list and len(rest) > 1 and not re.fullmatch("[a-z]{1,2}\\d?", rest[1])
        for target in ends[1:]:
            found.edges.append((first, target, {"weight": rest[1]} if has_weight else {}))
            found.both_ways.append(section.startswith("*edges"))
    return found


def _vertices(counts: list[int], lines: int) -> dict[Hashable, dict[str, object]]:
    """A second count is that of the first of two modes."""
    check_declared(counts[0], counts[0], lines)
    sides: list[dict[str, object]] = [
        {"bipartite": side} if len(counts) == 2 else {} for side in (0, 1)
    ]
    return {str(i): sides[i > counts[-1]] for i in range(1, counts[0] + 1)}
