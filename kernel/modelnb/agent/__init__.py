"""Deciding what to try next in a turn, with a language model. It proposes actions, and never judges one."""
