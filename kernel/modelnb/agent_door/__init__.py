"""The door for an author that is not our loop: a coding agent, or a program. It calls no model.

`client.py` sends each command to the notebook's background process, `server.py`. There `commands.py` carries it out:
`session.py` provides a kernel that is in step with the file, and `open_turn.py` makes an action of the command.
"""
