"""jaxrank beside its peers, at equal verified error. `docs/benchmark.md` has the method."""
