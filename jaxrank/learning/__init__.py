"""Learning through the solvers: a layer, a training loop, and a loss for known positives."""
