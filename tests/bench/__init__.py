"""Speed and memory, as ratios measured side by side. `make bench ARGS=word` runs the rows that match."""
