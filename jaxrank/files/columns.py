"""Which columns of a table are the ends of an edge, and which is its weight."""

import re
from collections.abc import Sequence

from jaxrank.files import vocabulary
from jaxrank.files.table import Table
from jaxrank.files.vocabulary import is_number, key, means

SAMPLE = 1000  # A column's kind is told from this many rows.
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
    names = table.names or ["column"] * len(everything)
    free = [i for i in everything if i != weight and not means(names[i], vocabulary.WEIGHT)]
    if len(with_names := [i for i in free if not means(names[i], vocabulary.UNNAMED)]) >= 2:
        free = with_names
    named = vocabulary.named_ends(names)
    ends = named or tuple(free[:2])
    rivals = [i for i in free if i not in ends]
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
    if named:  # Columns named `start` and `end` are often times.
        is_sure = {key(names[i]) for i in ends} == {"source", "target"} or len(rivals) < 2
        return not is_sure and {"date", "timestamp"} >= set(kinds)
    # As in `1 binds 2`, where the relations are fewer than the targets.
    is_relation = [*kinds, kind(table, rivals[0])] == ["number", "text", "number"]
    return (
        any(kind(table, i) == "text" for i in rivals)
        or any(means(names[i], f"{vocabulary.ROW_NUMBER}|{vocabulary.TIME}") for i in ends)
        or "date" in kinds
        or (kinds == ["timestamp", "number"] and not table.names)
        or (is_relation and _distinct(table, ends[1]) < _distinct(table, rivals[0]))
    )


def _distinct(table: Table, column: int) -> int:
    return len(table.columns[column].unique())


def choose_weight(table: Table, ends: Sequence[int]) -> int | None:
    """The column of weights, if there is one. `ends` are the columns of labels."""
    options, declared, names = table.options, table.declared, table.names
    if options.weight is not None:
        if (weight := find(table, "weight", options.weight)) in ends:
            raise ValueError(f"{table.describe(weight)} cannot be both a label and the weight")
        return weight
    others = [i for i in range(len(table.columns)) if i not in ends]
    if options.unweighted or declared.is_biogrid or not others:
        return None
    if declared.is_konect:
        return others[0]

    kinds = {i: kind(table, i) for i in others}
    if names:
        named = [i for i in others if means(names[i], vocabulary.WEIGHT) and kinds[i] != "empty"]
        if len(named) == 1:
            return named[0]
        times = [i for i in others if kinds[i] == "timestamp" and means(names[i], vocabulary.TIME)]
        numbering = [i for i in others if means(names[i], vocabulary.ROW_NUMBER)]
        others = named or [i for i in others if i not in times + numbering]
    numeric = [i for i in others if kinds[i] == "number"]
    if not names and numeric == [len(ends)]:
        return len(ends)
    if doubtful := numeric or [i for i in others if kinds[i] == "timestamp"]:
        like = "" if numeric else ", which looks like timestamps,"
        raise ValueError(
            f"{table.describe(doubtful[0])}{like} might be the weight; "
            f"pass {options.say('weight')} with one of {table.listed()}, "
            f"or {options.say('unweighted', True)}"
        )
    return None


def find(table: Table, option: str, wanted: str | int) -> int:
    """The column that an option asks for: by name, in any case, or by position."""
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
    values = [value for value in values if not re.fullmatch(vocabulary.MISSING, value)]
    if not values:
        return "empty" if len(sample) < SAMPLE or _is_empty(table, column) else "number"
    for name, pattern in [("date", DATE), ("timestamp", TIMESTAMP)]:
        if 2 * sum(bool(re.fullmatch(pattern, value)) for value in values) > len(values):
            return name
    return "number" if 2 * sum(map(is_number, values)) >= len(values) else "text"


def _is_empty(table: Table, column: int) -> bool:
    return not any(table.columns[column].unique().slice(0, 3).to_pylist())
