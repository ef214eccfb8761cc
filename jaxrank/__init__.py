"""Differentiable ranking on sparse graphs, with a bound on the error."""

import lazy_loader

# `__init__.pyi` lists the names. Each is imported on first use, so that the command line can answer
# without JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
