"""From files and tables to named edges, and from rankings to files. Nothing here imports JAX."""
