"""The kinds of model, and the one form in which jobs, losses and statistics call them."""

from collections.abc import Callable

from jax import Array

from jaxrank.graphs.aligning import NodeValues
from jaxrank.graphs.graph import Graph
from jaxrank.graphs.labels import Side
from jaxrank.learning.layer import Layer
from jaxrank.learning.recommender import Recommender, with_vectors

Model = Callable[[Graph, NodeValues], Array]  # It takes priors and gives scores.
AnyModel = Layer | Recommender | Model


def is_coupled(model: object) -> bool:
    """It can be seeded on either side, and scores the columns unless it is told otherwise."""
    return isinstance(model, Recommender) or (isinstance(model, Layer) and model.ranker == "birank")


def ready_for(model: AnyModel, graph: Graph) -> Graph:
    """The graph with whatever the model could not find once it is traced."""
    return with_vectors(graph, model.rank) if isinstance(model, Recommender) else graph


def as_model(model: AnyModel, side: Side, scored: Side) -> Model:
    """A coupled model gets the priors on `side`, and gives the scores of `scored`."""
    if not callable(model):
        raise ValueError(f"model must be a function of (graph, priors), not {model!r:.80}")
    if isinstance(model, Recommender) and scored == "rows":
        raise ValueError("a Recommender scores the columns; to score the rows, fit one on graph.T")

    def score(graph: Graph, priors: NodeValues) -> Array:
        sides = (None, priors) if side == "cols" else (priors, None)
        if isinstance(model, Recommender):
            return model(graph, *sides)
        if isinstance(model, Layer) and is_coupled(model):
            return model(graph, *sides)[scored != "rows"]
        return model(graph, priors)

    return score
