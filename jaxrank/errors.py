"""The error that a failed solve raises."""


class ConvergenceError(RuntimeError):
    """A solve diverges, cannot be certified, or did not reach its tolerance."""
