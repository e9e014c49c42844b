"""The background process that has a notebook's turns, and keeps its kernels from one command to the next.

`client` reaches or starts it, `server` is the process itself, and `values` turns what passes between them into JSON.
"""
