"""`save` and `load`, and the form in which each of our types is stored."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import export

from jaxrank.base.arrays import is_traced
from jaxrank.base.plain import Json, from_json, to_json
from jaxrank.files.archive import read_archive, write_archive
from jaxrank.files.stored_graphs import graph_from, graph_parts
from jaxrank.graphs.graph import Graph
from jaxrank.graphs.labels import as_names
from jaxrank.learning.fitting import Fit
from jaxrank.learning.layer import Layer
from jaxrank.learning.networks import Networks
from jaxrank.learning.recommender import Recommender

# An exported program may return this type, which must be known by the time that it is loaded.
from jaxrank.rankers.multixrank import LayeredRanking  # noqa: F401

# These are stored as their fields, in this order. To change a line is to change the format.
FIELDS: dict[type, str] = {
    Layer: "logits mix_logits exponents _fixed _fixed_normalize ranker tol floor networks",
    Networks: "logits exponents names",
    Recommender: "logit sharpening user_exponent item_exponent low_rank rank",
    Fit: "params step losses validation_losses",
}


def save(path: str | os.PathLike[str], value: Any) -> None:
    """Write one file, whole or not at all, that any device and any later jaxrank can load.

    Args:
        path: The file. One that is there already is replaced.
        value: A `Graph`, `Layer`, `Recommender`, `Fit`, array, number, text or program from
            `jax.export`, or any nest of dicts, lists and tuples of those.

    Returns:
        Nothing.

    Raises:
        ValueError: For anything of another type, such as a label that is a date.
        OSError: If the file cannot be written. An old one is then left as it was.

    Example:
        >>> jr.save("both.jaxrank", {"graph": jr.prepare([[0, 1]]), "layer": jr.Layer.create(0.5)})
    """
    arrays: list[np.ndarray] = []

    def stored(x: Any) -> Json:
        if isinstance(x, Graph):
            return {"Graph": to_json(graph_parts(x), stored)}
        if type(x) in FIELDS:
            parts = [getattr(x, name) for name in FIELDS[type(x)].split()]
            return {type(x).__name__: to_json(parts, stored)}
        if isinstance(x, export.Exported):
            return {"Exported": stored(np.frombuffer(x.serialize(), np.uint8))}
        if isinstance(x, np.str_):
            return str(x)
        if type(x) is np.ndarray and x.dtype == object and x.ndim == 1:
            return {"labels": to_json(x.tolist(), stored)}
        arrays.append(_as_bits(x))
        kind = "jax" if isinstance(x, jax.Array) else "numpy" if x.ndim else "scalar"
        return {kind: [len(arrays) - 1, x.dtype.name if x.dtype.kind == "V" else None]}

    header = to_json(value, stored)
    if Path(path).exists() and not Path(path).is_file():
        raise OSError(f"cannot write {path}: it is a folder or a device, and not a file")
    try:
        write_archive(Path(path).resolve(), header, arrays)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. A graph is laid out anew, for this device. Nothing is unpickled.

    Args:
        path: The file.

    Returns:
        The value that was saved.

    Raises:
        ValueError: If the file is cut short, has been altered, or is of a later version.

    Example:
        >>> jr.save("graph.jaxrank", jr.prepare([[0, 1], [2, 0]]).with_labels(["a", "b"]))
        >>> jr.load("graph.jaxrank").row_labels.tolist()
        ['a', 'b']
    """
    header, arrays = read_archive(Path(path))

    def array(parts: list[Any]) -> np.ndarray:
        number, dtype = parts
        return arrays[number] if dtype is None else arrays[number].view(dtype)

    def from_fields(cls: type) -> Callable[[list[Any]], Any]:
        return lambda parts: cls(**dict(zip(FIELDS[cls].split(), parts, strict=True)))

    return from_json(
        header,
        Graph=graph_from,
        Exported=lambda data: export.deserialize(bytearray(data)),
        labels=as_names,
        numpy=array,
        scalar=lambda parts: array(parts)[()],
        jax=lambda parts: jnp.asarray(array(parts)),
        **{cls.__name__: from_fields(cls) for cls in FIELDS},
    )


def _as_bits(x: Any) -> np.ndarray:
    """NumPy's format has no name for JAX's own types, such as bfloat16, so those go as integers."""
    if is_traced(x):
        raise ValueError("a traced value cannot be saved; save it outside jit and grad")
    is_array = isinstance(x, jax.Array | np.generic) or type(x) in (np.ndarray, np.memmap)
    if not is_array or not (
        jnp.issubdtype(x.dtype, jnp.number) or getattr(x.dtype, "kind", "") in ("b", "S", "U")
    ):
        raise ValueError(
            f"cannot save {x!r:.60}, which is of the type {type(x).__name__}; labels and other "
            "values must be text, numbers, arrays of numbers, or dicts, lists and tuples of those"
        )
    array = np.asarray(x)
    return array.view(f"u{array.itemsize}") if array.dtype.kind == "V" else array
