"""Differentiable ranking on sparse graphs, with a bound on the error."""

from jaxrank import theory
from jaxrank.batch import TopK, top_k, top_k_blocks
from jaxrank.errors import ConvergenceError
from jaxrank.graph import Graph, prepare, prepare_shares
from jaxrank.loops.driver import Status
from jaxrank.rankers import birank, pagerank
from jaxrank.results import Ranking, Solution
from jaxrank.solvers import propagate, solve

__all__ = [
    "ConvergenceError",
    "Graph",
    "Ranking",
    "Solution",
    "Status",
    "TopK",
    "birank",
    "pagerank",
    "prepare",
    "prepare_shares",
    "propagate",
    "solve",
    "theory",
    "top_k",
    "top_k_blocks",
]
