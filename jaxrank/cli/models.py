"""The graph and the layer that the flags ask for."""

from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import jaxrank as jr
from jaxrank.files.edges import Network
from jaxrank.files.loading import as_labelled
from jaxrank.graphs.exponents import Normalize
from jaxrank.learning.layer import Setting
from jaxrank.learning.models import is_coupled

USUAL_ALPHA = 0.85


def chosen_graph(arguments: Namespace, networks: Sequence[Network]) -> jr.Graph:
    """The one file's graph, or those of several files joined by label."""
    graphs, given = [as_labelled(network) for network in networks], vars(arguments)
    if len(graphs) == 1:
        if given.get("mix") or given.get("normalize_each"):
            raise ValueError("--mix and --normalize-each are for several files")
        return graphs[0]
    named = dict(zip(_names(arguments.files), graphs, strict=True))
    if len(by_shape := {graph.bipartite: name for name, graph in named.items()}) == 2:
        raise ValueError(
            f"{by_shape[True]} is bipartite and {by_shape[False]} is not; pass --bipartite or "
            "--no-bipartite, which serves for every file"
        )
    is_normalised = given.get("seeds") if arguments.command == "fit" else arguments.normalize_each
    combined = jr.combine(named, "symmetric" if is_normalised else None)
    return combined.with_mix(given["mix"]) if given.get("mix") else combined


def _names(paths: Sequence[Path]) -> list[str]:
    """The shortest that tell the files apart."""
    stems = [path.name.partition(".")[0] for path in paths]
    return stems if len(set(stems)) == len(paths) and all(stems) else list(map(str, paths))


def chosen_layer(arguments: Namespace, graph: jr.Graph, fixed: bool) -> jr.Layer:
    """BiRank for two kinds of node and PageRank for one, with any dampings that were given."""
    given = vars(arguments)
    alpha, beta, tol = chosen_alpha(arguments), given.get("beta"), given.get("tol")
    # With few known nodes the mix is enough to learn, and then --mix can take what was found.
    networks = graph if isinstance(graph, jr.Combined) and not fixed else None
    held: Setting = "network_exponents"
    create = partial(jr.Layer.create, fixed=fixed or held, networks=networks, tol=tol)
    if graph.bipartite:
        return create(alpha, beta, chosen_normalize(arguments), ranker="birank")
    if beta is not None or arguments.normalize:
        raise ValueError("--beta and --normalize are for a bipartite graph; pass --bipartite")
    return create(alpha, ranker="pagerank")


def saved_model(arguments: Namespace, graph: jr.Graph) -> jr.Layer | jr.Recommender:
    for flag in ("alpha", "beta", "normalize", "tol"):
        if vars(arguments)[flag] is not None:
            raise ValueError(f"--model has its own settings, so drop --{flag}")
    model = saved.params if isinstance(saved := jr.load(arguments.model), jr.Fit) else saved
    if not isinstance(model, jr.Layer | jr.Recommender):
        raise ValueError(f"{arguments.model} holds a {type(model).__name__}, and not a model")
    if is_coupled(model) != graph.bipartite:
        kinds = "one kind of node", "two kinds of node"
        raise ValueError(
            f"{arguments.model} is for a graph with {kinds[is_coupled(model)]}, but "
            f"{arguments.files[0]} was read as having {kinds[graph.bipartite]}; if that is wrong, "
            f"pass --{'no-' * graph.bipartite}bipartite"
        )
    return model


def chosen_alpha(arguments: Namespace) -> float:
    return USUAL_ALPHA if (alpha := vars(arguments).get("alpha")) is None else alpha


def chosen_normalize(arguments: Namespace) -> Normalize:
    return {None: "symmetric", "none": None}.get(arguments.normalize, arguments.normalize)
