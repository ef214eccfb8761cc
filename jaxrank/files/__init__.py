"""From files and tables to named edges, and from rankings and models to files.

The readers do not import JAX, so that the command line can read a file while JAX loads.
"""
