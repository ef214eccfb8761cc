"""Whether a text file has a header, and where."""

import re
from collections.abc import Container, Sequence
from typing import NamedTuple

from jaxrank.files import vocabulary
from jaxrank.files.options import Options
from jaxrank.files.text import Line
from jaxrank.files.vocabulary import MARKERS, is_number, means

MOST_TITLE_LINES = 10
# These words head a column of seeds.
NODE = "(node|label|seed|name|gene|protein|user|item)s?(id|symbol)?|id|symbol"


class Top(NamedTuple):
    """The first rows, and the evidence on whether one of them is a header."""

    text: str
    rows: Sequence[Line]
    cells: Sequence[Sequence[str]]
    delimiter: str
    width: int
    options: Options
    nodes: Container[str] | None  # If the rows are seeds, these are the graph's labels.

    def header(self) -> int | None:
        """The place of the header among the rows, if there is one. Those above it are a title."""
        options, near = self.options, range(min(len(self.rows), MOST_TITLE_LINES + 1))
        if self.nodes is not None:
            return self.header_of_seeds(near, self.nodes)
        for at in near:
            if self.names_the_ends(at) and all(map(self.could_be_title, range(at))):
                return at
        at = next(filter(self.is_full, near), 0)
        cells, numbering = list(self.cells[at]), [*map(str, range(self.width))]
        # The second is how pandas writes columns that have no names.
        if options.header or cells == ["", *numbering[:-1]]:
            return at

        like_an_edge, above_numbers = self.is_like_an_edge(at), self.is_above_numbers(at)
        if above_numbers and not like_an_edge:
            if self.is_above_numbers(at + 1) and not any(map(is_number, self.cells[at + 1])):
                skip = options.say("skip_lines", self.rows[at].number)
                self.ask(at + 1, f"{skip} or {options.say('header', True)}")
            return at
        below = self.cells[at + 1 : at + 2]
        like_a_header = (
            above_numbers
            or vocabulary.named_ends(cells)
            or (cells == numbering and any(not all(map(is_number, x[:2])) for x in below))
        )
        if (like_a_header or not like_an_edge) and not self.rows[at].text.startswith(MARKERS):
            self.ask(at, options.either("header"))
        return None

    def header_of_seeds(self, near: range, nodes: Container[str]) -> int | None:
        """A row that names a node is a seed. So is one that does not, unless it shows otherwise."""
        for at in near:
            cells = self.cells[at]
            if len(cells) != self.width:
                continue
            if self.options.header or (not cells[0] and at == 0):
                return at
            if any(cell in nodes for cell in cells):
                break
            if any(means(cell, NODE) for cell in cells) or (at == 0 and self.is_above_numbers(at)):
                return at
        return None

    def has_row_names(self) -> bool:
        """As R writes a table: its header has no name for the column that numbers the rows."""
        top, *body = self.cells
        if self.options.header is False or {len(row) for row in body} != {len(top) + 1}:
            return False
        numbers = [row[0] for row in body]
        counts_up = numbers == [*map(str, range(1, len(body) + 1))] and not is_number(top[0])
        is_header = self.rows[0].text.startswith('"') or vocabulary.named_ends(top) or counts_up
        # Unquoted, `from to` above `1 2 5` could as well lack the name of a weight.
        is_apart = self.rows[1].text.startswith('"') or not is_number(body[0][-1] or "0")
        is_numbered = all(map(str.isdecimal, numbers)) and len(set(numbers)) == len(numbers)
        return bool(is_header and is_apart and is_numbered)

    def is_header_of_sif(self) -> bool:
        """SIF has no header, but some writers add one, none of whose words then comes again."""
        top, *body = self.cells
        below = {cell for row in body for cell in row}
        repeats = len({row[1] for row in body if len(row) > 1}) < len(body)
        if self.options.header is None and len(top) > 2 and repeats and not below & set(top):
            self.ask(0, self.options.either("header"))
        return bool(self.options.header and body)

    def ask(self, at: int, cure: str) -> None:
        row = self.rows[at]
        raise ValueError(
            f"line {row.number}, {row.text[:60]!r}, could be a header or an edge; pass {cure}"
        )

    def names_the_ends(self, at: int) -> bool:
        """Words such as `start` and `end` can be labels too, which then recur."""
        keys, chosen = (
            set(map(vocabulary.key, self.cells[at])),
            (self.options.source, self.options.target),
        )
        if all(
            isinstance(x, str) and not x.isdecimal() and vocabulary.key(x) in keys for x in chosen
        ):
            return True
        if not vocabulary.named_ends(self.cells[at]):
            return False
        return keys >= {"source", "target"} or self.is_above_numbers(at) or not self.recurs(at)

    def is_full(self, at: int) -> bool:
        return len(self.cells[at]) == self.width and sum(map(bool, self.cells[at])) > 1

    def could_be_title(self, at: int) -> bool:
        return not self.is_full(at) or not self.is_like_an_edge(at)

    def is_like_an_edge(self, at: int) -> bool:
        return all(map(is_number, filter(None, self.cells[at][:2]))) or self.recurs(at)

    def is_above_numbers(self, at: int) -> bool:
        below = [cells for cells in self.cells[at + 1 :] if len(cells) == self.width]
        return bool(below) and any(
            cell and not is_number(cell) and 0.9 * len(below) < sum(is_number(x[i]) for x in below)
            for i, cell in enumerate(self.cells[at][: self.width])
        )

    def recurs(self, at: int) -> bool:
        """One of the row's labels is a whole field again, further down."""
        bounds = re.escape(self.delimiter[0] + "\t" * (self.delimiter == " ") + "\n")
        start = self.rows[at].offset + len(self.rows[at].text)
        for label in filter(None, self.cells[at][:2]):
            label = re.escape(label.replace('"', '""'))
            for found in re.compile(f'{label}"? *[{bounds}]').finditer(self.text, start):
                before = self.text[max(found.start() - 40, 0) : found.start()]
                if re.search(rf'[{bounds}][ \t]*"? *\Z', before):
                    return True
        return False
