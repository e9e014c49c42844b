"""The files that notebook code works with: its project, and the workspace or scratch view that it runs in."""
