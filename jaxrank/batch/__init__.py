"""Batch jobs: the top k for every seed."""

from jaxrank.batch.job import TopK
from jaxrank.batch.run import top_k, top_k_blocks

__all__ = ["TopK", "top_k", "top_k_blocks"]
