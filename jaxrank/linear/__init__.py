"""The equations x = M x + b: the operator M, the proof that it contracts, and the derivatives."""
