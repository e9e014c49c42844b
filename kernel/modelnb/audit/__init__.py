"""Findings: what a run does that raises no error and may be wrong, and whether that moves an answer."""
