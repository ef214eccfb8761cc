"""Numba kernels that XLA calls on a CPU. Numba is imported only to compile one that is new."""
