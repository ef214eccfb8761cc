"""Certified iteration. These modules see functions that multiply, and nothing of sparsity."""
