"""Optional ways in which the agent takes more care, one to a file."""
