"""Differentiable ranking on sparse graphs, with a bound on the error."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxrank import theory
    from jaxrank.batch import TopK, top_k, top_k_blocks
    from jaxrank.errors import ConvergenceError
    from jaxrank.graph import Graph
    from jaxrank.learning.fitting import Fit, FitError, fit
    from jaxrank.learning.layer import Layer
    from jaxrank.learning.likelihood import log_loss
    from jaxrank.learning.positives import ranking_loss, split_known
    from jaxrank.loading import from_edges, from_networkx, read_graph
    from jaxrank.loops.driver import Status
    from jaxrank.preparing import prepare, prepare_shares
    from jaxrank.rankers import birank, pagerank
    from jaxrank.results import Ranking, Solution
    from jaxrank.solvers import propagate, solve
    from jaxrank.stacking import Stack, stack

# Each name is imported on first use, so that the command line can answer without JAX.
_NAMES = {
    "batch": ["TopK", "top_k", "top_k_blocks"],
    "errors": ["ConvergenceError"],
    "graph": ["Graph"],
    "learning.fitting": ["Fit", "FitError", "fit"],
    "learning.layer": ["Layer"],
    "learning.likelihood": ["log_loss"],
    "learning.positives": ["ranking_loss", "split_known"],
    "loading": ["from_edges", "from_networkx", "read_graph"],
    "loops.driver": ["Status"],
    "preparing": ["prepare", "prepare_shares"],
    "rankers": ["birank", "pagerank"],
    "results": ["Ranking", "Solution"],
    "solvers": ["propagate", "solve"],
    "stacking": ["Stack", "stack"],
}
__all__ = sorted(["theory", *(name for names in _NAMES.values() for name in names)])


def __getattr__(name: str) -> Any:
    if name == "theory":
        return import_module("jaxrank.theory")
    for module, names in _NAMES.items():
        if name in names:
            return globals().setdefault(name, getattr(import_module(f"jaxrank.{module}"), name))
    raise AttributeError(f"module 'jaxrank' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
