"""The door for an author that is not our loop: a coding agent, or a program. It calls no model.

`client.py` sends each command to the notebook's background process, `server.py`. There `commands.py` keeps the turn in
step with its file, and `open_turn.py` makes an action of the command.
"""
