"""Deciding whether a folder belongs to a job."""

from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh

from jaxrank.batch.blocks import Blocks
from jaxrank.batch.folder import Folder
from jaxrank.batch.identity import describe
from jaxrank.batch.job import Job, TopK

AGREEMENT = 1e-4  # of each seed's best score, between a stored block and the same one ranked again
SAMPLED_BLOCKS = 4


def open_job(
    folder: Folder, job: Job, block_size: int | None, mesh: Mesh | None
) -> tuple[Blocks, set[int]]:
    """The job's blocks, and the starts of those that are finished. Stored boundaries are kept."""
    stored = folder.record()
    blocks = Blocks(job, block_size if stored is None else stored["block_size"], mesh)
    record = {
        **describe(job, blocks.width),
        "seed_count": len(job.seeds),
        "block_size": blocks.size,
    }
    finished = {start for start in blocks.starts if folder.has(start)}
    if stored is not None and (changed := _changes(stored, record, folder, blocks, finished)):
        raise ValueError(
            f"output {folder.path} was made with another {' and '.join(changed)}; "
            "choose a new folder, or delete this one to start again"
        )

    if blocks.spans_processes:
        # This also keeps the first process from writing until the others have looked.
        seen = process_allgather(np.array([blocks.size, len(finished)], np.int32))
        if (seen != seen[0]).any():
            raise ValueError(f"output {folder.path} must be a folder that every process shares")
    if is_writer(blocks):
        folder.begin(record, new=stored is None)
    return blocks, finished


def is_writer(blocks: Blocks) -> bool:
    return not blocks.spans_processes or jax.process_index() == 0


def _changes(
    stored: dict[str, Any],
    record: dict[str, Any],
    folder: Folder,
    blocks: Blocks,
    finished: set[int],
) -> list[str]:
    names = ("graph", "seeds", "exclude", "k", "threshold")
    if changed := [name for name in names if stored[name] != record[name]]:
        return changed
    if stored["software"] == record["software"]:
        return [] if stored["model"] == record["model"] else ["model"]
    # After an upgrade or a move the trace differs anyway, so the model is judged by its results.
    starts = sorted(finished)
    sample = sorted({*starts[:: len(starts) // SAMPLED_BLOCKS + 1], *starts[-1:]})
    agree = (_agrees(blocks, folder.read(blocks.job, x, blocks.stop(x))) for x in sample)
    return [] if all(agree) else ["model"]


def _agrees(blocks: Blocks, stored: TopK) -> bool:
    """The model gives the same best scores, and gives them to the stored nodes. Ties may swap."""
    job, count = blocks.job, min(blocks.width, len(stored.indices))
    slack = AGREEMENT * np.abs(stored.scores).max(axis=1, keepdims=True)
    if (np.abs(blocks.prepare(stored.start)().scores - stored.scores) > slack).any():
        return False
    priors = job.priors[stored.start : stored.start + count].toarray().T
    scores = np.asarray(job.model(job.graph, np.pad(priors, [(0, 0), (0, blocks.width - count)])))
    nodes = stored.indices[:count]
    if nodes.max() >= len(scores):
        return False
    gaps = np.abs(np.take_along_axis(scores.T[:count], nodes, axis=1) - stored.scores[:count])
    return bool(np.all((gaps <= slack[:count]) | (nodes < 0)))
