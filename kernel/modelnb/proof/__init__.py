"""Runs a notebook from the top, compares the run with what is stored, and names the cause of a difference."""
