"""Telling a matrix that was saved as text from a list of edges."""

import re
from collections.abc import Sequence

from jaxrank.files.header import MOST_TITLE_LINES
from jaxrank.files.options import Options
from jaxrank.files.vocabulary import MISSING, is_number, named_ends

WIDEST_LIST = 4  # A list has at most this many columns of numbers: two ends, a weight and a time.

Cells = Sequence[Sequence[str]]


def is_matrix(cells: Cells, is_whole: bool, options: Options) -> bool:
    """Tell from the `cells` of the first rows, which may be the whole file. In doubt, ask."""
    if options.matrix is not None or options.source is not None or options.weight is not None:
        return bool(options.matrix)
    top, *body = cells
    width = len(body[0]) if body else 0
    values = [cell for row in body for cell in row[1:] if not re.fullmatch(MISSING, cell)]
    is_grid = len(body) > 1 and len(top) in (width - 1, width) and {width} == set(map(len, body))
    if not is_grid or width < 3 or named_ends(top):
        return False
    if not any(row[-1] for row in cells):  # Each line ends in its delimiter.
        return is_matrix([row[:-1] for row in cells], is_whole, options)

    labels, has_corner = [row[0] for row in body], len(top) < width or not top[0]
    if not all(is_number(x) for x in values if x):
        # A matrix with a stray word in it must not be offered the options of a list.
        return has_corner and _rows_are_columns(cells)
    is_square = _rows_are_columns(cells) and (len(labels) == width - 1 or not is_whole)
    # pandas writes a short list of edges with unnamed columns in just the same way.
    if is_square and (width > WIDEST_LIST or labels[0] != "0"):
        return True
    if (
        is_square
        or width > WIDEST_LIST
        or (has_corner and not all(map(is_number, labels)))
        or (width > 3 and 3 * sum(map(_is_zero, values)) >= len(values))
        or (len(body) == width and _is_numbering(top))
        or (len(cells) == width and (_has_zero_diagonal(cells) or re.match(r"0[.,]\d+", top[0])))
    ):
        raise ValueError(
            f"it could be a matrix or a list of edges; pass {options.either('matrix')}"
        )
    return False


def title_above_matrix(cells: Cells) -> int:
    """How many rows lie above a matrix with an empty corner. It is 0 if there is no such matrix."""
    starts = range(1, min(len(cells) - 2, MOST_TITLE_LINES + 1))
    return next((at for at in starts if not cells[at][0] and _rows_are_columns(cells[at:])), 0)


def _rows_are_columns(cells: Cells) -> bool:
    """Each row begins with another of the names in the first."""
    top, *body = cells
    labels, names = {row[0] for row in body}, top[1 - len(body[0]) :]
    is_headed = len(top) < len(body[0]) or not is_number(top[0])
    return is_headed and len(labels) == len(body) and labels <= set(names) - {""}


def matrix_names(cells: Cells, options: Options) -> list[str] | None:
    """The header, if there is one, with an empty name above a first column of labels."""
    top, *body = cells
    width, firsts = len(cells[-1]), [row[0] for row in body]
    has_text_labels = not all(is_number(x) for x in firsts if x)
    has_corner = len(top) < width or not top[0]
    is_headed = has_corner or not all(is_number(x) for x in top[has_text_labels:] if x)
    is_headed = is_headed or (_is_numbering(top) and len(cells) != width)
    if not (is_headed if options.header is None else options.header) or not body:
        return None
    are_ids = all(map(str.isdecimal, firsts)) and len(set(firsts)) == len(firsts)
    are_ids = are_ids and not _is_numbering(top) and not _has_zero_diagonal(body)
    if has_corner or has_text_labels or (are_ids and len(body) != width):
        return ["", *top[1 - width :]]
    if are_ids:
        raise ValueError(
            f"its first column, {top[0]!r}, could hold labels or weights; leave that name empty if "
            "they are labels, and otherwise add a column of labels"
        )
    return list(top)


def _is_numbering(row: Sequence[str]) -> bool:
    return list(row) == [*map(str, range(len(row)))]


def _has_zero_diagonal(rows: Cells) -> bool:
    return all(len(row) == len(rows) and _is_zero(row[i]) for i, row in enumerate(rows))


def _is_zero(cell: str) -> bool:
    return re.fullmatch(r"[0.,]*([eE][+-]?\d+)?", cell) is not None
