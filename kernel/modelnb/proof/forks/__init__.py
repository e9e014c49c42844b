"""Many clean runs of one notebook, each in a fork of a process that has done what they have in common."""
