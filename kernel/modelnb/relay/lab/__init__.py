"""The kernel's side of the JupyterLab extension. extension/PROTOCOL.md has the messages."""
