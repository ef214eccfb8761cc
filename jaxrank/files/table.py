"""Columns that remember where each row came from, so that a message can name its line."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from jaxrank.files.edges import counted
from jaxrank.files.options import Options
from jaxrank.files.vocabulary import Declared

if TYPE_CHECKING:
    import pyarrow as pa

MOST_NAMED = 10  # A message names at most this many lines.
RARE = 0.02  # Bad rows that hold edges are rare up to this share of all the rows.


@dataclass
class Table:
    """The rows of an input, and all that has been learned about it.

    Attributes:
        columns: The values.
        names: The header, if there is one.
        places: Each row's line in a text file, or else its position.
        options: What the user said.
        declared: What the file says of itself.
        delimiter: What splits the fields, or None if it is no text file.
        unit: What a message calls a place.
        notes: The parts of the summary.
        skipped: The places of the bad rows.
        nested: The columns whose values cannot be labels.
        objects: Labels of other types, by the text that stands for them.
    """

    columns: Sequence["pa.ChunkedArray"]
    names: Sequence[str] | None
    places: Sequence[int] | np.ndarray
    options: Options
    declared: Declared = field(default_factory=Declared)
    delimiter: str | None = None
    unit: str = "row"
    notes: list[str] = field(default_factory=list)
    skipped: set[int] = field(default_factory=set)
    nested: set[int] = field(default_factory=set)
    objects: dict[str, object] = field(default_factory=dict)

    def reject(
        self, places: Sequence[int], fault: str, cure: str = "", *, are_edges: bool = False
    ) -> None:
        """Refuse these rows, or note that they are to be skipped.

        Skipping is suggested only where it would leave the graph much as it was meant: the rows
        must be a minority, and rare if they `are_edges` that would be lost.
        """
        if len(places) and not self.options.skip_bad_rows:
            unit = self.unit + "s" * (len(places) > 1)
            listed = ", ".join(map(str, places[:MOST_NAMED]))
            more = f" and {len(places) - MOST_NAMED:,} more" if len(places) > MOST_NAMED else ""
            can_skip = len(places) <= (RARE if are_edges else 0.5) * len(self.places)
            skip = f", or pass {self.options.say('skip_bad_rows', True)}" if can_skip else ""
            raise ValueError(f"{unit} {listed}{more}: {fault}; {cure or 'mend the input'}{skip}")
        self.skipped.update(map(int, places))

    def reject_where(
        self, bad: NDArray[np.bool_], fault: str, cure: str = "", *, are_edges: bool = False
    ) -> None:
        if bad.any():
            places = np.unique(np.asarray(self.places)[bad]).tolist()
            self.reject(places, fault, cure, are_edges=are_edges)

    def kept(self) -> NDArray[np.bool_] | None:
        """The rows that were not rejected, or None for all of them."""
        if not self.skipped:
            return None
        self.notes.append(f"{counted(len(self.skipped), 'bad row')} skipped")
        return ~np.isin(self.places, list(self.skipped))

    def describe(self, column: int) -> str:
        number = f"column {column + self.options.as_flags}"
        return repr(self.names[column]) if self.names and self.names[column] else number

    def listed(self) -> str:
        """Every column's position, with its name or else its first value."""
        shown = self.names or [f"{column[0]}…" for column in self.columns]
        return ", ".join(f"{i} {x[:40]!r}" for i, x in enumerate(shown[:50], self.options.as_flags))
