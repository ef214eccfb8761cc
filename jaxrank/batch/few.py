"""The best nodes for a few seeds, as a service asks for them.

To trace a job takes far longer than a few solves. So the model is called as it is, and only its
solves run compiled.
"""

import numpy as np

from jaxrank.base.arrays import as_operand, float_dtype, resize, to_device
from jaxrank.base.limits import MAX_SIZE
from jaxrank.batch.best import TopK
from jaxrank.batch.job import Job
from jaxrank.batch.select import select
from jaxrank.errors import ConvergenceError
from jaxrank.graphs.graph import matrix_of
from jaxrank.learning.layer import Layer
from jaxrank.learning.models import AnyModel
from jaxrank.learning.recommender import Recommender
from jaxrank.rankers.demands import Demand, demanding

FEW_SEEDS = 4


def rank_few(job: Job, model: AnyModel) -> TopK | None:
    """It is None if there are more seeds, or if one fails. A whole job then says which did."""
    count, matrix = len(job.seeds), matrix_of(job.graph)
    if not 0 < count <= FEW_SEEDS or matrix.mesh is not None:
        return None
    depth = job.k + int(job.most_excluded(0, count))
    is_ours = isinstance(model, Layer | Recommender)
    # A user's model may be jitted, and is then traced again for each depth, so it gets few of them.
    depth = min(depth if is_ours else 1 << depth.bit_length(), MAX_SIZE)
    priors = to_device(as_operand(job.priors.T.toarray("C")))
    try:
        with demanding(Demand(depth=as_operand(np.array(depth, np.int32))), is_ours):
            found = job.eager_model(job.graph, priors)
    except (ConvergenceError, ValueError):
        return None
    job.check_scores(found, count)
    scores = np.array(found, float_dtype(found.dtype))
    if not (scores < np.inf).all():
        return None
    if job.exclude is not None:
        scores[job.exclude.nonzero()[::-1]] = 0
    padded = resize(scores, max(len(scores), *matrix.shape))
    indices, best = map(np.array, select(padded, job.k, job.threshold))
    return TopK(indices, best, np.zeros(0, np.int64), 0, job.names)
