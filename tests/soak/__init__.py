"""Long runs under kills and a full disk. `make soak ARGS=--help` lists the parts and their sizes."""
