"""One sandboxed ipykernel: start it, run a cell, watch its files.

Nothing is re-exported here: `launch` must load without asyncio and zmq, so that the child can boot
while the host imports them.
"""
