"""`top_k`, and its streaming form."""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, nullcontext

import jax
import numpy as np
from jax.sharding import Mesh

from jaxrank.base.checks import as_count
from jaxrank.base.interrupts import cancellable
from jaxrank.base.progress import Progress
from jaxrank.batch.best import TopK
from jaxrank.batch.blocks import Blocks
from jaxrank.batch.exclusions import Exclude
from jaxrank.batch.few import rank_few
from jaxrank.batch.folder import Folder
from jaxrank.batch.job import Job, define_job
from jaxrank.batch.low_rank import with_low_rank_if_it_pays
from jaxrank.batch.resume import is_writer, open_job
from jaxrank.errors import ConvergenceError
from jaxrank.graphs.aligning import NodeValues
from jaxrank.graphs.graph import matrix_of
from jaxrank.graphs.labels import Side
from jaxrank.graphs.preparing import MatrixLike
from jaxrank.learning.models import AnyModel
from jaxrank.products.meshes import as_auto_mesh
from jaxrank.rankers.demands import demanding


def top_k(
    model: AnyModel,
    graph: MatrixLike,
    seeds: NodeValues | MatrixLike,
    k: int,
    exclude: Exclude | None = None,
    *,
    side: Side = None,
    scored: Side = None,
    threshold: float | None = None,
    output: str | os.PathLike[str] | None = None,
    mesh: Mesh | None = None,
    block_size: int | None = None,
    allow_failed: bool = False,
    skip_unknown: bool = False,
) -> TopK:
    """Find the k best nodes for every seed, without ever holding nodes × seeds scores.

    Ties go to the lower index, and a score of exactly 0 is not ranked. Each solve that the model
    makes goes on until the k best are resolved, however small their scores are.

    Args:
        model: A `Layer` or a `Recommender`. Or a traceable function of the graph and priors of
            shape (n, batch), which returns scores of shape (nodes, batch), each column by itself.
        graph: A `Graph`, or anything that `prepare` takes.
        seeds: Nodes to seed one at a time: their labels, or indices if the graph has none. Or a
            sparse matrix, `Graph` or DataFrame with a prior in each row, a dict of weights, or on
            a labelled graph a list of dicts.
        k: How many nodes to keep for each seed.
        exclude: The nodes not to rank. "known" is each seed and its neighbours. A dict of lists by
            seed, a labelled `Graph` or a DataFrame is matched by label. A sparse matrix is seeds ×
            scored nodes.
        side: "rows" or "cols": the side that is seeded. A bipartite graph needs it.
        scored: The side that a coupled `Layer` ranks: the columns by default. It also says whose
            labels the scores take, where their number cannot.
        threshold: Scores under it are not ranked.
        output: A folder for the finished blocks, as Parquet. Run again, the job resumes.
        mesh: Split the seeds over these devices. To split the graph, give `prepare` the mesh.
        block_size: How many seeds a block has. A folder keeps the size that it began with.
        allow_failed: List the seeds whose solve failed in `failed`, and go on.
        skip_unknown: Leave out the seeds' labels that are not in the graph.

    Returns:
        A `TopK` with a row for each seed.

    Raises:
        ValueError: For bad input, or a folder made by another job, before any work.
        ConvergenceError: At the first block with a failed seed, unless `allow_failed`.
        OSError: If the folder cannot be written. Finished blocks are kept.

    Example:
        >>> path = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
        >>> jr.top_k(jr.Layer.create(0.5, ranker="pagerank"), path, [0, 1], k=2).indices.tolist()
        [[0, 1], [1, 0]]
    """
    job = define_job(model, graph, seeds, k, exclude, side, scored, threshold, skip_unknown)
    if output is None and mesh is None and block_size is None and (few := rank_few(job, model)):
        return few
    stream = _start(job, output, mesh, block_size, allow_failed)
    if not (blocks := list(stream)):
        return TopK(np.zeros((0, k), np.int32), np.zeros((0, k), np.float32), np.zeros(0, np.int64))
    indices, scores, failed, _, names = zip(*blocks, strict=True)
    return TopK(
        np.concatenate(indices), np.concatenate(scores), np.concatenate(failed), 0, names[0]
    )


def top_k_blocks(
    model: AnyModel,
    graph: MatrixLike,
    seeds: NodeValues | MatrixLike,
    k: int,
    exclude: Exclude | None = None,
    *,
    side: Side = None,
    scored: Side = None,
    threshold: float | None = None,
    output: str | os.PathLike[str] | None = None,
    mesh: Mesh | None = None,
    block_size: int | None = None,
    allow_failed: bool = False,
    skip_unknown: bool = False,
) -> Iterator[TopK]:
    """Do the job of `top_k` a block of seeds at a time, so that memory does not grow with them.

    Args:
        model, graph, seeds, k, exclude, side, scored, threshold: As in `top_k`.
        output, mesh, block_size, allow_failed, skip_unknown: As in `top_k`.

    Returns:
        An iterator that gives a `TopK` for each block, in order.

    Example:
        >>> blocks = jr.top_k_blocks(lambda graph, priors: priors, [[1]], [0] * 3, 1, block_size=2)
        >>> [(block.start, len(block.indices)) for block in blocks]
        [(0, 2), (2, 1)]
    """
    job = define_job(model, graph, seeds, k, exclude, side, scored, threshold, skip_unknown)
    return _start(job, output, mesh, block_size, allow_failed)


def _start(
    job: Job,
    output: str | os.PathLike[str] | None,
    mesh: Mesh | None,
    block_size: int | None,
    allow_failed: bool,
) -> Iterator[TopK]:
    block_size = None if block_size is None else as_count("block_size", block_size)
    folder = None if output is None else Folder(output)
    if mesh is not None and matrix_of(job.graph).mesh is not None:
        raise ValueError("graph is already split over a mesh, which it uses by itself; drop mesh")
    job = with_low_rank_if_it_pays(job)
    mesh = None if mesh is None else as_auto_mesh(mesh)
    if folder is None:
        return _stream(_compiled(Blocks(job, block_size, mesh)), None, set(), allow_failed)
    try:
        blocks, finished = open_job(folder, job, block_size, mesh)
        blocks = _compiled(blocks) if len(finished) < len(blocks.starts) else blocks
    except BaseException:
        folder.close()
        raise
    return _stream(blocks, folder, finished, allow_failed)


def _compiled(blocks: Blocks) -> Blocks:
    """Compile now. By the first block, the model may have captured other values."""
    if blocks.starts:
        _ = blocks.program
    return blocks


def _stream(
    blocks: Blocks, folder: Folder | None, finished: set[int], allow_failed: bool
) -> Iterator[TopK]:
    job, done = blocks.job, sum(blocks.stop(start) - start for start in finished)
    fresh = _rank_ahead(blocks, [start for start in blocks.starts if start not in finished])
    held = nullcontext() if folder is None else closing(folder)
    with held, closing(fresh), Progress(len(job.seeds), "seeds", done) as progress:
        for start in blocks.starts:
            if folder is not None and start in finished:
                block = folder.read(job, start, blocks.stop(start))
            else:
                block = next(fresh)
            if len(block.failed) and not allow_failed:
                fresh.close()
                raise _failure(job, block.failed)
            if start not in finished:
                if folder is not None and is_writer(blocks):
                    folder.write(job, block)
                progress.update(len(block.indices))
            yield block._replace(names=job.names)


def _rank_ahead(blocks: Blocks, starts: Sequence[int]) -> Generator[TopK, None, None]:
    """Each block's result, with the next one already on the device.

    A thread makes the calls, because on a GPU a loop holds its caller until it ends.
    """
    with cancellable() as (ticket, submit):
        waiting = None
        for start in starts:
            ahead = submit(blocks.prepare(start, ticket))
            if waiting is not None:
                yield waiting.result()
            waiting = ahead
        if waiting is not None:
            yield waiting.result()


def _failure(job: Job, failed: np.ndarray) -> ConvergenceError:
    """Under `jit` a failure is only NaN, so the first is run again outside it for its cause."""
    cause = "its scores are not finite"
    try:
        with demanding(job.demand(job.most_excluded(failed[0], failed[0] + 1))):
            job.eager_model(job.graph, jax.device_put(job.priors[failed[:1]].toarray().T))
    except (ConvergenceError, ValueError) as error:
        cause = str(error)
    listed = ", ".join(map(str, failed[:10])) + (", …" if len(failed) > 10 else "")
    return ConvergenceError(
        f"the solve failed for seeds[{listed}]. For the first, {cause}. "
        "With allow_failed=True the job goes on, and lists such seeds in .failed"
    )
