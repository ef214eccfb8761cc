"""Between Arrow and NumPy. pyarrow's own conversions import pandas, which takes half a second."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def to_numpy(values: Any) -> NDArray[Any]:
    """Of numbers or booleans, with no nulls."""
    if values.type == pa.bool_():
        return to_numpy(values.cast(pa.uint8())).view(bool)
    return np.from_dlpack(values.combine_chunks() if hasattr(values, "chunks") else values)


def to_arrow(values: NDArray[Any] | Sequence[str]) -> Any:
    """Of numbers, booleans or text without zero bytes."""
    if isinstance(values, np.ndarray) and values.dtype == bool:
        return to_arrow(values.view(np.uint8)).cast(pa.bool_())
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
        return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)
    data = "\0".join(values).encode()
    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int64)), pa.py_buffer(data)]
    joined = pa.Array.from_buffers(pa.large_string(), 1, buffers)
    return pc.split_pattern(joined, "\0").flatten()[: len(values)]


def is_text(values: Any) -> bool:
    return pa.types.is_string(values.type) or pa.types.is_large_string(values.type)


def matches(text: Any, pattern: str) -> NDArray[np.bool_]:
    return to_numpy(pc.match_substring_regex(text, pattern))
