"""How two runs of a notebook differ, for `diff` and for the page of `replay`."""
