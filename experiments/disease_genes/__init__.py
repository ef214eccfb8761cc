"""Disease genes, ranked by several networks whose weights are learned."""
