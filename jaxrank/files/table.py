"""Columns that remember where each row came from, so that a message can name its line."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrank.files.edges import counted
from jaxrank.files.options import Options
from jaxrank.files.vocabulary import Declared

MOST_NAMED = 10  # lines in a message
RARE = 0.02  # of the rows


@dataclass
class Table:
    columns: Sequence[Any]  # Arrow arrays
    names: Sequence[str] | None
    places: Sequence[int] | NDArray[Any]  # each row's line in a text file, or else its position
    options: Options
    declared: Declared = field(default_factory=Declared)
    delimiter: str | None = None  # None: it is no text file
    unit: str = "row"  # what a place is
    notes: list[str] = field(default_factory=list)
    skipped: set[int] = field(default_factory=set)  # the places of the bad rows
    nested: set[int] = field(default_factory=set)  # the columns whose values cannot be labels
    objects: dict[str, Any] = field(
        default_factory=dict
    )  # labels, by the text that stands for them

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
