"""α and β: each is one number, or one for each node."""

from collections.abc import Sequence
from functools import lru_cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrank.base.arrays import (
    AnyArray,
    as_operand,
    as_real_array,
    concrete,
    first_true,
    float_dtype,
    to_device,
)
from jaxrank.base.checks import as_scalar
from jaxrank.base.tracing import standard_promotion
from jaxrank.graphs.aligning import NodeValues, carries_labels
from jaxrank.graphs.graph import Graph, all_labels, side_labels
from jaxrank.graphs.labels import SIDES, Labels

Damping = float | NodeValues
NAMES = "alpha", "beta"


def as_dampings(
    graph: Graph | None, given: Sequence[Damping | None], dtype: np.dtype
) -> list[float | AnyArray]:
    """Each as a Python float, unless it is traced or a vector. A second of None is the first.

    With no graph, a vector may have any length.
    """
    alphas, nodes = list[float | AnyArray](), list[Labels | None]()
    for side, alpha in enumerate(given):
        name = NAMES[side]
        if alpha is None and side:
            alpha = alphas[0]
            if np.ndim(alpha) and graph is not None and graph.bipartite:
                raise ValueError("alpha has a value for each row, so give a beta for the columns")
        if not isinstance(alpha, int | float) and carries_labels(alpha, lists_too=False):
            if graph is None:
                raise ValueError(f"{name} has labels, but a layer has no graph to match them to")
            alpha = _in_node_order(name, alpha, side_labels(graph, SIDES[side]))
        labels = None if graph is None else (all_labels(graph) or [*map(Labels, graph.shape)])[side]
        alphas.append(_checked(name, alpha, labels))
        nodes.append(labels)
    _check_below_one(alphas, nodes, dtype)
    return alphas


def damping_table(alpha: float | AnyArray, dtype: np.dtype) -> Array:
    """α above 1 − α, on the device."""
    return _cached_table(alpha, dtype) if isinstance(alpha, float) else _table(alpha, dtype)


def _table(alpha: float | AnyArray, dtype: np.dtype) -> Array:
    # 1 − α comes before rounding: in float32, 1 − 0.9999 has three right digits.
    if isinstance(alpha, Array):
        return _device_table(alpha, dtype)
    return as_operand(to_device(np.array([alpha, 1 - np.asarray(alpha, np.float64)], dtype)))


# Under `grad` without `jit`, each separate operation would cost most of a millisecond.
@partial(jax.jit, static_argnames="dtype")
@standard_promotion
def _device_table(alpha: Array, dtype: np.dtype) -> Array:
    alpha = alpha.astype(float_dtype(alpha.dtype, dtype))
    return jnp.stack([alpha, 1 - alpha]).astype(dtype)


# Sending a few numbers to a GPU takes as long as several steps of a solve.
_cached_table = lru_cache(64)(_table)


def _in_node_order(name: str, alpha: NodeValues, labels: Labels) -> np.ndarray:
    """It must name every node, since no value would be right for one that is left out."""
    if not hasattr(alpha, "items"):
        raise ValueError(f"{name} must be a number, a vector, a dict or a Series: {alpha!r:.60}")
    by_node = dict(alpha.items())
    labels.positions(name, list(by_node), cure=f"an {name} that lacks them")
    if missing := [label for label in labels.values.tolist() if label not in by_node]:
        raise ValueError(
            f"{name} names {len(by_node)} of the {len(labels)} nodes, and lacks {missing[0]!r}"
        )
    return np.array([by_node[label] for label in labels.values.tolist()])


def _checked(name: str, given: Damping | None, labels: Labels | None) -> float | AnyArray:
    if isinstance(given, int | float) or (alpha := as_real_array(name, given)).ndim == 0:
        return as_scalar(name, given, 1)
    if alpha.ndim > 1:
        raise ValueError(f"{name} must be a number or a vector, but has shape {alpha.shape}")
    if labels is not None and len(alpha) != len(labels):
        raise ValueError(f"{name} has length {len(alpha)}, but there are {len(labels)} nodes")
    known = concrete(alpha)
    if known is not None and (at := first_true(~((known >= 0) & (known <= 1)))) is not None:
        raise ValueError(f"{name} must be between 0 and 1, but is {_stated(known, at[0], labels)}")
    return alpha


def _check_below_one(
    alphas: Sequence[float | AnyArray], nodes: Sequence[Labels | None], dtype: np.dtype
) -> None:
    """They cannot all reach 1, where nothing would pull the scores back to a prior."""
    stated = []
    for name, alpha, labels in zip(NAMES, alphas, nodes, strict=False):
        if (known := concrete(alpha)) is None or known.max(initial=0).astype(dtype) < 1:
            return
        stated.append(f"{name}={_stated(known, int(known.argmax()), labels)}")
    product = " * ".join(NAMES[: len(alphas)])
    raise ValueError(f"{product} must be below 1 in {dtype}, but {' and '.join(stated)}")


def _stated(values: np.ndarray, at: int, labels: Labels | None) -> str:
    """One of the values, with its node if it has one."""
    if values.ndim == 0:
        return str(values)
    node = at if labels is None else labels.at(np.array([at])).tolist()[0]
    return f"{values[at]!s} at node {node!r}"
