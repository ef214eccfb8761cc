"""PyTorch Geometric's APPNP, solved to convergence."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from jaxrank.graphs.edge_index import from_edge_index
from jaxrank.graphs.graph import Graph, matrix_of, with_its_padding
from jaxrank.learning.layer import CAP
from jaxrank.torch.bridge import precision_of
from jaxrank.torch.rankers import propagate


class _Indexed(NamedTuple):
    """A graph, with the tensors that it was made from and how often each had been written to."""

    graph: Graph
    tensors: list[Tensor]
    state: object


class APPNP(torch.nn.Module):
    """The limit of x ← (1 − alpha) Â x + alpha x₀, with PyTorch Geometric's Â and its call.

    It keeps the index of its last graph, for as long as it is given those same tensors unchanged.

    Args:
        alpha: The chance of restarting, as in PyTorch Geometric. It is 1 − α elsewhere in jaxrank.
        add_self_loops: Give a loop of weight 1 to each node that has none, before normalising.
        normalize: Divide each edge's weight by the roots of both of its ends' in-degrees.
        learn_alpha: Make alpha a parameter. It then stays above 0.001.
        tol: The relative error, as in `jr.solve`.
    """

    def __init__(
        self,
        *,
        alpha: float = 0.1,
        add_self_loops: bool = True,
        normalize: bool = True,
        learn_alpha: bool = False,
        tol: float | None = None,
    ) -> None:
        super().__init__()
        if not (1 - CAP < alpha < 1 if learn_alpha else 0 < alpha <= 1):
            lowest, highest = (f"{1 - CAP:.3f}", "below") if learn_alpha else ("0", "at most")
            raise ValueError(f"alpha must be above {lowest} and {highest} 1, but is {alpha}")
        self.add_self_loops, self.normalize, self.tol = add_self_loops, normalize, tol
        self._fixed_alpha = float(alpha)
        self._indexed: _Indexed | None = None
        self.logit = None
        if learn_alpha:
            self.logit = torch.nn.Parameter(torch.tensor(math.log((1 - alpha) / (CAP - 1 + alpha))))

    @property
    def alpha(self) -> float | Tensor:
        return self._fixed_alpha if self.logit is None else 1 - CAP * self.logit.sigmoid()

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """Spread `x`, of shape (nodes, features), from the edges' sources to their targets."""
        if x.ndim != 2 or not x.is_floating_point():
            raise ValueError(
                f"x must be floats of shape (nodes, features), not {x.dtype} {x.shape}"
            )
        is_learned = edge_weight is not None and edge_weight.requires_grad
        graph = self._graph(x, edge_index, None if is_learned else edge_weight)
        weights, alpha = None, self.alpha

        def spread(prior: Tensor, normalize: str | None) -> Tensor:
            # Padded here, graphs of like size share the code of the backward pass too.
            padded = pad(prior, (0, 0, 0, graph.shape[0] - len(prior)))
            own = None if weights is None else pad(weights, (0, graph.nnz - len(weights)))
            return propagate(graph, padded, 1 - alpha, normalize, weights=own, tol=self.tol)[
                : len(x)
            ]

        if matrix_of(graph).symmetric and not is_learned:
            return spread(x, "symmetric" if self.normalize else None).to(x.dtype)
        (_, targets), every_weight = self._edges(x, edge_index, edge_weight)
        weights = every_weight if is_learned else None
        if not self.normalize:
            return spread(x, None).to(x.dtype)
        # With in-degrees D, the matrix D^−½ A D^−½ is the mean over neighbours, of x / √D.
        degrees = every_weight.new_zeros(len(x)).index_add(0, targets, every_weight)[:, None]
        roots = torch.where(degrees > 0, degrees, 1).sqrt()
        scores = roots * spread(torch.where(degrees > 0, x / roots, 0), "mean")
        return torch.where(degrees > 0, scores, alpha * x).to(x.dtype)

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"_indexed": None}

    def _graph(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None) -> Graph:
        tensors = [edge_index] if edge_weight is None else [edge_index, edge_weight]
        # Tensors that were made for inference do not count their changes, so they are never kept.
        versions = [object() if t.is_inference() else (id(t), t._version) for t in tensors]
        state = len(x), x.dtype, self.add_self_loops, self.normalize, versions
        if self._indexed is None or self._indexed.state != state:
            ends, weights = (t.numpy(force=True) for t in self._edges(x, edge_index, edge_weight))
            with precision_of([x]):
                graph = with_its_padding(from_edge_index(ends, weights, len(x)).T)
            self._indexed = _Indexed(graph, tensors, state)
        return self._indexed.graph

    def _edges(self, x: Tensor, ends: Tensor, weights: Tensor | None) -> tuple[Tensor, Tensor]:
        """The edges and their weights, with the loops."""
        if (
            ends.ndim != 2
            or len(ends) != 2
            or (weights is not None and weights.shape != ends[0].shape)
        ):
            raise ValueError(
                "edge_index must have shape (2, edges) and edge_weight (edges,), but they have "
                f"{tuple(ends.shape)} and {None if weights is None else tuple(weights.shape)}"
            )
        dtype = torch.promote_types(x.dtype, torch.float32)
        weights = torch.ones_like(ends[0], dtype=dtype) if weights is None else weights.to(dtype)
        if not (self.add_self_loops and self.normalize):
            return ends, weights
        # A loop that is out of range stays among the edges, where it is refused.
        is_loop = (ends[0] == ends[1]) & (ends[0] >= 0) & (ends[0] < len(x))
        loops = weights.new_ones(len(x)).index_put((ends[0, is_loop],), weights[is_loop])
        nodes = torch.arange(len(x), device=ends.device).expand(2, -1)
        return torch.cat([ends[:, ~is_loop], nodes], 1), torch.cat([weights[~is_loop], loops])
