"""From files and tables to named edges, and from rankings to files.

Only `loading.py` imports JAX, so that the command line can read a file while JAX loads.
"""
