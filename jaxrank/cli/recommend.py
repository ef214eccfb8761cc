"""`jaxrank fit` with no seeds: fit a recommender, test it on held-out edges, and save it."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxrank as jr
from jaxrank.cli.models import chosen_layer
from jaxrank.files.writing import printable
from jaxrank.graphs.preparing import as_csr
from jaxrank.learning.models import AnyModel
from jaxrank.learning.recommender import RANK

K = 20
MOST_TESTED = 5000  # With this many users, a figure is right to about 0.004.
NODES_PER_VECTOR = 32


def plan_recommender(arguments: Namespace, graph: jr.Graph) -> Callable[[], None]:
    if not graph.bipartite:
        raise ValueError(
            "with no --seeds, fit learns a recommender, which needs users and items; pass "
            "--bipartite if the sources and the targets are those, or else --seeds"
        )
    if arguments.output is None:
        raise ValueError("pass --output to name the model's file, or --seeds to rank nodes")
    for flag in ("top", "significance", "normalize"):
        if vars(arguments)[flag]:
            raise ValueError(f"--{flag} needs --seeds")
    train, held_out = jr.split_edges(graph)

    def work() -> None:
        rank = min(max(min(graph.shape) // NODES_PER_VECTOR, 1), RANK)
        fitted = jr.Recommender.create(rank).fit(train, K)
        jr.save(arguments.output, fitted)

        hidden = np.diff(as_csr("the graph", held_out, np.asarray).indptr)
        tested = np.random.default_rng(0).permutation(np.flatnonzero(hidden))[:MOST_TESTED]
        print(
            f"Fitted on {train.nnz:,} edges, and tested on the {hidden[tested].sum():,} that were "
            f"held out for {len(tested):,} users, in each one's best {K}:\n"
            f"{'':<12}{'recall':>8}{'NDCG':>8}{'hit rate':>10}{'reciprocal rank':>17}"
        )
        default = chosen_layer(arguments, graph, fixed=True)
        models: dict[str, AnyModel] = {"popularity": _popular, "default": default, "fitted": fitted}
        for name, model in models.items():
            users = graph.row_labels[tested]
            best = jr.top_k(model, train, users, K, "known", side="rows", scored="cols")
            recall, ndcg, hits, reciprocal, _ = jr.evaluate(best, held_out)
            print(
                f"{name:<12}{recall:>8.4f}{ndcg:>8.4f}{hits:>10.4f}{reciprocal:>17.4f}", flush=True
            )
        print(printable(f"To use it, pass jaxrank top-k --model {arguments.output}"))

    return work


def _popular(graph: jr.Graph, users: Any) -> Array:
    return jnp.outer(graph.T @ jnp.ones(len(users)), jnp.ones(users.shape[1]))
