"""Removing escape sequences and control characters from text, such as that for the user's terminal."""

import re

_CONTROL = re.compile(
    r"""
      (?: \x1b\[ | \x9b ) [0-?]*+ [ -/]*+ [@-~]                     # colours, cursor movement
    | (?: \x1b[\]PX^_] | [\x90\x98\x9d-\x9f] )                      # titles, links, the clipboard
      [^\x07\x1b\x90-\x9f\n]*+ (?: \x07 | \x1b\\ | \x9c )
    | \x1b [ -/]*+ [0-~]
    | [\x00-\x08\x0b-\x1f\x7f-\x9f]
    | [\u202a-\u202e\u2066-\u2069]                                  # these reorder the text on screen
    | [\ud800-\udfff]                                               # these can't be encoded
    """,
    re.VERBOSE,
)


def clean_terminal(text: str) -> str:
    """Return `text` without escape sequences and control characters, but with its newlines and tabs."""
    return _CONTROL.sub("", text)
