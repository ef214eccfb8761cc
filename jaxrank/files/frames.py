"""From Parquet, a DataFrame or a dict of columns to a table of plain columns."""

from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from jaxrank.base.limits import check_expansion, check_size
from jaxrank.files.options import Options
from jaxrank.files.table import Table
from jaxrank.graphs.labels import as_list

if TYPE_CHECKING:
    from pandas import DataFrame


def parquet_table(data: bytes, options: Options) -> Table:
    import pyarrow.parquet as pq

    try:
        about = pq.read_metadata(pa.BufferReader(data))
    except (OSError, ValueError) as error:
        raise ValueError(f"it is truncated, or not Parquet: {error}") from error
    check_size("it", edges=about.num_rows)
    stored = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
    check_expansion(len(data), max(stored, 4 * about.num_rows * about.num_columns))
    try:
        # One long label can stand for every row, so text stays coded until its size is known.
        paths = [about.schema.column(i).path for i in range(about.num_columns)]
        table = pq.ParquetFile(pa.BufferReader(data), read_dictionary=paths).read()
    except (OSError, ValueError) as error:
        raise ValueError(f"it is truncated, or not Parquet: {error}") from error
    check_expansion(len(data), sum(_text_size(x) for column in table for x in column.chunks))
    # A file's labels are text.
    return replace(_table(table.columns, table.column_names, options), objects={})


def frame_table(frame: "DataFrame", options: Options) -> Table:
    """From a DataFrame, a dict of columns, or anything else that Arrow makes a table of."""
    if not hasattr(frame, "items"):
        table = pa.table(frame)
        return _table(table.columns, table.column_names, options)
    names = list(frame)
    is_numbered = names == list(range(len(names)))
    columns = [column for _, column in frame.items()]
    if len(lengths := set(map(len, columns))) > 1:
        raise ValueError(f"the columns must be of one length, but have {sorted(lengths)}")
    return _table(columns, None if is_numbered else list(map(str, names)), options)


def _table(columns: list[pa.ChunkedArray], names: list[str] | None, options: Options) -> Table:
    rows = range(options.as_flags, options.as_flags + (len(columns[0]) if columns else 0))
    table = Table([], names, rows, options)
    table.columns = [_plain(column, at, table) for at, column in enumerate(columns)]
    return table


def _plain(column: pa.ChunkedArray, at: int, table: Table) -> pa.ChunkedArray:
    """A column of text, numbers or times. Other labels become text, which `objects` maps back."""
    try:
        is_arrow = isinstance(column, pa.ChunkedArray)
        values = column if is_arrow else pa.array(column)
        values = pa.chunked_array(list(map(_decoded, getattr(values, "chunks", [values]))))
        kind = values.type
        if pa.types.is_primitive(kind) or kind in (pa.string(), pa.large_string()):
            return values
    except (pa.ArrowException, OverflowError):
        pass  # It mixes types, or has some that Arrow lacks.
    text = []
    for label in as_list(column):
        is_missing = label is None or str(label) in ("nan", "<NA>", "NaT")
        text.append(label if isinstance(label, str) else None if is_missing else str(label))
        if label.__hash__ is None:
            table.nested.add(at)
        elif not isinstance(label, str | int | float | None):
            table.objects[str(label)] = label
    return pa.chunked_array([pa.array(text, pa.large_string())])


def _decoded(chunk: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(chunk.type):
        return _decoded(chunk.dictionary).take(chunk.indices)
    is_text = chunk.type in (pa.string_view(), pa.binary(), pa.large_binary())
    return chunk.cast(pa.large_string()) if is_text else chunk


def _text_size(chunk: pa.Array) -> int:
    if not pa.types.is_dictionary(chunk.type) or pa.types.is_primitive(chunk.type.value_type):
        return 0
    return pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0
