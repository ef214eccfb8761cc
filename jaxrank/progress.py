"""One line of progress, on a terminal alone."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta


@contextmanager
def progress(total: int, unit: str, done: int = 0) -> Iterator[Callable[..., None]]:
    """Gives a function that adds to the count, and may take a note to show."""
    shown, began, count = sys.stderr.isatty(), time.monotonic(), done

    def advance(more: int, note: str = "") -> None:
        nonlocal count
        count += more
        if shown:
            line = f"{count:,} of {total:,} {unit}" + (note and f", {note}")
            if done < count < total:
                seconds = (time.monotonic() - began) * (total - count) / (count - done)
                line += f", {timedelta(seconds=round(seconds))} left"
            print(f"\r{line}\033[K", end="", file=sys.stderr, flush=True)

    advance(0)
    try:
        yield advance
    finally:
        if shown:
            print(file=sys.stderr)
