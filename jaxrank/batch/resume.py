"""Deciding whether a folder belongs to a job."""

from enum import IntEnum

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh

from jaxrank.base.arrays import as_operand
from jaxrank.batch.best import TopK
from jaxrank.batch.blocks import Blocks
from jaxrank.batch.folder import HISTORY, Folder, Record, job_id
from jaxrank.batch.identity import describe
from jaxrank.batch.job import Job

AGREEMENT = 1e-4  # A block that is ranked again may differ by this share of each seed's best score.
UNMARKED_TOL = 1e-5  # Format version 1 was solved to this share of all a seed's scores together.
TIE = 0.01  # An unmarked block is outdated if a score is off by more than this share of itself.
SAMPLED_BLOCKS = 4


class Match(IntEnum):
    """How a stored block compares with the same one ranked again."""

    OTHER_MODEL = 0
    OUTDATED = 1  # It is this model's, but its solve left some of the best k unresolved.
    SAME = 2


def open_job(
    folder: Folder, job: Job, block_size: int | None, mesh: Mesh | None
) -> tuple[Blocks, set[int]]:
    """The job's blocks, and the starts of those that are finished. Stored boundaries are kept."""
    stored = folder.record
    blocks = Blocks(job, block_size if stored is None else stored["block_size"], mesh)
    record = describe(job, blocks.width) | {"seed_count": len(job.seeds), "block_size": blocks.size}
    finished = set(filter(folder.has, blocks.starts))
    if stored is None:
        record |= {"id": job_id(record), "unmarked": [], "outdated": False}
    else:
        record |= {name: stored[name] for name in HISTORY}
        record["outdated"] |= _check_same_job(stored, record, folder, blocks, finished)
    if record["outdated"]:
        finished = set(filter(folder.is_marked, finished))

    if blocks.spans_processes:
        # This also keeps the first process from writing until the others have looked.
        seen = process_allgather(np.array([blocks.size, len(finished)], np.int32))
        if (seen != seen[0]).any():
            raise ValueError(f"output {folder.path} must be a folder that every process shares")
    folder.begin(record, writes=is_writer(blocks))
    return blocks, finished


def is_writer(blocks: Blocks) -> bool:
    return not blocks.spans_processes or jax.process_index() == 0


def _check_same_job(
    stored: Record, record: Record, folder: Folder, blocks: Blocks, finished: set[int]
) -> bool:
    """Refuse another job's folder. True if its unmarked blocks turn out to be outdated."""
    names, match = ["graph", "seeds", "exclude", "k", "threshold"], Match.SAME
    names += ["model"] if stored["software"] == record["software"] else []
    changed = [name for name in names if stored[name] != record[name]]
    if not changed and "model" not in names:
        # After an upgrade or a move the trace differs anyway, so the results must tell.
        starts = sorted(finished)
        sample = {*starts[:: len(starts) // SAMPLED_BLOCKS + 1], *starts[-1:]}
        for start in sorted(sample | finished.intersection(stored["unmarked"])):
            block = folder.read(blocks.job, start, blocks.stop(start))
            # An empty slot in an unmarked block may be a node that its solve did not get to.
            if start in sample or (match == Match.SAME and (block.indices < 0).any()):
                match = min(match, _compare(blocks, block, folder.is_marked(start)))
        changed = ["model"] if match == Match.OTHER_MODEL else []
    if changed:
        # The trace of a model follows the shapes of its other arguments.
        causes = [name for name in changed if name != "model"] or changed
        raise ValueError(
            f"output {folder.path} was made with another {' and '.join(causes)}; "
            "choose a new folder, or delete this one to start again"
        )
    return match == Match.OUTDATED


def _compare(blocks: Blocks, stored: TopK, is_marked: bool) -> Match:
    """The model must give the same best scores, and to the stored nodes. Ties may swap."""
    job, count = blocks.job, min(blocks.width, len(stored.indices))
    fresh, nodes = blocks.prepare(stored.start)(), stored.indices[:count]
    priors = job.priors[stored.start : stored.start + count].toarray().T
    priors = np.pad(priors, [(0, 0), (0, blocks.width - count)])
    demand = job.demand(job.most_excluded(stored.start, stored.start + count))
    scores = np.asarray(job.model(job.graph, as_operand(priors), demand)).T[:count]
    if nodes.max() >= scores.shape[1]:
        return Match.OTHER_MODEL

    gaps = np.abs(fresh.scores - stored.scores)
    at_stored_nodes = np.abs(np.take_along_axis(scores, nodes, axis=1) - stored.scores[:count])
    gaps[:count] = np.fmax(gaps[:count], np.where(nodes >= 0, at_stored_nodes, 0))
    slack = AGREEMENT * np.abs(stored.scores).max(axis=1, keepdims=True)
    if is_marked:
        return Match.SAME if (gaps <= slack).all() else Match.OTHER_MODEL
    if (gaps <= np.minimum(slack, TIE * np.abs(fresh.scores))).all():
        return Match.SAME
    sizes = np.abs(scores).sum(axis=1, keepdims=True, where=np.isfinite(scores))
    slack = (
        slack[:count] + max([*(request.tol or 0 for request in job.requests), UNMARKED_TOL]) * sizes
    )
    return Match.OUTDATED if (gaps[:count] <= slack).all() else Match.OTHER_MODEL
