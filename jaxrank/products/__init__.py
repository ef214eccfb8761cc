"""Sparse products that are fast, accurate on hubs and differentiable."""
