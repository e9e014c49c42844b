"""What is left on the screen of a text with colours and redrawn lines."""

import re

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*+[A-Za-z]")
_MOVE = re.compile(r"(\r|\n|\x1b\[1?A|\x1b\[2K|(?<=\r)\x1b\[0?K)")
_REWIND = re.compile(r"(?<![\r\x08])[\r\x08]++(?<=\r)")


def on_screen(text: str) -> str:
    if "\r" not in text:
        return _ESCAPE.sub("", text)
    rows: list[list[str]] = [[]]
    row = 0
    for piece in _MOVE.split(_REWIND.sub("\r", text).replace("\r\n", "\n")):
        if piece == "\n":
            row += 1
            if row == len(rows):
                rows.append([])
        elif piece in ("\x1b[A", "\x1b[1A"):
            row = max(0, row - 1)
        elif piece in ("\x1b[K", "\x1b[0K", "\x1b[2K"):
            rows[row].clear()
        elif piece and piece != "\r":
            rows[row].append(_ESCAPE.sub("", piece))
    return "\n".join(map(_overlaid, rows))


def _overlaid(frames: list[str]) -> str:
    """A longer, earlier frame shows past the end of a later one: that is also what JupyterLab saves."""
    parts, width = [], 0
    for frame in reversed(frames):
        parts.append(frame[width:])
        width = max(width, len(frame))
    line = "".join(parts)
    return line.rstrip(" ") if len(frames) > 1 else line
