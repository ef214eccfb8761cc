"""A recommender with eight parameters: a trip over the graph, sharpened, and a low-rank term."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self, cast
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrank.base.arrays import float_dtype, is_traced, resize
from jaxrank.base.checks import as_count, as_vectors, check_finite
from jaxrank.base.exporting import exportable
from jaxrank.base.tracing import standard_promotion
from jaxrank.graphs.aligning import NodeValues
from jaxrank.graphs.changing import vectors_of
from jaxrank.graphs.graph import (
    Graph,
    by_label,
    is_labelled,
    matrix_of,
    rank_of,
    with_its_padding,
    with_matrix,
)
from jaxrank.graphs.labels import SIDES
from jaxrank.graphs.preparing import MatrixLike, as_csr, as_graph, as_graph_on_device
from jaxrank.learning.fitting import fit
from jaxrank.learning.held_out import split_edges
from jaxrank.learning.positives import ranking_loss
from jaxrank.products.matrix import Bases, Basis
from jaxrank.rankers.coupled import birank
from jaxrank.rankers.demands import Demand, current_demand, demanding

RANK, HIGHEST_ALPHA = 512, 0.99
LEAST_SQUARE = 1e-3  # A singular vector with a smaller square is mostly rounding.
USERS_IN_BATCH, BATCH_SCORES = 64, 2**24  # A step of a fit has at most this many of each.

# A graph that was given without its vectors keeps them here, so that they are found once.
_with_vectors: WeakKeyDictionary[Graph, Graph] = WeakKeyDictionary()


@exportable
@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Recommender:
    """Scores the items, which are a bipartite graph's columns, for users or for baskets of items.

    With R the graph normalised symmetrically, P = RᵀR, its top eigenpairs V and Λ, and the degrees
    U of the users and D of the items over their geometric means, a basket x gets

        D^q (Rᵀ U^e R − w P² (I − α²P)⁻¹) x  +  c D^s V Λ^t Vᵀ D^p x

    `Recommender.create` makes one. It is a pytree whose leaves are its parameters.

    Attributes:
        logit: The parameter of α.
        sharpening: w, over 2√(1 − α²).
        user_exponent, item_exponent: e and q.
        low_rank: The logarithm of c, and then s, t and p.
        rank: How many vectors V has.

    Example:
        >>> graph = jr.from_edges({"user": list("aabbc"), "item": ["tea", "jam"] * 2 + ["tea"]})
        >>> model = jr.Recommender.create(rank=1)
        >>> jr.top_k(model, graph, ["c"], 1, "known", side="rows").to_table().node.tolist()
        ['jam']
    """

    logit: Array
    sharpening: Array
    user_exponent: Array
    item_exponent: Array
    low_rank: Array
    rank: int = field(metadata={"static": True})

    @classmethod
    def create(cls, rank: int = RANK) -> Self:
        """Make one that has yet to be fitted.

        Args:
            rank: How many singular vectors it uses. It should be far under the number of items.

        Returns:
            The recommender.

        Example:
            >>> jr.Recommender.create().rank
            512
        """
        array = partial(jnp.asarray, dtype=float_dtype())
        low_rank = array([np.log(0.3), 0.5, 0, -0.5])
        return cls(array(-1), array(0.3), array(0), array(0), low_rank, as_count("rank", rank))

    @property
    def alpha(self) -> Array:
        """The damping of the solve that sharpens."""
        return HIGHEST_ALPHA * jax.nn.sigmoid(self.logit)

    @standard_promotion
    def __call__(
        self, graph: MatrixLike, users: NodeValues | None = None, items: NodeValues | None = None
    ) -> Array:
        """Score every item. A score may be negative.

        Args:
            graph: Users × items. If it is traced, it must have had `with_low_rank(model.rank)`.
            users: A prior on the rows, or a batch of them. Each user stands for their items.
            items: A prior on the columns, in place of `users`.

        Returns:
            The scores, of shape (items,) or (items, batch).

        Example:
            >>> jr.Recommender.create(rank=1)([[1, 1, 0], [0, 1, 1]], users=[1, 0]).shape
            (3,)
        """
        graph = with_vectors(as_graph("graph", graph), self.rank)
        if (users is None) == (items is None):
            raise ValueError("a Recommender needs either users or items")
        side, name, given = (1, "items", items) if users is None else (0, "users", users)
        given = by_label(graph, name, given, SIDES[side], is_labelled(graph))
        named = as_vectors({name: given}, graph.shape if side == 0 else graph.shape[::-1])
        check_finite(named, dtype := float_dtype(graph.dtype, named[name].dtype))

        # On the padded graph, one program serves as the graph grows.
        matrix = replace(matrix_of(graph), bases=(None, None))
        padded = replace(with_its_padding(with_matrix(graph, matrix)), dtype=dtype)
        prior = resize(named[name].astype(dtype), padded.shape[side])
        demand = current_demand()._replace(holds_scale=None)
        scores = _scores(self, padded, vectors_of(graph), prior, demand, from_users=side == 0)
        return resize(scores, graph.shape[1])

    def fit(self, graph: MatrixLike, k: int = 20, steps: int = 120, *, seed: int = 0) -> Self:
        """Hide a tenth of the edges, and learn to rank those among each user's best k.

        Args:
            graph: Users × items.
            k: The length of the lists that will be shown.
            steps: Of Adam, each on 64 users.
            seed: Of the random draws.

        Returns:
            A new recommender. It serves this graph whole, and others that are like it.

        Example:
            >>> import numpy as np
            >>> likes = np.kron(np.eye(3), np.ones((8, 8)))
            >>> jr.Recommender.create(rank=3).fit(likes, steps=5).rank
            3
        """
        graph = as_graph_on_device("graph", graph)
        check_two_sides(graph)
        # The hidden edges leave the graph too, or a user's own node would give them away.
        shown, held_out = split_edges(graph, seed=seed)
        shown, rng = with_vectors(shown, self.rank), np.random.default_rng(seed)
        seen, hidden = (as_csr("graph", x, np.asarray) for x in (shown, held_out))
        eligible = np.flatnonzero(np.diff(hidden.indptr))
        width = max(min(USERS_IN_BATCH, len(eligible), BATCH_SCORES // max(graph.shape)), 1)

        def batches() -> Iterator[tuple[Graph, np.ndarray, np.ndarray]]:
            while True:
                users = rng.choice(eligible, width, replace=False)
                yield shown, seen[users].T.toarray("C"), hidden[users].T.toarray("C") > 0

        def loss(model: Recommender, batch: tuple[Graph, Array, Array]) -> Array:
            graph, baskets, targets = batch
            scores = jnp.maximum(model(graph, items=baskets), 0)
            return ranking_loss(scores, targets, exclude=baskets, k=as_count("k", k))

        return fit(loss, self, batches(), steps).params


def check_two_sides(graph: Graph) -> None:
    if is_labelled(graph) and not graph.bipartite:
        raise ValueError(
            "a Recommender is for a graph of users × items, but this one has one kind of node; "
            "if its sources and targets are different things, read it as bipartite"
        )


def with_vectors(graph: Graph, rank: int) -> Graph:
    """The graph with this many singular vectors."""

    def has_them(graph: Graph) -> bool:
        return rank_of(graph) == rank and any(vectors_of(graph))

    check_two_sides(graph)
    if has_them(graph):
        return graph
    if is_traced(graph):
        raise ValueError(
            f"this Recommender needs {rank} singular vectors, which cannot be found inside jit or "
            f"grad; pass graph.with_low_rank({rank})"
        )
    if not has_them(_with_vectors.get(graph, graph)):
        _with_vectors[graph] = graph.with_low_rank(rank)
    return _with_vectors[graph]


@partial(jax.jit, static_argnames="from_users")
@standard_promotion
def _scores(
    model: Recommender, graph: Graph, bases: Bases, prior: Array, demand: Demand, from_users: bool
) -> Array:
    model, bases = jax.tree.map(lambda x: x.astype(prior.dtype), (model, bases))
    degrees = [x.astype(prior.dtype)[:, None] for x in matrix_of(graph).degrees or ()]
    left, right = (jax.lax.rsqrt(jnp.where(x > 0, x, 1)) for x in degrees)
    user_logs, item_logs = map(_centred_logs, degrees)

    def to_users(x: Array) -> Array:
        return left * (graph @ (right * x))

    def to_items(x: Array) -> Array:
        return right * (graph.T @ (left * x))

    basket = prior if prior.ndim == 2 else prior[:, None]
    basket = graph.T @ basket if from_users else basket
    alike, alpha = to_users(basket), model.alpha
    trip = to_items(jnp.exp(model.user_exponent * user_logs) * alike)
    with demanding(demand):
        blurred = birank(graph, to_users(to_items(alike)), None, alpha).cols / (alpha * (1 - alpha))
    # The root keeps the term's size as α changes, so that the two can be learned apart.
    sharpened = trip - 2 * model.sharpening * jnp.sqrt(1 - alpha**2) * blurred

    log_weight, outer, decay, inner = model.low_rank
    vectors, _, squares = cast(Basis, bases[1] or bases[0])
    is_sound = squares > LEAST_SQUARE
    # The users' vectors lead to the items' by a product, which scales each by its singular value.
    weights = is_sound * jnp.where(is_sound, squares, 1) ** (decay if bases[1] else decay - 1)
    dot, x = partial(jnp.dot, precision="highest"), jnp.exp(inner * item_logs) * basket
    x = dot(vectors, (dot((x if bases[1] else to_users(x)).T, vectors) * weights).T)
    smooth = jnp.exp(log_weight + outer * item_logs) * (x if bases[1] else to_items(x))

    # An item whose edges have all been removed may still have a place in the vectors.
    scores = (degrees[1] > 0) * (jnp.exp(model.item_exponent * item_logs) * sharpened + smooth)
    return scores if prior.ndim == 2 else scores[:, 0]


def _centred_logs(degrees: Array) -> Array:
    """The logarithm of each degree over their geometric mean. Nodes with no edge have no say."""
    logs = jnp.log(jnp.where(degrees > 0, degrees, 1))
    return logs - logs.sum() / jnp.maximum((degrees > 0).sum(), 1)
