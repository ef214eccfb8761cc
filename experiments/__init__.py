"""Benchmarks and studies. They use only jaxrank's public names, and are not installed with it."""
