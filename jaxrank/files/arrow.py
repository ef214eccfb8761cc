"""Between Arrow and NumPy. pyarrow's own conversions import pandas, which takes half a second."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def to_numpy(values: pa.Array) -> np.ndarray:
    """The values must be numbers or booleans, with no nulls."""
    if values.type == pa.bool_():
        return to_numpy(values.cast(pa.uint8())).view(bool)
    return np.from_dlpack(values.combine_chunks() if hasattr(values, "chunks") else values)


def to_arrow(values: np.ndarray | Sequence[str]) -> pa.Array:
    """The values must be numbers, booleans or text."""
    if isinstance(values, np.ndarray) and values.dtype == bool:
        return to_arrow(values.view(np.uint8)).cast(pa.bool_())
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
        return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)
    data = "\0".join(values).encode()
    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int64)), pa.py_buffer(data)]
    text = pc.split_pattern(pa.Array.from_buffers(pa.large_string(), 1, buffers), "\0").flatten()
    return text if len(text) == len(values) else pa.array(values, pa.large_string())


def dictionary_encode(column: pa.ChunkedArray) -> tuple[pa.Array, NDArray[np.int32]]:
    """The distinct values, in order of appearance, and each row's place among them."""
    chunks = [x for x in getattr(column, "chunks", [column]) if len(x)]
    packable = chunks and pa.types.is_string(column.type) and not column.null_count
    if packable and pc.max(pc.binary_length(column)).as_py() < 8:
        # Integers are hashed several times as fast as text.
        words, codes = dictionary_encode(pa.chunked_array([to_arrow(_packed(x)) for x in chunks]))
        return _unpacked(to_numpy(words)), codes
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    encoded = encoded.combine_chunks() if hasattr(encoded, "chunks") else encoded
    return encoded.dictionary, to_numpy(encoded.indices)


def _packed(text: pa.Array) -> np.ndarray:
    """Each string of under 8 bytes as one integer: its bytes, above its length."""
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int32)[text.offset : text.offset + len(text) + 1]
    padded = np.concatenate([np.frombuffer(data or b"", np.uint8), np.zeros(8, np.uint8)])
    windows, lengths = np.ndarray(len(padded) - 7, "<u8", padded, strides=1), np.diff(starts)
    return windows[starts[:-1]] << (64 - 8 * lengths).astype(np.uint8) | lengths.astype(np.uint8)


def _unpacked(words: np.ndarray) -> pa.Array:
    parts = words.astype("<u8").view(np.uint8).reshape(-1, 8)
    lengths = parts[:, 0]
    starts, data = (
        np.r_[0, lengths.cumsum(dtype=np.int64)],
        parts[np.arange(8) + lengths[:, None] >= 8],
    )
    buffers = [None, pa.py_buffer(starts), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(words), buffers)


def is_text(values: pa.Array) -> bool:
    return pa.types.is_string(values.type) or pa.types.is_large_string(values.type)


def matches(text: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return to_numpy(pc.match_substring_regex(text, pattern))
