"""From columns of labels to numbered nodes and a list of edges."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jaxrank.files import vocabulary
from jaxrank.files.arrow import dictionary_encode, is_text, matches, to_arrow, to_numpy
from jaxrank.files.columns import choose_ends, choose_weight
from jaxrank.files.delimited import cleaned
from jaxrank.files.edges import Listing, Network, merged
from jaxrank.files.layout import Layout, cells_of
from jaxrank.files.options import Options
from jaxrank.files.table import Table
from jaxrank.files.vocabulary import Declared
from jaxrank.files.weights import read_weights
from jaxrank.labels import Labels, as_names


class Coded(NamedTuple):
    """A column as its distinct labels, and each row's place among them."""

    labels: Any
    codes: NDArray[np.int32]


def from_table(table: Table, as_text: bool) -> Network:
    """Unless `as_text`, labels that are numbers stay numbers."""
    if len(table.columns) < 2 or not len(table.places):
        raise ValueError("it has no edges: that takes two columns and a row")
    ends = choose_ends(table)
    weight = choose_weight(table, ends)
    if table.names:
        table.declared = vocabulary.declared_by_names(table.declared, table.names, ends)
    with ThreadPoolExecutor(2) as pool:
        sides = list(pool.map(lambda end: _coded(table.columns[end], as_text), ends))
    _reject_bad_labels(table, sides, ends)
    weights = None if weight is None else read_weights(table, weight)
    both_ways = _both_ways(table, ends)

    options = table.options
    if table.declared.is_biogrid and weight is None:
        options = replace(options, unweighted=True)
    if len(table.columns) > 2 or ends != (0, 1):
        table.notes.append(f"from {table.describe(ends[0])} to {table.describe(ends[1])}")
    table.notes.append("unweighted" if weight is None else f"weights in {table.describe(weight)}")
    if (kept := table.kept()) is not None:
        if not kept.any():
            raise ValueError("it has no edges: every row is bad")
        sides = [_coded(side.labels.take(side.codes[kept]), as_text) for side in sides]
        weights = None if weights is None else weights[kept]
        both_ways = both_ways[kept] if np.ndim(both_ways) else both_ways
    listing = _numbered(sides[0], sides[1], both_ways, table.declared, options)
    return merged(listing._replace(weights=weights, notes=table.notes), options)


def from_adjacency(text: str, layout: Layout, options: Options) -> Network:
    """Each line is a node, and then its neighbours."""
    body, notes = cleaned(text, layout, options)
    lines, delimiter = body.split("\n"), layout.delimiter
    if '"' in body:
        lists = pa.array([cells_of(line, delimiter) for line in lines])
    else:
        lists = pc.split_pattern(to_arrow(lines), delimiter)
    cells, line = pc.utf8_trim_whitespace(lists.flatten()), to_numpy(lists.value_parent_indices())
    filled, first = to_numpy(pc.binary_length(cells)) > 0, np.diff(line, prepend=-1) > 0
    is_owner, has_owner = filled & first, np.zeros(len(lines), bool)
    has_owner[line[is_owner]] = True

    table = Table([], None, [], options, unit="line", notes=[*notes, "lists of neighbours"])
    orphans = np.unique(line[filled & ~has_owner[line]]) + layout.start.number
    table.reject(orphans.tolist(), "a name is empty")
    table.kept()
    is_neighbour = filled & ~first & has_owner[line]
    owners, neighbours = (_coded(cells.filter(to_arrow(x)), True) for x in (is_owner, is_neighbour))
    owners = owners._replace(codes=owners.codes[(has_owner.cumsum() - 1)[line[is_neighbour]]])
    both_ways = layout.declared.undirected if options.undirected is None else options.undirected
    listing = _numbered(owners, neighbours, bool(both_ways), layout.declared, options)
    return merged(listing._replace(notes=table.notes), options)


def _coded(column: Any, as_text: bool) -> Coded:
    labels, codes = dictionary_encode(column)
    if as_text and pa.types.is_floating(labels.type):
        with suppress(pa.ArrowInvalid):  # pandas makes floats of ids once one is missing
            labels = labels.cast(pa.int64())
    if as_text or is_text(labels):
        trimmed = pc.utf8_trim_whitespace(labels.cast(pa.large_string()))
        if not trimmed.equals(labels := labels.cast(pa.large_string())):
            labels, places = _coded(trimmed, as_text)
            codes = places[codes]
    return Coded(labels, codes)


def _reject_bad_labels(table: Table, sides: list[Coded], ends: tuple[int, int]) -> None:
    def where(side: Coded, pattern: str) -> Any:
        if not is_text(side.labels):
            return np.False_
        bad = matches(
            side.labels.fill_null("?") if side.labels.null_count else side.labels, pattern
        )
        return bad[side.codes] if bad.any() else np.False_

    empty = np.zeros(len(table.places), bool)
    for side in sides:
        empty |= where(side, "^-?$" if table.declared.is_biogrid else "^$")
        if (missing := to_numpy(pc.is_null(side.labels, nan_is_null=True))).any():
            empty |= missing[side.codes]
    table.reject_where(empty, "a name is empty")
    if table.delimiter is not None:
        broken = where(sides[0], "\n") | where(sides[1], "\n")
        table.reject_where(broken, "a quoted name runs over the line's end", "close the quote")
    if table.names and table.delimiter is not None:
        first, second = (
            where(x, rf"^\Q{table.names[i]}\E$") for x, i in zip(sides, ends, strict=True)
        )
        table.reject_where(first & second, "the header comes again")


def _both_ways(table: Table, ends: tuple[int, int]) -> Any:
    """By the user, or else by Gephi's column of types, or else by the file's own account."""
    if table.options.undirected is not None:
        return table.options.undirected
    for i, name in enumerate(table.names or ()):
        if vocabulary.key(name) == "type" and i not in ends and is_text(table.columns[i]):
            types = _coded(table.columns[i], as_text=True)
            words = np.array([(word or "").casefold() for word in types.labels.to_pylist()])
            if "undirected" in words:
                odd = ~np.isin(words, ["undirected", "directed"])[types.codes]
                table.reject_where(odd, "the type is neither Directed nor Undirected")
                return (words == "undirected")[types.codes]
    return bool(table.declared.undirected)


def _numbered(
    sources: Coded, targets: Coded, both_ways: Any, declared: Declared, options: Options
) -> Listing:
    def named(labels: Any) -> Labels:
        whole = pa.types.is_integer(labels.type)
        return Labels(len(labels), to_numpy(labels) if whole else as_names(labels.to_pylist()))

    bipartite = declared.bipartite if options.bipartite is None else options.bipartite
    if bipartite:
        rows, cols = named(sources.labels), named(targets.labels)
        mixed_up = np.any(both_ways) and not declared.bipartite
        if mixed_up and (shared := set(rows.values) & set(cols.values)):
            raise ValueError(
                f"it is undirected and has {min(shared)!r} at both ends, so it has no two sides; "
                f"to take each column as a side, pass {options.say('undirected', False)}"
            )
        return Listing(sources.codes, targets.codes, None, (rows, cols), False)

    try:
        parts = [pa.Table.from_arrays([x.labels], ["label"]) for x in (sources, targets)]
        labels, places = _coded(pa.concat_tables(parts, promote_options="permissive")[0], False)
    except pa.ArrowTypeError:
        raise ValueError(
            f"the sources are {sources.labels.type} and the targets {targets.labels.type}; "
            f"give them one type, or pass {options.say('bipartite', True)}"
        ) from None
    nodes, cols_at = named(labels), places[len(sources.labels) :]
    # The sources come first and are distinct, so they keep their numbers.
    return Listing(sources.codes, cols_at[targets.codes], None, (nodes, nodes), both_ways)
