"""The background process's entry point. Its argument is the descriptor of a socket on which the first request comes."""

import os
import sys

# The process that started this one need not wait for it, and gets no zombie.
if os.fork():
    os._exit(0)

from .server import main

main(int(sys.argv[1]))
