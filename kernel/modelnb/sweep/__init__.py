"""Many runs of one notebook: the grid, the workers, the run cache and the summary."""
