"""Rankings as CSV and Parquet, in which a label stays text."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from jaxrank.base.atomic import whole_file
from jaxrank.base.extras import need

# Control characters, and those that reorder the text around them.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# A label that begins with apostrophes gets one too, so that the change can be undone.
FORMULA = re.compile(r"'*(?!-?\d+(\.\d+)?$)[=+\-@]")
NEEDS_CARE = r"[^\w .:/]"  # Arrow matches this with RE2, in which a word character is ASCII.
NOT_WRITTEN = (".gz", ".bz2", ".xz", ".zip", ".tsv", ".json", ".xls", ".xlsx", ".npz", ".mtx")
ROWS_AT_ONCE = 1 << 20

Columns = Mapping[str, np.ndarray]


def printable(text: str) -> str:
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def check_output(path: Path, *inputs: Path | None) -> None:
    """Refuse an output that cannot be written, before any work is done."""
    if path.suffix.lower() in NOT_WRITTEN:
        raise ValueError(f"cannot write {path}: the output is CSV, or Parquet if named *.parquet")
    _check_place(path, *inputs)


def check_model_output(path: Path, *inputs: Path | None) -> None:
    """A table's name suggests that a ranking was meant, and a model must not take its place."""
    if path.suffix.lower() in (".csv", ".parquet"):
        raise ValueError(f"cannot write {path}: with no --seeds the output is a model, not a table")
    _check_place(path, *inputs)


def _check_place(path: Path, *inputs: Path | None) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: it is a folder, or lies in none that exists")
    if path.is_file() and any(x and x.exists() and path.samefile(x) for x in inputs):
        raise ValueError(f"cannot write {path}: it is an input")


def write_file(columns: Columns, path: Path) -> None:
    """Write it whole or not at all, unless it is a pipe or a device."""
    try:
        with _opened(path) as file:
            if path.suffix.lower() == ".parquet":
                arrow = need("pyarrow.parquet", "writing Parquet")
                arrow.parquet.write_table(arrow.table(dict(columns)), file)
            else:
                file.writelines(as_csv(columns))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error


def _opened(path: Path) -> AbstractContextManager[BinaryIO]:
    """A name such as /dev/stdout leads to a file that the shell opened, perhaps to append to."""
    for descriptor in [
        1,
        2,
        *([int(path.name)] if path.parent.name == "fd" and path.name.isdecimal() else []),
    ]:
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return open(descriptor, "wb", closefd=False)
    return path.open("wb") if path.exists() and not path.is_file() else whole_file(path.resolve())


def as_csv(columns: Columns) -> Iterator[bytes]:
    """The table as UTF-8, in pieces. Every column is text, or floats."""
    need("pyarrow", "writing CSV")
    import pyarrow as pa
    import pyarrow.compute as pc

    from jaxrank.files.arrow import matches, to_arrow

    def as_text(values: np.ndarray) -> pa.Array:
        if values.dtype.kind == "f":
            return to_arrow(values).cast(pa.large_string())
        labels = values.tolist()
        doubtful = matches(text := to_arrow(labels), NEEDS_CARE).nonzero()[0]
        for at in doubtful:
            labels[at] = _cell(labels[at])
        return to_arrow(labels) if len(doubtful) else text

    yield ",".join(columns).encode() + b"\n"
    for start in range(0, len(columns["score"]), ROWS_AT_ONCE):
        fields = [as_text(column[start : start + ROWS_AT_ONCE]) for column in columns.values()]
        rows = pc.binary_join_element_wise(*fields, to_arrow([","])[0])
        yield "\n".join([*rows.to_pylist(), ""]).encode()


def _cell(label: str) -> str:
    label = "'" * bool(FORMULA.match(label)) + printable(label)
    return '"' + label.replace('"', '""') + '"' if re.search('[,;"]', label) else label
