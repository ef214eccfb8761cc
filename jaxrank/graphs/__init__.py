"""`Graph`: preparing one from any matrix, its labels, and stacks. It knows nothing of solves."""
