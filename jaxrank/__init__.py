"""Differentiable ranking on sparse graphs, with a bound on the error."""

from jaxrank import theory
from jaxrank.errors import ConvergenceError
from jaxrank.graph import Graph, prepare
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
    "birank",
    "pagerank",
    "prepare",
    "propagate",
    "solve",
    "theory",
]
