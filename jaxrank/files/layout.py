"""What the first lines of a text file show: its delimiter, its declarations and its header."""

import csv
import re
from collections import Counter
from collections.abc import Container, Sequence
from typing import Literal, NamedTuple

from jaxrank.base.limits import MAX_COLUMNS, MAX_PREAMBLE
from jaxrank.files import vocabulary
from jaxrank.files.grids import is_matrix, matrix_names, title_above_matrix
from jaxrank.files.header import Top
from jaxrank.files.options import Options
from jaxrank.files.text import Line, check_lines, lines_of
from jaxrank.files.vocabulary import MARKERS, Declared, is_number, means

# The layout is told from this many rows, or from fewer if they hold this much text.
SAMPLE, SAMPLE_CHARACTERS = 200, 2**20
UNUSED = "\x01"  # This stands in for a delimiter of two characters, and for none at all.
# These are Cytoscape's codes, which stand in the middle of a line of SIF.
RELATION = "p[pdrm]|rc|cr|gl|mp"


class Layout(NamedTuple):
    start: Line  # This is the first row below any header.
    delimiter: str  # A space stands for any run of spaces and tabs.
    width: int
    names: Sequence[str] | None
    declared: Declared
    comments: Sequence[Line]  # These are the ones above the start.
    title_lines: int = 0
    form: Literal["table", "matrix", "adjacency", "sif"] = "table"


def cells_of(line: str, delimiter: str) -> list[str]:
    if len(delimiter) > 1:
        line, delimiter = line.replace(delimiter, UNUSED), UNUSED
    line = line.replace("\t", " ").strip(" ") if delimiter == " " else line
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        raise ValueError(
            f"a field is over the limit of {csv.field_size_limit():,} characters"
        ) from None
    return [cell.strip() for cell in cells]


def is_plainly_a_comment(line: str) -> bool:
    """A line such as `# note` is. One such as `#python` is not, since that could be a label."""
    return re.match(r" *([#%]([ #%]|[-=*]{2}|$)|%(a?sym|bip) )", line) is not None


def is_url_encoded(line: str, comments: Sequence[Line]) -> bool:
    """Where comments begin with #, a line such as `%C3%A9 a` begins with a label."""
    is_like_it = re.match("%[0-9A-Fa-f]{2}", line) is not None
    return is_like_it and bool(comments) and comments[0].text.startswith("#")


def find_layout(
    text: str, options: Options, is_sif: bool = False, nodes: Container[str] | None = None
) -> Layout:
    """Find the layout of a list of edges, or of a list of seeds from among `nodes`."""
    check_lines(text)
    comments, rows = _head(text, options)
    declared = vocabulary.declared_by_comments([x.text for x in comments if x < rows[0]])
    if nodes is not None:
        delimiter = options.delimiter or _delimiter_of_seeds(rows, nodes)
    elif is_sif:
        delimiter = options.delimiter or ("\t" if "\t" in text else " ")
    else:
        delimiter = options.delimiter or (" " if declared.is_konect else _delimiter(rows, options))
    cells = {line: cells_of(line.text, delimiter) for line in [*rows, *comments]}

    def layout(start: Line, width: int, names: Sequence[str] | None = None) -> Layout:
        above = sorted(x for x in comments if x < start)
        return Layout(start, delimiter, width, names, declared, above)

    if options.adjacency:
        return layout(rows[bool(options.header) and len(rows) > 1], 0)._replace(form="adjacency")
    if nodes is None and _is_sif(sample := [cells[row] for row in rows], is_sif, options):
        has_header = Top(text, rows, sample, delimiter, 0, options, None).is_header_of_sif()
        return layout(rows[has_header], 0)._replace(form="sif")
    width = _width(rows, cells, options, fewest=2 if nodes is None else 1)
    marked = [x for x in rows if x.text.startswith(MARKERS)]
    comments += [x for x in marked if len(cells[x]) != width and options.comments is None]
    if options.comments is False and all(
        len(cells[x]) == width and cells[x][0] not in MARKERS for x in comments
    ):
        rows, comments = sorted([*rows, *comments]), []
    rows = [x for x in rows if x not in comments]
    top = Top(text, rows, [cells[row] for row in rows], delimiter, width, options, nodes)

    is_whole = not text[(end := rows[-1].offset + len(rows[-1].text)) : end + SAMPLE].strip()
    if nodes is None and options.source is None and (title := title_above_matrix(top.cells)):
        skip = options.say("skip_lines", rows[title].number - 1)
        raise ValueError(f"a matrix begins at line {rows[title].number}; pass {skip}")
    if nodes is None and not declared.is_konect and is_matrix(top.cells, is_whole, options):
        names = matrix_names(top.cells, options)
        return layout(rows[bool(names)], len(top.cells[-1]), names)._replace(form="matrix")
    if top.has_row_names():
        return layout(rows[1], len(top.cells[1]), ["", *top.cells[0]])

    at = None
    if options.header or (options.header is None and not declared.is_konect):
        at = top.header()
    if at is not None and at + 1 == len(rows):
        raise ValueError(f"it has a header at line {rows[at].number}, and no edges")
    found = layout(rows[0 if at is None else at + 1], width)
    names = None if at is None else cells[rows[at]]
    if names is None and found.comments and options.header is None:
        names = _commented_header(found.comments[-1].text, delimiter, width)
    if names is None:
        return found
    names = [names[0].lstrip("#% "), *names[1:]]
    names += [""] * (width - len(names)) if not any(cells[found.start][len(names) :]) else []
    declared = declared._replace(is_biogrid=any(means(x, vocabulary.BIOGRID[0]) for x in names))
    return layout(found.start, len(names), names)._replace(title_lines=at or 0)


def _head(text: str, options: Options) -> tuple[list[Line], list[Line]]:
    """The first comments, and the first rows that are not empty."""
    comments, rows = list[Line](), list[Line]()
    for line in lines_of(text):
        if line.number > options.skip_lines + MAX_PREAMBLE:
            if rows:
                break
            raise ValueError(
                f"it begins with over the limit of {MAX_PREAMBLE:,} lines that are no edge"
            )
        if line.number <= options.skip_lines or not re.search(r'[^\s,;"]', line.text):
            continue
        is_excels_hint = not rows and re.fullmatch("sep=.", line.text)
        is_marked = options.comments and line.text.lstrip(" ").startswith(MARKERS)
        is_marked = is_marked and not is_url_encoded(line.text, comments)
        if is_excels_hint or is_marked or is_plainly_a_comment(line.text):
            comments += [line] if len(comments) < SAMPLE or not rows else []
            continue
        rows.append(line)
        is_long = len(rows) > 2 and line.offset - rows[0].offset > SAMPLE_CHARACTERS
        if len(rows) == SAMPLE or is_long:
            break
    if not rows and options.comments is False:
        comments, rows = [], comments[:SAMPLE]
    if not rows:
        raise ValueError("it has no edges: every line is empty, skipped or a comment")
    if re.match(r'\s*(<[?!]|<html|[\[{]\s*$|\[?\{")', rows[0].text, re.IGNORECASE):
        raise ValueError(f"line {rows[0].number} begins markup or JSON, not a list of edges")
    if rows[0].text.endswith("}") and re.search(r"\S \S+ \{['}]", rows[0].text[:1000]):
        raise ValueError(
            f"line {rows[0].number} ends in networkx's attributes; use write_weighted_edgelist"
        )
    return comments, rows


def _width(
    rows: Sequence[Line], cells: dict[Line, list[str]], options: Options, fewest: int
) -> int:
    """The number of fields that most rows have."""
    widths = Counter(len(cells[row]) for row in rows if len(cells[row]) >= fewest)
    if not widths:
        raise ValueError(
            f"line {rows[0].number} has one field, and an edge needs two; if they are split by "
            f"none of comma, semicolon, tab and space, pass {options.say('delimiter')}"
        )
    if max(widths) > MAX_COLUMNS:
        raise ValueError(f"a line has {max(widths):,} fields, over the limit of {MAX_COLUMNS:,}")
    return widths.most_common(1)[0][0]


def _is_sif(cells: Sequence[Sequence[str]], by_name: bool, options: Options) -> bool:
    """Each line is a node alone, or a node, a relation and its targets."""
    related = [row for row in cells if len(row) > 1]
    if options.source is not None or options.weight is not None or vocabulary.named_ends(cells[0]):
        return False
    if not related or any(len(row) == 2 or re.fullmatch(r"\d*\.\d+", row[-1]) for row in related):
        return False
    relations = {row[1] for row in related}
    if by_name:
        return not relations & {row[0] for row in cells}
    return all(re.fullmatch(RELATION, relation) for relation in relations)


def _delimiter(rows: Sequence[Line], options: Options) -> str:
    """Labels often hold spaces and commas, seldom semicolons, and hardly ever tabs."""
    bare = [re.sub(r'"[^"]*"', "x", row.text).strip() for row in rows]
    if all(re.match(r"\d+::\d+::|(?=.*::)[^\s,;]+$", x) for x in bare[len(bare) > 1 :]):
        return "::"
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


def _delimiter_of_seeds(rows: Sequence[Line], nodes: Container[str]) -> str:
    """Take the delimiter by which most rows name a node. On a tie, lines are left whole."""

    def naming_rows(delimiter: str) -> int:
        return sum(any(x in nodes for x in cells_of(row.text, delimiter)) for row in rows)

    return max([UNUSED, *"\t;,= "], key=naming_rows)


def _commented_header(comment: str, delimiter: str, width: int) -> list[str] | None:
    names = cells_of(comment.lstrip("#% "), delimiter)
    known = f"{vocabulary.WEIGHT}|{vocabulary.TIME}"
    is_header = vocabulary.named_ends(names) or any(means(x, known) for x in names[2:])
    return names if is_header and len(names) == width else None
