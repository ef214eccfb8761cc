"""Digests that tell one job from another."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.extend.core import Literal
from scipy.sparse import csr_array

from jaxrank.base.tracing import PyTree
from jaxrank.batch.job import Job
from jaxrank.graphs.graph import Graph, is_labelled, matrix_of

PIECE = 1 << 20  # This many entries are hashed at a time.


def describe(job: Job, width: int) -> dict[str, Any]:
    """What a job's results depend on, by the name of the argument.

    The model's digest is of its trace, so it can be compared only where `software` is the same.
    """
    text, constants = trace_model(job, width)
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    # A model that sets weights depends on the entries' order, so a new order needs a new check.
    graph, order = _graph_digests(job.graph)
    if is_labelled(job.graph):
        graph += ":" + digest(repr(x.values.tolist()) for x in job.names)
    layout = order, types_of(matrix_of(job.graph)), job.tile_of_priors(width)
    setting = jax.__version__, jax.default_backend(), layout
    return {
        "graph": graph,
        "seeds": digest([job.seeds, *_parts(job.priors), job.priors.data.astype(np.float32)]),
        "exclude": None if job.exclude is None else digest(_parts(job.exclude)),
        "k": job.k,
        "threshold": str(job.threshold),
        "model": digest([re.sub("0x[0-9a-f]+", "", text), constants]),
        "software": digest([str(setting), *(path.read_text("utf-8") for path in sources)]),
    }


def trace_model(job: Job, width: int) -> tuple[str, str]:
    """The text of the model's trace, and a digest of the values that it captured."""
    trace = jax.make_jaxpr(job.model)(*job.arguments(width))
    return str(trace), digest(_constants(trace))


def types_of(tree: PyTree) -> tuple[object, ...]:
    leaves, structure = jax.tree.flatten(tree)
    return structure, *map(jax.typeof, leaves)


def digest(items: Iterable[object]) -> str:
    hashed = hashlib.sha256()
    for item in items:
        array = np.asarray(item.encode() if isinstance(item, str) else item)
        hashed.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return hashed.hexdigest()


def _parts(matrix: csr_array) -> list[np.ndarray]:
    return [np.asarray(x, np.int64) for x in (matrix.shape, matrix.indptr, matrix.indices)]


def _constants(jaxpr: Any) -> Iterator[Any]:
    """The values that a trace captured, most of which its text leaves out."""
    closed, jaxpr = jaxpr, getattr(jaxpr, "jaxpr", jaxpr)
    atoms = [*jaxpr.outvars, *(atom for eqn in jaxpr.eqns for atom in eqn.invars)]
    for value in [
        *getattr(closed, "consts", ()),
        *(x.val for x in atoms if isinstance(x, Literal)),
    ]:
        is_key = jax.dtypes.issubdtype(getattr(value, "dtype", float), jax.dtypes.prng_key)
        yield jax.random.key_data(value) if is_key else value
    for eqn in jaxpr.eqns:
        for value in jax.tree.leaves(eqn.params):
            if hasattr(value, "eqns"):
                yield from _constants(value)


def _graph_digests(graph: Graph) -> tuple[str, str]:
    """A digest of the entries as a set, and one of them in order.

    Both are sums, so they do not depend on how a graph is split.
    """
    matrix, total = matrix_of(graph), np.zeros(2, np.uint64)
    arrays = [jnp.asarray(x) for x in (matrix.rows, matrix.cols, matrix.weights) if x is not None]
    for shards in zip(*(x.addressable_shards for x in arrays), strict=True):
        if shards[0].replica_id:
            continue
        columns = [np.asarray(shard.data) for shard in shards]
        for start in range(0, len(columns[0]), PIECE):
            rows, cols, *given = (x[start : start + PIECE] for x in columns)
            weights = given[0].astype(np.float64) if given else np.ones(len(rows))
            ends = rows.astype(np.uint64) << np.uint64(32) | cols.astype(np.uint64)
            mixed = _scramble(_scramble(ends) ^ weights.view(np.uint64))
            first = start + (shards[0].index[0].start or 0)
            placed = _scramble(mixed ^ np.arange(first, first + len(rows), dtype=np.uint64))
            total += np.stack([mixed, placed])[:, rows < graph.shape[0]].sum(1, dtype=np.uint64)
    if matrix.mesh is not None and matrix.mesh.is_multi_process:
        total = process_allgather(total.view(np.uint32)).copy().view(np.uint64).sum(axis=0)
    return f"{graph.shape[0]}x{graph.shape[1]}:{total[0]:016x}", f"{total[1]:016x}"


def _scramble(bits: np.ndarray) -> Any:
    for _ in range(3):
        bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return bits
