"""The monitor: the parent of the sandboxed program, to which seccomp reports the calls that name a file or a host.

It hides secrets by their names, notes which files a run uses, and keeps a repeated run from repeating its effects.
"""
