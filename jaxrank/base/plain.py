"""Python's plain values as JSON, which by itself cannot tell a tuple from a list."""

from collections.abc import Callable
from typing import Any

import numpy as np

Json = Any  # An object in it has one key, which names a type.


def _refuse(value: object) -> Json:
    raise ValueError(f"{value!r:.60} is of the type {type(value).__name__}, which cannot be stored")


def to_json(value: object, otherwise: Callable[[Any], Json] = _refuse) -> Json:
    """`otherwise` converts whatever is not plain."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.dtype):
        return {"dtype": value.name}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if type(value) is list:
        return [to_json(x, otherwise) for x in value]
    if type(value) is tuple:
        return {"tuple": to_json(list(value), otherwise)}
    if type(value) is dict:
        return {"dict": to_json([list(pair) for pair in value.items()], otherwise)}
    return otherwise(value)


_MAKERS: dict[str, Callable[[Any], Any]] = {
    "dtype": np.dtype,
    "bytes": bytes.fromhex,
    "tuple": tuple,
    "dict": dict,
}


def from_json(stored: Json, **makers: Callable[[Any], Any]) -> Any:
    """`makers` undo what `otherwise` did, by the name of the type."""
    if isinstance(stored, list):
        return [from_json(x, **makers) for x in stored]
    if not isinstance(stored, dict):
        return stored
    ((kind, parts),) = stored.items()
    return (_MAKERS | makers)[kind](from_json(parts, **makers))
