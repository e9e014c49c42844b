"""The Jupyter kernel: passes ordinary requests to a sandboxed subkernel, and answers questions itself."""
