"""The loop that turns a question into cells, with its prompts, reply parsing and checks."""
