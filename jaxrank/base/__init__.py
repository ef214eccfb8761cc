"""What every layer uses: arrays, checks, limits and plumbing. It knows nothing of graphs."""
