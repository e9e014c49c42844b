"""The process that stands between the host and sandboxed code, outside the sandbox.

It starts with every kernel, so it imports only light parts of the standard library, and nothing else of ours.
"""
