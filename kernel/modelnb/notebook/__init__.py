"""The file format, and the edits that change a notebook."""
