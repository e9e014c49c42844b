"""Run a notebook top to bottom, compare, name the cause of a difference, report."""
