"""jaxrank on a GPU: one command for a machine that has one, and one for a machine that has none."""
