"""Which columns of a table are the ends of an edge, and which is its weight."""

import re
from collections.abc import Sequence

from jaxrank.files import vocabulary
from jaxrank.files.table import Table
from jaxrank.files.vocabulary import is_number, key

SAMPLE = 1000  # rows
DATE = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T].*)?"
# Years, dates such as 20240131, and seconds to nanoseconds from 1973 to 2039.
TIMESTAMP = (
    r"(19|20)\d\d([01]\d[0-3]\d(\d{6})?)?|([1-9]\d{8}|(1\d|2[01])\d{8})(\d{3}){0,3}([.,]\d+)?"
)


def choose_ends(table: Table) -> tuple[int, int]:
    options, everything = table.options, range(len(table.columns))
    if options.source is not None and options.target is not None:
        source, target = (
            find(table, "source", options.source),
            find(table, "target", options.target),
        )
        if source == target:
            raise ValueError(f"{table.describe(source)} cannot be both the source and the target")
        return source, target
    weight = None if options.weight is None else find(table, "weight", options.weight)
    names = [key(name) for name in table.names] if table.names else ["?"] * len(everything)
    free = [i for i in everything if i != weight and names[i] not in vocabulary.WEIGHTS]
    if len(unindexed := [i for i in free if names[i] not in vocabulary.INDEXES]) >= 2:
        free = unindexed
    named = vocabulary.named_ends(table.names) if table.names else None
    ends = named or tuple(free[:2])
    rivals = [i for i in free if i not in ends and names[i] not in vocabulary.ASIDES]
    if len(ends) < 2 or (rivals and _could_mislead(table, ends, rivals, names, bool(named))):
        raise ValueError(
            f"the columns of an edge's ends are not evident among {table.listed()}; "
            f"pass {options.say('source')} and {options.say('target')}"
        )
    return ends[0], ends[1]


def _could_mislead(
    table: Table, ends: Sequence[int], rivals: Sequence[int], names: Sequence[str], named: bool
) -> bool:
    """Other columns could as well hold the labels."""
    kinds = [kind(table, i) for i in ends]
    if named:  # `start` and `end` are often times
        is_sure = {names[i] for i in ends} == {"source", "target"} or len(rivals) < 2
        return not is_sure and {"date", "timestamp"} >= set(kinds)
    # As in `1 binds 2`.
    is_relation = kinds[1] == "text" and kinds[0] == kind(table, rivals[0]) == "number"
    return (
        any(kind(table, i) == "text" for i in rivals)
        or any(names[i] in vocabulary.ASIDES for i in ends)
        or "date" in kinds
        or (kinds == ["timestamp", "number"] and not table.names)
        or (is_relation and len(table.columns[ends[1]].unique()) == 1 < len(table.places))
    )


def choose_weight(table: Table, ends: Sequence[int]) -> int | None:
    options, declared = table.options, table.declared
    if options.weight is not None:
        if (weight := find(table, "weight", options.weight)) in ends:
            raise ValueError(f"{table.describe(weight)} cannot be both a label and the weight")
        return weight
    others = [i for i in range(len(table.columns)) if i not in ends]
    if options.unweighted or declared.is_biogrid or not others:
        return None
    if declared.is_konect:
        return others[0]

    if table.names:
        named = [i for i in others if key(table.names[i]) in vocabulary.WEIGHTS]
        if len(filled := [i for i in named if kind(table, i) != "empty"]) == 1:
            return filled[0]
        others = filled or [i for i in others if key(table.names[i]) not in vocabulary.ASIDES]
    kinds = {i: kind(table, i) for i in others}
    numeric = [i for i in others if kinds[i] == "number"]
    if not table.names and numeric == [2]:
        return 2
    if doubtful := numeric or [i for i in others if kinds[i] == "timestamp"]:
        like = "" if numeric else ", which looks like timestamps,"
        raise ValueError(
            f"{table.describe(doubtful[0])}{like} might be the weight; "
            f"pass {options.say('weight')} with one of {table.listed()}, "
            f"or {options.say('unweighted', True)}"
        )
    return None


def find(table: Table, option: str, wanted: str | int) -> int:
    """By name, in any case, or by position."""
    names, options = list(table.names or ()), table.options
    if isinstance(wanted, str):
        for same in (str, key):
            if len(found := [i for i, x in enumerate(names) if same(x) == same(wanted)]) == 1:
                return found[0]
    position = int(wanted) if isinstance(wanted, int) or wanted.isdecimal() else -1
    if not 0 <= position - options.as_flags < len(table.columns):
        raise ValueError(
            f"{options.say(option, wanted)} is not one of the columns {table.listed()}"
        )
    return position - options.as_flags


def kind(table: Table, column: int) -> str:
    """What most of its first values are: "empty", "date", "timestamp", "number" or "text"."""
    sample = table.columns[column].slice(0, SAMPLE).to_pylist()
    values = [text for x in sample if x is not None and (text := str(x).strip())]
    if not values:
        return "empty" if len(sample) < SAMPLE or _is_empty(table, column) else "number"
    for name, pattern in [("date", DATE), ("timestamp", TIMESTAMP)]:
        if 2 * sum(bool(re.fullmatch(pattern, value)) for value in values) > len(values):
            return name
    return "number" if 2 * sum(map(is_number, values)) >= len(values) else "text"


def _is_empty(table: Table, column: int) -> bool:
    return not any(table.columns[column].unique().slice(0, 3).to_pylist())
