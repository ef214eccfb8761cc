"""Batch jobs: the top k for every seed."""
