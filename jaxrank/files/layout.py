"""What the first lines of a text file show: its delimiter, its declarations and its header."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from jaxrank.files import vocabulary
from jaxrank.files.header import Top
from jaxrank.files.options import Options
from jaxrank.files.text import Line, lines_of
from jaxrank.files.vocabulary import MARKERS, Declared, is_number

SAMPLE = 200  # rows
OTHER_FORMATS = r'\s*(<(\?xml|graphml|gexf|!doctype|html)|\*vertices|graph\s*\[|[\[{]\s*$|\[?\{")'


class Layout(NamedTuple):
    start: Line  # the first row of edges
    delimiter: str  # a space stands for any run of spaces and tabs
    width: int
    names: Sequence[str] | None
    declared: Declared
    comment_lines: int  # above the start
    title_lines: int


def cells_of(line: str, delimiter: str) -> list[str]:
    line = line.replace("\t", " ").strip(" ") if delimiter == " " else line
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        raise ValueError("a field is too long for a label; is this a list of edges?") from None
    return [cell.strip() for cell in cells]


def is_comment(line: str, options: Options) -> bool:
    """Beyond doubt. `#python` could be a label."""
    pattern = r" *[#%]" if options.comments else r" *([#%]([ #%]|[-=*]{2}|$)|%(a?sym|bip) )"
    return options.comments is not False and re.match(pattern, line) is not None


def find_layout(text: str, options: Options) -> Layout:
    comments, rows = _head(text, options)
    declared = vocabulary.declared_by_comments([x.text for x in comments if x < rows[0]])
    delimiter = options.delimiter or (" " if declared.is_konect else _delimiter(rows, options))
    cells = {row: cells_of(row.text, delimiter) for row in rows}
    widths = Counter(len(x) for x in cells.values() if len(x) > 1)
    if options.adjacency:
        start = rows[bool(options.header) and len(rows) > 1]
        return Layout(start, delimiter, 0, None, declared, sum(x < start for x in comments), 0)
    if not widths:
        raise ValueError(
            f"line {rows[0].number} has one field, and an edge needs two; if they are split by "
            f"none of comma, semicolon, tab and space, pass {options.say('delimiter')}"
        )
    width = widths.most_common(1)[0][0]
    if options.comments is None:
        comments += [x for x in rows if x.text.startswith(MARKERS) and len(cells[x]) != width]
        rows = [x for x in rows if x not in comments]

    at = None
    if options.header or (options.header is None and not declared.is_konect):
        at = Top(text, rows, [cells[row] for row in rows], delimiter, width, options).header()
    if at is not None and at + 1 == len(rows):
        raise ValueError(f"it has a header at line {rows[at].number}, and no edges")
    start = rows[0 if at is None else at + 1]
    above = sorted(x for x in comments if x < start)
    names = None if at is None else cells[rows[at]]
    if names is None and above and options.header is None:
        names = _commented_header(above[-1].text, delimiter, width)
    if names is not None:
        names = [names[0].lstrip("#% "), *names[1:]]
        names += [""] * (width - len(names)) if not any(cells[start][len(names) :]) else []
        width, declared = len(names), declared._replace(is_biogrid=vocabulary.is_biogrid(names))
    return Layout(start, delimiter, width, names, declared, len(above), at or 0)


def _head(text: str, options: Options) -> tuple[list[Line], list[Line]]:
    """The first comments, and the first rows that are not empty."""
    comments, rows = list[Line](), list[Line]()
    for line in lines_of(text):
        if line.number <= options.skip_lines or not re.search(r'[^\s,;"]', line.text):
            continue
        is_excels_hint = not rows and re.fullmatch("sep=.", line.text)
        (comments if is_comment(line.text, options) or is_excels_hint else rows).append(line)
        if len(rows) == SAMPLE:
            break
    if not rows:
        raise ValueError("it has no edges: every line is empty, skipped or a comment")
    if re.match(OTHER_FORMATS, rows[0].text, re.IGNORECASE):
        raise ValueError(f"line {rows[0].number} begins markup or JSON, not a list of edges")
    if re.search(r"\S \S+ \{('.*)?\}$", rows[0].text):
        raise ValueError(
            f"line {rows[0].number} ends in networkx's attributes; use write_weighted_edgelist"
        )
    return comments, rows


def _delimiter(rows: Sequence[Line], options: Options) -> str:
    """Labels often hold spaces and commas, seldom semicolons, and hardly ever tabs."""
    bare = [re.sub(r'"[^"]*"', "x", row.text).strip() for row in rows]
    if all("\t" not in re.sub("[,;]\t", "", line) for line in bare):
        bare = [line.replace("\t", " ") for line in bare]
    shares = {d: sum(d in line for line in bare) / len(bare) for d in "\t;,"}
    delimiter = next(d for d, share in shares.items() if share >= 0.9 * max(shares.values()))
    spaced = [line.split() for line in bare]
    even = len(set(map(len, spaced))) == 1 and len(spaced[0]) > 1
    if shares[delimiter] < 0.3 or (delimiter == "\t" and shares["\t"] < 1 and even):
        return " "
    in_two = all(line.count(delimiter) <= 1 for line in bare)
    if (
        even
        and in_two
        and all(len(words) > 2 and is_number(words[2]) for words in spaced[len(rows) > 1 :])
    ):
        raise ValueError(
            f"line {rows[0].number} could be split by {delimiter!r} or by spaces; "
            f"pass {options.say('delimiter')}"
        )
    return delimiter


def _commented_header(comment: str, delimiter: str, width: int) -> list[str] | None:
    names = cells_of(comment.lstrip("#% "), delimiter)
    known = vocabulary.named_ends(names) or any(map(vocabulary.is_known, names[2:]))
    return names if known and len(names) == width else None
