"""From columns of labels to numbered nodes and a list of edges."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jaxrank.files import vocabulary
from jaxrank.files.arrow import dictionary_encode, is_text, matches, to_arrow, to_numpy
from jaxrank.files.columns import choose_ends, choose_weight, kind
from jaxrank.files.delimited import cleaned
from jaxrank.files.edges import Listing, Network, merged
from jaxrank.files.layout import Layout, cells_of
from jaxrank.files.options import Options
from jaxrank.files.sides import shows_one_kind, stated_sides
from jaxrank.files.table import Table
from jaxrank.files.weights import read_weights
from jaxrank.graphs.labels import Labels, as_names

SCIENTIFIC = r"[1-9](\.\d{1,4})?e\+(0[5-9]|1[0-5])"  # R writes 100000 as 1e+05.


class Coded(NamedTuple):
    """A column as its distinct labels, and each row's place among them."""

    labels: pa.Array
    codes: NDArray[np.int32]


def from_table(table: Table, as_text: bool) -> Network:
    """Unless `as_text`, labels that are numbers stay numbers."""
    if len(table.columns) < 2 or not len(table.places):
        raise ValueError("it has no edges: that takes two columns and a row")
    ends = choose_ends(table)
    if nested := [end for end in ends if end in table.nested]:
        raise ValueError(
            f"{table.describe(nested[0])} holds lists or records; give each edge a row"
        )
    weight = choose_weight(table, ends)
    if table.names:
        table.declared = vocabulary.declared_by_names(table.declared, table.names, ends)
    with ThreadPoolExecutor(2) as pool:
        sides = list(pool.map(lambda end: _coded(table.columns[end], as_text), ends))
    are_numbers = _are_whole_numbers(sides)
    _reject_bad_labels(table, sides, ends, are_numbers)
    if len(table.columns) > 2 or ends != (0, 1):
        table.notes.append(f"from {table.describe(ends[0])} to {table.describe(ends[1])}")
    weights = None if weight is None else read_weights(table, weight)
    both_ways = _both_ways(table, ends)
    if table.declared.is_biogrid and weight is None:
        table.options = replace(table.options, unweighted=True)
    if (kept := table.kept()) is not None:
        if not kept.any():
            raise ValueError("it has no edges: every row is bad")
        sides = [_coded(side.labels.take(side.codes[kept]), as_text) for side in sides]
        weights = None if weights is None else weights[kept]
        both_ways = both_ways[kept] if isinstance(both_ways, np.ndarray) else both_ways
    sides = _with_one_spelling(sides) if are_numbers else sides
    headings = tuple(str(table.names[end]) for end in ends) if table.names else ()
    weighed_by: str | bool = not table.options.unweighted
    if weighed_by and table.names and weight is not None:
        weighed_by = str(table.names[weight])
    network = _network(table, sides, weights, both_ways)
    return network._replace(headings=headings, weighed_by=weighed_by)


def from_adjacency(text: str, layout: Layout, options: Options) -> Network:
    """Each line is a node and then its neighbours, which in SIF follow the name of a relation."""
    body, layout, notes = cleaned(text, layout, options)
    lines, delimiter = body.split("\n"), layout.delimiter
    if '"' in body:
        lists = pa.array([cells_of(line, delimiter) for line in lines])
    else:
        lists = pc.split_pattern(to_arrow(lines), delimiter)
    cells, line = pc.utf8_trim_whitespace(lists.flatten()), to_numpy(lists.value_parent_indices())
    filled, first = to_numpy(pc.binary_length(cells)) > 0, np.diff(line, prepend=-1) > 0
    is_owner, has_owner = filled & first, np.zeros(len(lines), bool)
    has_owner[line[is_owner]] = True

    is_sif = layout.form == "sif"
    places = range(layout.start.number, layout.start.number + len(lines))
    declared = layout.declared._replace(bipartite=bool(layout.declared.bipartite))
    notes.append("SIF" if is_sif else "lists of neighbours")
    table = Table([], None, places, options, declared, unit="line", notes=notes)
    counts = np.bincount(line[filled], minlength=len(lines))
    table.reject_where((counts > 0) & ~has_owner, "a name is empty")
    table.reject_where((counts == 2) & is_sif, "a relation has no target")
    table.kept()
    is_neighbour = filled & ~first & has_owner[line] & ~(np.roll(first, 1) & is_sif)
    owners, neighbours = (_coded(cells.filter(to_arrow(x)), True) for x in (is_owner, is_neighbour))
    owners = owners._replace(codes=owners.codes[(has_owner.cumsum() - 1)[line[is_neighbour]]])
    return _network(table, [owners, neighbours], None, _both_ways(table, ()))


def from_grid(table: Table) -> Network:
    """A matrix as text, where a blank is 0. With the same labels on both axes it has one side."""
    names, columns, count = table.names, list(table.columns), len(table.places)
    has_labels = not names[0] if names else kind(table, 0) == "text"
    row_labels = [x.strip() for x in columns.pop(0).to_pylist()] if has_labels else None
    col_labels = list(names[has_labels:] if names else map(str, range(len(columns))))
    if col_labels[-1] == "":  # Each line ends in its delimiter.
        del col_labels[-1], columns[-1]
    if row_labels is None or (not names and count == len(columns)):
        same = row_labels or col_labels
        row_labels, col_labels = (
            (same, same) if count == len(columns) else (list(map(str, range(count))), col_labels)
        )
    is_one_kind = table.options.bipartite is False and len(row_labels) == len(col_labels)
    # R labels the rows 1, 2, 3 and the same columns V1, V2, V3.
    if is_one_kind and not set(row_labels) & set(col_labels):
        col_labels = row_labels
    for axis in (row_labels, col_labels):
        if len(set(axis) - {""}) != len(axis):
            raise ValueError("as a matrix, it has a label that is empty or comes twice")

    cells = pc.utf8_trim_whitespace(
        pa.chunked_array([x for column in columns for x in column.chunks])
    )
    filled = np.flatnonzero(~matches(cells, r"^0?$"))
    cols, rows = np.divmod(filled, count)
    table.notes.append("a matrix")
    table.declared = table.declared._replace(bipartite=set(row_labels) != set(col_labels))
    places = np.asarray(table.places)[rows]
    table = replace(table, columns=[cells.take(to_arrow(filled))], names=None, places=places)
    weights, kept = read_weights(table, 0), table.kept()
    kept = (weights != 0) if kept is None else (weights != 0) & kept
    sides = [Coded(to_arrow(row_labels), rows[kept]), Coded(to_arrow(col_labels), cols[kept])]
    return _network(table, sides, weights[kept], _both_ways(table, ()))


def _coded(column: pa.ChunkedArray, as_text: bool) -> Coded:
    labels, codes = dictionary_encode(column)
    if pa.types.is_floating(labels.type):
        labels = pc.if_else(pc.is_nan(labels), None, labels)
        with suppress(pa.ArrowInvalid):  # pandas makes floats of ids once one is missing.
            labels = labels.cast(pa.int64()) if as_text else labels
    if as_text or is_text(labels):
        trimmed = pc.utf8_trim_whitespace(labels.cast(pa.large_string()))
        if not trimmed.equals(labels := labels.cast(pa.large_string())):
            labels, places = _coded(trimmed, as_text)
            codes = places[codes]
    return Coded(labels, codes)


def _are_whole_numbers(sides: list[Coded]) -> bool:
    """Whether each label is a whole number, in any spelling of pandas or R, or else is missing."""
    pattern = rf"^(-?\d+(\.0)?|{SCIENTIFIC}|{vocabulary.MISSING}|)$"
    labels = [side.labels.drop_null() for side in sides]
    if not all(map(is_text, labels)) or all(pc.all(pc.ascii_is_decimal(x)).as_py() for x in labels):
        return False
    has_digits = any(matches(x.slice(0, 9), r"\d").any() for x in labels)
    return has_digits and all(
        matches(x, pattern).all() for x in (*(y.slice(0, 9) for y in labels), *labels)
    )


def _with_one_spelling(sides: list[Coded]) -> list[Coded]:
    """Spell labels that are whole numbers with digits alone."""

    def respelled(side: Coded) -> Coded:
        labels = pc.replace_substring_regex(side.labels, r"\.0$", "")
        if (rounded := matches(labels, "e")).any():
            plain = [f"{float(x):.0f}" for x in labels.filter(to_arrow(rounded)).to_pylist()]
            labels = pc.replace_with_mask(labels, to_arrow(rounded), to_arrow(plain))
        labels, places = _coded(labels, as_text=True)
        return Coded(labels, places[side.codes])

    return list(map(respelled, sides))


def _reject_bad_labels(
    table: Table, sides: list[Coded], ends: tuple[int, int], are_numbers: bool
) -> None:
    def where(side: Coded, pattern: str) -> np.ndarray | np.bool_:
        # A pattern is slow to match, and none of these matches a label that is only digits.
        if not is_text(side.labels) or pc.all(pc.ascii_is_decimal(side.labels)).as_py():
            return np.False_
        bad = matches(
            side.labels.fill_null("?") if side.labels.null_count else side.labels, pattern
        )
        return bad[side.codes] if bad.any() else np.False_

    empty = np.zeros(len(table.places), bool)
    for side in sides:
        empty |= where(side, "^-?$" if table.declared.is_biogrid else "^$")
        empty |= are_numbers and where(side, f"^({vocabulary.MISSING})$")
        if (missing := to_numpy(pc.is_null(side.labels, nan_is_null=True))).any():
            empty |= missing[side.codes]
    table.reject_where(empty, "a name is empty")
    if table.delimiter is not None:
        broken = np.asarray(where(sides[0], "\n") | where(sides[1], "\n"))
        table.reject_where(
            broken, "a quoted name runs over the line's end", "close the quote", are_edges=True
        )
    if table.names and table.delimiter is not None:
        names = [to_arrow([table.names[end]])[0] for end in ends]
        found = [pc.index(x.labels, name).as_py() for x, name in zip(sides, names, strict=True)]
        first, second = (at >= 0 and x.codes == at for x, at in zip(sides, found, strict=True))
        table.reject_where(np.logical_and(first, second), "the header comes again")


def _both_ways(table: Table, ends: Sequence[int]) -> bool | np.ndarray:
    """Which edges are undirected: by the user, by Gephi's column of types, or by the format."""
    if table.options.undirected is not None:
        return table.options.undirected
    for i, name in enumerate(table.names or ()):
        if vocabulary.key(name) == "type" and i not in ends and is_text(table.columns[i]):
            types = _coded(table.columns[i], as_text=True)
            words = np.array([(word or "").casefold() for word in types.labels.to_pylist()])
            if "undirected" in words:
                odd = ~np.isin(words, ["undirected", "directed"])[types.codes]
                table.reject_where(
                    odd, "the type is neither Directed nor Undirected", are_edges=True
                )
                return (words == "undirected")[types.codes]
    return bool(table.declared.undirected)


def _network(
    table: Table, sides: Sequence[Coded], weights: np.ndarray | None, both_ways: bool | np.ndarray
) -> Network:
    (sources, targets), options, stated = sides, table.options, stated_sides(table)

    def named(labels: pa.Array) -> Labels:
        if pa.types.is_integer(labels.type):
            return Labels(len(labels), to_numpy(labels))
        names = labels.to_pylist()
        return Labels(
            len(names), as_names(map(table.objects.get, names, names) if table.objects else names)
        )

    if stated:
        rows, cols = named(sources.labels), named(targets.labels)
        mixed_up = np.any(both_ways) and not table.declared.bipartite
        if mixed_up and (shared := set(rows.values) & set(cols.values)):
            raise ValueError(
                f"it is undirected and has {min(shared)!r} at both ends, so it has no two sides; "
                f"to take each column as a side, pass {options.say('undirected', False)}"
            )
        listing = Listing(sources.codes, targets.codes, weights, (rows, cols), False, table.notes)
        return merged(listing, options)

    # The sources come first and are distinct, so they keep their numbers.
    labels, places = _coded(_joined(sources.labels, targets.labels, options), False)
    nodes, cols_at = named(labels), places[len(sources.labels) :]
    is_source, is_target = np.arange(len(nodes)) < len(sources.labels), np.zeros(len(nodes), bool)
    is_target[cols_at] = True
    in_both, fewest = is_source & is_target, min(len(sources.labels), len(targets.labels))
    is_settled = stated is not None or shows_one_kind(
        table, labels.filter(to_arrow(in_both)), fewest
    )
    listing = Listing(
        sources.codes, cols_at[targets.codes], weights, (nodes, nodes), both_ways, table.notes
    )
    could_be_sides = options.bipartite is None and not in_both.all()
    could_be_sides &= not (np.any(both_ways) and in_both.any())
    ends = (is_source, is_target) if could_be_sides else None
    matrix, names, summary, *_ = merged(listing, options)
    summary += ", one kind of node assumed" if in_both.any() and not is_settled else ""
    return Network(matrix, names, summary, ends, is_settled)


def _joined(sources: pa.Array, targets: pa.Array, options: Options) -> pa.ChunkedArray:
    """The sources and then the targets, in one type that holds both exactly."""
    if sources.type == targets.type:
        return pa.chunked_array([sources, targets])
    if all(pa.types.is_integer(x.type) or pa.types.is_floating(x.type) for x in (sources, targets)):
        for common in (pa.int64(), pa.uint64(), pa.float64()):
            with suppress(pa.ArrowInvalid):
                return pa.chunked_array([sources.cast(common), targets.cast(common)])
    raise ValueError(
        f"the sources are {sources.type} and the targets {targets.type}; "
        f"give them one type, or pass {options.say('bipartite', True)}"
    )
