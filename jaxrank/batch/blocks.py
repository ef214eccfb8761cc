"""A job cut into blocks of seeds, and the one compiled program that ranks any of them.

A block is what the host collects at once. The device works through it a tile at a time, so the
block's size does not set the memory.
"""

from collections.abc import Callable
from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from scipy.sparse import csr_array

from jaxrank.base.arrays import AnyArray
from jaxrank.base.interrupts import can_watch, is_cancelled, unless_cancelled
from jaxrank.base.tracing import PyTree
from jaxrank.batch.best import TopK
from jaxrank.batch.identity import trace_model, types_of
from jaxrank.batch.job import Job
from jaxrank.batch.select import select
from jaxrank.graphs.graph import Graph, matrix_of
from jaxrank.products.meshes import on_each_device, split_over
from jaxrank.products.sweeps import sweep
from jaxrank.products.tiles import tile_width

TILES_PER_BLOCK = 32  # By default, each device gets this many tiles in a block.
VECTORS_PER_SEED = 12  # A solve holds about this many vectors over the rows and the columns.
EDGES_PER_CHUNK = 8  # A product also holds one sum for each chunk of this many edges.
WATCHED_SCORES = 2**27  # With more scores in a block, even selecting takes too long for Ctrl-C.
HOST_BUDGET = 2**31  # This many bytes are used where a device does not report its memory.

Tiled = tuple[AnyArray, AnyArray, AnyArray]  # These are the nodes, columns and weights of tiles.
Best = tuple[Array, Array, Array]  # These are the indices, the scores, and which seeds failed.

_latest_program: dict[object, Callable[..., PyTree]] = {}


class Blocks:
    """A job's blocks. With a mesh, each device takes an equal share of every block's tiles."""

    def __init__(self, job: Job, block_size: int | None, mesh: Mesh | None) -> None:
        self.job, self.mesh, self.total = job, mesh, max(len(job.seeds), 1)
        devices, widest = 1 if mesh is None else mesh.size, _widest_tile(job)
        if block_size is None:
            block_size = _even(self.total, devices * TILES_PER_BLOCK * widest)
            block_size = -(-block_size // (devices * widest)) * devices * widest
        self.size = min(block_size, self.total)
        self.width = min(-(-self.size // devices), widest)
        self.tiles = -(-self.size // (devices * self.width)) * devices
        self.starts = range(0, len(job.seeds), self.size)
        job.check_model(self.width)
        used = mesh or matrix_of(job.graph).mesh
        self.spans_processes = used is not None and used.is_multi_process
        self._everywhere = None if used is None else NamedSharding(used, PartitionSpec())

    def stop(self, start: int) -> int:
        return min(start + self.size, len(self.job.seeds))

    def prepare(self, start: int, ticket: int = 0) -> Callable[[], TopK]:
        """Send a block to the device. The function returned ranks it, and may run on any thread.

        If the `ticket` is cancelled, its solves give up.
        """
        program, graph = self.program
        inputs = np.int32(ticket), *self._send(start)

        def rank() -> TopK:
            count = self.stop(start) - start
            indices, scores, failed = (np.asarray(x)[:count] for x in program(graph, *inputs))
            return TopK(indices, scores, start + np.flatnonzero(failed), start)

        return rank

    @cached_property
    def program(self) -> tuple[Callable[..., PyTree], Graph]:
        """The compiled job, and the graph on the devices where it runs."""
        job, graph, inputs = self.job, self.job.graph, (np.int32(0), *self._send(0))
        if self.mesh is not None:
            graph = jax.device_put(jax.tree.map(np.asarray, graph), self._everywhere)

        def rank_tiles(
            priors: Tiled, exclude: Tiled | None, graph: Graph, ticket: Array | None
        ) -> Best:
            rank: Callable[[tuple[Tiled, Tiled | None]], Best] = partial(
                self._rank_tile, graph, ticket
            )
            if ticket is not None and sum(graph.shape) * self.size > WATCHED_SCORES:
                rank = unless_cancelled(ticket, rank)
            tiles = lax.map(rank, (priors, exclude))
            return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), tiles)

        def rank_block(graph: Graph, ticket: Array, priors: Tiled, exclude: Tiled | None) -> Best:
            shared = graph, ticket if can_watch(matrix_of(graph).mesh) else None
            return on_each_device(self.mesh, rank_tiles, (priors, exclude), shared)

        # The key is the model's trace, not the function, which may since have captured new values.
        (text, captured), arguments = trace_model(job, self.width), (graph, *inputs)
        places = tuple(getattr(x, "sharding", None) for x in jax.tree.leaves(arguments))
        key = text, captured, job.k, job.threshold, types_of(arguments), places
        if (program := _latest_program.get(key)) is None:
            program = (
                jax.jit(rank_block, out_shardings=self._everywhere).lower(*arguments).compile()
            )
            _latest_program.clear()
            # What a user's host callback captured is not in the trace.
            if text.count("_callback[") == text.count(f"function {is_cancelled.__name__} "):
                _latest_program[key] = program
        return program, graph

    def _rank_tile(
        self, graph: Graph, ticket: Array | None, tile: tuple[Tiled, Tiled | None]
    ) -> Best:
        ((nodes, columns, weights), exclude), job = tile, self.job
        priors = jnp.zeros((job.priors.shape[1], self.width), weights.dtype)
        priors = priors.at[nodes, columns].set(weights, mode="drop")
        barred = jnp.zeros(self.width, jnp.int32)
        if exclude is not None:
            barred = barred.at[exclude[1]].add(exclude[2].astype(jnp.int32))
        scores = job.model(graph, priors, job.demand(barred.max(), ticket))
        scores = scores.astype(jnp.promote_types(scores.dtype, jnp.float32))
        # This finds both NaN and +∞.
        failed = sweep(lambda: jnp.isnan((jnp.maximum(scores, 0) * 0).sum(axis=0)))
        # Without the barrier, XLA would keep a copy for the test while it writes the exclusions.
        ranked, failed = lax.optimization_barrier((scores, failed))
        if exclude is not None:
            ranked = ranked.at[exclude[0], exclude[1]].set(0, mode="drop")
        indices, best = select(ranked, job.k, job.threshold)
        return jnp.where(failed[:, None], -1, indices), jnp.where(failed[:, None], 0, best), failed

    def _send(self, start: int) -> list[Tiled | None]:
        """Put a block's priors and exclusions on the devices."""
        matrices = zip((self.job.priors, self.job.exclude), self._capacities, strict=True)
        tiled = [None if x is None else self._tiled(x, start, room) for x, room in matrices]
        if self._everywhere is None:
            return jax.device_put(tiled)
        sharding = split_over(self.mesh) if self.mesh else self._everywhere
        return jax.tree.map(
            lambda x: jax.make_array_from_callback(x.shape, sharding, x.__getitem__), tiled
        )

    def _tile_bounds(self, start: int) -> np.ndarray:
        return np.minimum(start + self.width * np.arange(self.tiles + 1), self.stop(start))

    @cached_property
    def _capacities(self) -> list[int]:
        """The most entries of the priors in any tile, and the same of `exclude`."""
        bounds = np.array([self._tile_bounds(start) for start in self.starts])
        return [
            0 if x is None else int(np.diff(x.indptr[bounds]).max(initial=1))
            for x in (self.job.priors, self.job.exclude)
        ]

    def _tiled(self, matrix: csr_array, start: int, capacity: int) -> Tiled:
        """A block's nodes, columns and weights, each (tiles, capacity). Padding is out of range."""
        entries, bounds = matrix[start : self.stop(start)].tocoo(), self._tile_bounds(start)
        tile, column = np.divmod(entries.row, self.width)
        slot = np.arange(entries.nnz) + matrix.indptr[start] - matrix.indptr[bounds][tile]
        nodes = np.full((self.tiles, capacity), matrix.shape[1], np.int32)
        columns, weights = np.zeros_like(nodes), np.zeros_like(nodes, matrix.dtype)
        nodes[tile, slot], columns[tile, slot] = entries.col, column
        weights[tile, slot] = entries.data
        return nodes, columns, weights


def _widest_tile(job: Job) -> int:
    """The most seeds that suit a tile, within half of the device's memory."""
    graph, report = job.graph, jax.local_devices()[0].memory_stats() or {}
    holders = 1 if (mesh := matrix_of(graph).mesh) is None else mesh.size
    held = sum(x.nbytes for x in jax.tree.leaves(graph)) // holders
    budget = (report["bytes_limit"] - held) // 2 if "bytes_limit" in report else HOST_BUDGET
    numbers = VECTORS_PER_SEED * sum(graph.shape) + graph.nnz // holders // EDGES_PER_CHUNK + 1
    fitting = max(budget // (numbers * job.priors.dtype.itemsize), 1)
    return min(tile_width(max(graph.shape), jax.default_backend()), 1 << fitting.bit_length() - 1)


def _even(total: int, most: int) -> int:
    """The size of equal parts of `total`, none over `most`."""
    return -(-total // -(-total // most))
