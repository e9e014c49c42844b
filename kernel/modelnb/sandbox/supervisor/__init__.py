"""The supervisor: the process that starts sandboxed code, enforces its limits and ends all of it.

It starts with every kernel, so it imports only light parts of the standard library, and nothing else of ours.
"""
