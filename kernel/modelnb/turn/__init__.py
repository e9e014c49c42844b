"""The rules of a turn, with no model: what may run, what is undone, what an answer must show, and the proof."""
