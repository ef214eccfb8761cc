"""Each ranker as a function of tensors. The scores have gradients in every tensor that it takes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jax import Array
from torch import Tensor

import jaxrank as jr
from jaxrank.graphs.preparing import MatrixLike, as_graph_on_device
from jaxrank.torch.bridge import call, precision_of

Damping = float | Tensor
Normalize = str | tuple[float, float] | Tensor | None


def solve(
    H: MatrixLike,
    row_prior: Tensor | None = None,
    col_prior: Tensor | None = None,
    alpha: Damping = 0.85,
    beta: Damping | None = None,
    normalize: Normalize = None,
    *,
    weights: Tensor | None = None,
    tol: float | None = None,
    floor: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`jr.solve`'s rows and cols. `weights` are new ones for the entries, as in `with_weights`."""
    priors = {"row_prior": row_prior, "col_prior": col_prior}
    numbers = {"alpha": alpha, "beta": beta, "weights": weights, "tol": tol, "floor": floor}
    rows, cols = _rank(jr.solve, H, priors, numbers | {"normalize": normalize})
    return rows, cols


def birank(
    W: MatrixLike,
    row_prior: Tensor | None = None,
    col_prior: Tensor | None = None,
    alpha: Damping = 0.85,
    beta: Damping | None = None,
    normalize: Normalize = "symmetric",
    *,
    weights: Tensor | None = None,
    tol: float | None = None,
    floor: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`jr.birank`'s rows and cols. `weights` are as in `solve`."""
    priors = {"row_prior": row_prior, "col_prior": col_prior}
    numbers = {"alpha": alpha, "beta": beta, "weights": weights, "tol": tol, "floor": floor}
    rows, cols = _rank(jr.birank, W, priors, numbers | {"normalize": normalize})
    return rows, cols


def propagate(
    H: MatrixLike,
    prior: Tensor,
    alpha: Damping = 0.85,
    normalize: Normalize = None,
    *,
    weights: Tensor | None = None,
    tol: float | None = None,
    floor: float | None = None,
) -> Tensor:
    """`jr.propagate`'s scores. `weights` are as in `solve`."""
    numbers = {"alpha": alpha, "weights": weights, "tol": tol, "floor": floor}
    return _rank(jr.propagate, H, {"prior": prior}, numbers | {"normalize": normalize})[0]


def pagerank(
    W: MatrixLike,
    prior: Tensor | None = None,
    alpha: Damping = 0.85,
    *,
    weights: Tensor | None = None,
    tol: float | None = None,
    floor: float | None = None,
) -> Tensor:
    """`jr.pagerank`'s scores. `weights` are as in `solve`."""
    numbers = {"alpha": alpha, "weights": weights, "tol": tol, "floor": floor}
    return _rank(jr.pagerank, W, {"prior": prior}, numbers)[0]


def katz(
    W: MatrixLike,
    prior: Tensor | None = None,
    alpha: Damping = 0.1,
    *,
    weights: Tensor | None = None,
    normalized: bool = True,
    tol: float | None = None,
) -> Tensor:
    """`jr.katz`'s scores. `weights` are as in `solve`."""
    numbers = {"alpha": alpha, "weights": weights, "tol": tol, "normalized": normalized}
    return _rank(jr.katz, W, {"prior": prior}, numbers)[0]


def _rank(
    ranker: Callable[..., Any],
    graph: MatrixLike,
    priors: Mapping[str, Tensor | None],
    others: Mapping[str, Any],
) -> Sequence[Tensor]:
    """Tensors get gradients, plain numbers are passed as they are, and the rest is compiled in."""
    if odd := [name for name, x in priors.items() if not isinstance(x, Tensor | None)]:
        raise ValueError(
            f"{odd[0]} must be a tensor; for seeds by label, convert graph.prior(seeds)"
        )
    tensors, numbers, settings = {}, {}, []
    for name, x in {**priors, **others}.items():
        if isinstance(x, Tensor):
            tensors[name] = x
        elif isinstance(x, float):
            numbers[name] = x
        else:
            settings.append((name, tuple(x) if isinstance(x, list) else x))
    with precision_of(list(tensors.values())):
        graph = as_graph_on_device("the graph", graph)
    function = _Ranker(ranker, tuple(tensors), tuple(settings))
    return call(function, (graph, numbers), *tensors.values())


@dataclass(frozen=True)
class _Ranker:
    """A ranker, as a function that the bridge can call. `names` are those of its arrays."""

    ranker: Callable[..., Any]
    names: tuple[str, ...]
    settings: tuple[tuple[str, Any], ...]

    def __call__(
        self, constants: Any, start: Sequence[Array] | None, arrays: Sequence[Array]
    ) -> Sequence[Array]:
        graph, numbers = constants
        given = dict(self.settings) | numbers | dict(zip(self.names, arrays, strict=True))
        if (weights := given.pop("weights")) is not None:
            graph = graph.with_weights(weights)
        if start is not None and self.ranker is not jr.katz:
            given["init"] = start[0] if len(start) == 1 else start
        found = self.ranker(graph, **given)
        return [found.scores] if isinstance(found, jr.Ranking) else [found.rows, found.cols]
