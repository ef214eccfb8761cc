"""Certified iteration. These modules see an operator, and nothing of sparsity or devices."""
