"""From the lines of a text file to columns of text."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxrank.base.limits import MAX_LINE
from jaxrank.files.arrow import to_arrow, to_numpy
from jaxrank.files.edges import counted
from jaxrank.files.layout import (
    SAMPLE_CHARACTERS,
    UNUSED,
    Layout,
    cells_of,
    is_plainly_a_comment,
    is_url_encoded,
)
from jaxrank.files.options import Options
from jaxrank.files.table import Table
from jaxrank.files.vocabulary import MARKERS

BLOCK = 2**22  # Arrow parses this many bytes at a time.
QUOTED = r'"(?:[^"]++|"")*+"'


def read_table(text: str, layout: Layout, options: Options) -> Table:
    """One row for each line that is not empty, a comment or refused."""
    body, layout, notes = cleaned(text, layout, options)
    columns, misfits = _parse(body, layout, threads=True)
    if misfits:  # Only on one thread does Arrow give the numbers of these rows.
        columns, misfits = _parse(body, layout, threads=False)
    first = layout.start.number
    lines: range | np.ndarray = range(first, first + len(columns[0]) + len(misfits))
    numbers = [row.number - 1 for row in misfits]
    if '"' in body and len(lines) != body.count("\n"):
        breaks = np.zeros(len(lines), np.int64)
        breaks[numbers] = [row.text.count("\n") for row in misfits]
        fitting = np.delete(np.arange(len(lines)), numbers)
        breaks[fitting] = sum(to_numpy(pc.count_substring(x, "\n")) for x in columns)
        lines = np.asarray(lines) + breaks.cumsum() - breaks
    places = np.delete(lines, numbers) if misfits else lines
    table = Table(
        columns, layout.names, places, options, layout.declared, layout.delimiter, "line", notes
    )

    odd = [row for row in misfits if re.search(r'[^\s,;"]', row.text.replace(UNUSED, ""))]
    if odd and not options.skip_bad_rows:
        fault = f"{counted(odd[0].actual_columns, 'field')} in place of {layout.width}"
        are_edges = any(row.actual_columns >= min(layout.width, 2) for row in odd)
        cure = _cure_for_misfits(body, layout, options, len(odd) == len(lines))
    else:
        fault, are_edges, cure = "", False, ""
    table.reject([lines[row.number - 1] for row in odd], fault, cure, are_edges=are_edges)
    _drop_empty_rows(table)
    declared, found = layout.declared.edges, len(table.places) + len(odd)
    if declared is not None and found < declared:
        raise ValueError(
            f"it declares {declared:,} edges and has {found:,}, so it is truncated; "
            "if that is meant, delete the comment that counts them"
        )
    return table


def _cure_for_misfits(body: str, layout: Layout, options: Options, none_fits: bool) -> str:
    """Advice on rows with the wrong number of fields. It names only an option that suits them."""
    if options.flag_prefix or layout.form != "table":
        return ""
    if layout.names:
        skip = options.say("skip_lines", layout.start.number - 1)
        ends = f"{options.say('source')} and {options.say('target')}"
        return f"mend the header, or pass {skip} with {ends}" if none_fits else ""
    lines = body[:SAMPLE_CHARACTERS].split("\n")[:-1]
    rows = [cells for line in lines if any(cells := cells_of(line, layout.delimiter))]
    owners, listed = {row[0] for row in rows}, {cell for row in rows for cell in row[:2]}
    further = [cell for row in rows for cell in row[2:] if cell]
    # Rows of two lengths are more often edges of which only some have a weight.
    is_ragged = len({len(row) for row in rows}) > 2
    are_nodes = 2 * sum(cell in listed for cell in further) >= len(further)
    if len(owners) == len(rows) and is_ragged and are_nodes:
        return f"if each line is a node and its neighbours, pass {options.say('adjacency', True)}"
    return ""


def _parse(
    body: str, layout: Layout, threads: bool
) -> tuple[list[pa.ChunkedArray], list[pyarrow.csv.InvalidRow]]:
    """The columns, and the rows that have another number of fields."""
    names, misfits = [*map(str, range(layout.width))], []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        misfits.append(row)
        return "skip"

    # Arrow needs each row to fit in a block, and a character can take four bytes.
    is_long = any(
        body.find("\n", at, at + BLOCK // 8) < 0 for at in range(0, len(body), BLOCK // 8)
    )
    block = 4 * MAX_LINE + 1 if is_long else BLOCK
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body.encode()),
        pyarrow.csv.ReadOptions(use_threads=threads, block_size=block, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            quote_char=not layout.declared.is_biogrid and '"',
            newlines_in_values='"' in body,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), check_utf8=False
        ),
    )
    return table.columns, misfits


def cleaned(text: str, layout: Layout, options: Options) -> tuple[str, Layout, list[str]]:
    """The text from the first edge on as plain CSV, line for line, with its layout and notes."""
    body, comments = text[layout.start.offset :], len(layout.comments)
    if len(layout.delimiter) > 1:
        body, layout = body.replace(layout.delimiter, UNUSED), layout._replace(delimiter=UNUSED)
    delimiter = layout.delimiter

    def blanked(found: re.Match[str]) -> str:
        nonlocal comments
        line, cells = found[0], cells_of(found[0], delimiter)
        fits = layout.width in (0, len(cells)) and cells[0] not in MARKERS
        is_encoded = is_url_encoded(line, layout.comments)
        is_plain = is_plainly_a_comment(line)
        if (options.comments is False and (fits or not is_plain)) or (is_encoded and fits):
            return line
        if fits and not (options.comments or is_plain):
            number = layout.start.number + body.count("\n", 0, found.start())
            raise ValueError(
                f"line {number}, {line[:60]!r}, could be a comment or an edge; "
                f"pass {options.either('comments')}"
            )
        comments += 1
        return ""

    if any(marker in body for marker in MARKERS):
        body = re.sub(r"(?m)^ *[#%].*", blanked, body)
    if delimiter == " ":
        body = _single_spaced(body)
    if '"' in body and not layout.declared.is_biogrid:
        body = _well_quoted(body, layout)
    notes = ["header" if layout.names else "no header"]
    counts = [(layout.title_lines, "title line"), (comments, "comment line")]
    return body, layout, notes + [counted(*count) for count in counts if count[0]]


def _single_spaced(body: str) -> str:
    if '"' in body:
        body = re.sub(rf"(?<!\S)({QUOTED})|[ \t]+", lambda found: found[1] or " ", body)
    else:
        body = body.replace("\t", " ")
        while "  " in body:
            body = body.replace("  ", " ")
    return body.replace(" \n", "\n").replace("\n ", "\n").removeprefix(" ")


def _well_quoted(body: str, layout: Layout) -> str:
    """Arrow would read a stray quote as the start of one long field, and say nothing."""
    ends = re.escape(layout.delimiter) + r"\n"
    if layout.delimiter != " " and ' "' in body:
        body = re.sub(rf"(?<![^{ends}]) *({QUOTED})", r"\1", body)
    if layout.delimiter == "\t" and not re.search(rf"(?<![^{ends}]){QUOTED} *[{ends}]", body):
        # No field is quoted, so a quote that begins one is part of it.
        return re.sub(
            rf'(?<![^{ends}])"[^{ends}]*', lambda x: '"' + x[0].replace('"', '""') + '"', body
        )
    padding = "" if layout.delimiter == " " else " *+"
    sound = re.match(rf'(?:(?:{QUOTED}{padding}|(?!")[^{ends}]*+)[{ends}])*+', body)
    if sound and sound.end() < len(body):
        line = layout.start.number + body.count("\n", 0, sound.end())
        raise ValueError(
            f"line {line} opens a quote that does not close at the end of its field; "
            'the file is truncated, or a quote inside a label must be doubled, as in "a ""b"""'
        )
    return body


def _drop_empty_rows(table: Table) -> None:
    filled = np.zeros(len(table.places), bool)
    for column in table.columns:
        filled |= (to_numpy(pc.binary_length(column)) > 0) & ~to_numpy(pc.ascii_is_space(column))
        if filled.all():
            return
    table.columns = [column.filter(to_arrow(filled)) for column in table.columns]
    table.places = np.asarray(table.places)[filled]
