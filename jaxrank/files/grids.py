"""Telling a matrix that was saved as text from a list of edges."""

from collections.abc import Sequence

from jaxrank.files.options import Options
from jaxrank.files.vocabulary import is_number, named_ends

WIDEST_LIST = 4  # columns of numbers: two ends, a weight and a time


def is_matrix(cells: Sequence[Sequence[str]], is_whole: bool, options: Options) -> bool:
    """By the `cells` of the first rows, which may be the whole file. In doubt, this asks."""
    if options.matrix is not None or options.source is not None:
        return bool(options.matrix)
    top, *body = cells
    width = len(body[0]) if body else 0
    values = [cell for row in body for cell in row[1:]]
    is_grid = len(body) > 1 and len(top) in (width - 1, width) and {width} == set(map(len, body))
    if not is_grid or width < 3 or not all(is_number(x) for x in values if x) or named_ends(top):
        return False
    if not any(row[-1] for row in body) and not top[-1]:  # each line ends in its delimiter
        return is_matrix([row[:-1] for row in cells], is_whole, options)

    names, labels = top[1 - width :], [row[0] for row in body]
    has_corner = len(top) < width or not top[0]
    is_headed = has_corner or not any(map(is_number, top))
    is_square = is_headed and set(labels) <= set(names)
    # pandas writes a short list of edges with unnamed columns in just the same way.
    if is_square and (len(labels) == len(names) or not is_whole):
        if width > WIDEST_LIST or labels[0] != "0":
            return True
    elif not (
        width > WIDEST_LIST
        or (has_corner and not all(map(is_number, labels)))
        or (width > 3 and 3 * sum(map(_is_zero, values)) >= len(values))
        or (len(cells) == width and all(_is_zero(row[i]) for i, row in enumerate(cells)))
    ):
        return False
    raise ValueError(f"it could be a matrix or a list of edges; pass {options.either('matrix')}")


def matrix_names(cells: Sequence[Sequence[str]], options: Options) -> list[str] | None:
    """The header, if there is one, with an empty name above a first column of labels."""
    top, *body = cells
    width = len(cells[-1])
    is_headed = len(top) < width or not top[0] or not all(is_number(x) for x in top[1:] if x)
    if not (is_headed if options.header is None else options.header) or not body:
        return None
    has_labels = len(top) < width or not top[0] or not all(is_number(row[0]) for row in body)
    has_labels |= {row[0] for row in body} <= set(top[1:])
    return ["", *top[1 - width :]] if has_labels else list(top)


def _is_zero(cell: str) -> bool:
    return not cell.strip("0.,")
