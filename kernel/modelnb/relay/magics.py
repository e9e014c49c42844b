"""Reading and completing our magics, and telling our cells from the subkernel's."""

import re

from modelnb.errors import InputError
from modelnb.notebook.questions import USAGE, is_magic, is_question, words_in
from modelnb.subkernel.wire import Json

HELP = f"""\
{USAGE}
    The rest of the cell is a question about the variables and files here.
%modelnb model NAME    choose the model for this kernel
%modelnb status        show the sandbox, the Python, the model and the tokens used
%modelnb undo          take back the last question and what its steps did
%modelnb switch        restart in the environment that the header pins"""


def is_ours(source: str) -> bool:
    return is_question(source) or is_magic(source)


def options_line(source: str) -> str:
    """Return the first line of a question, without `--fix` and without what belongs to its text."""
    line = source.lstrip().partition("\n")[0]
    return line.replace(" --fix", "") if line.removeprefix("%%ask").lstrip().startswith("-") else "%%ask"


def completed(request: Json, reply: Json) -> Json:
    """Return the subkernel's reply to a completion, with our magics and their words. It knows nothing of them."""
    code, cursor = request.get("code"), request.get("cursor_pos")
    if not isinstance(code, str) or not isinstance(cursor, int):
        return reply
    match re.split(r"[ \t]+", code[:cursor].lstrip()):
        case [word] if word.startswith("%"):
            choices = ["%%ask", "%modelnb"]
        case ["%%ask", *_, word] if word.startswith("-") and "\n" not in code[:cursor].lstrip():
            choices = re.findall(r"--[\w-]+", USAGE)
        case ["%modelnb", word]:
            choices = re.findall(r"(?m)^%modelnb (\w+)", HELP)
        case _:
            return reply
    if not (matches := [choice for choice in choices if choice.startswith(word)]):
        return reply
    start = cursor - len(word)
    if word.startswith("%") and reply.get("cursor_start") == start and isinstance(reply.get("matches"), list):
        matches += reply["matches"]
    return {"status": "ok", "matches": matches, "cursor_start": start, "cursor_end": cursor, "metadata": {}}


def commands_in(source: str) -> list[list[str]]:
    """Return the words after `%modelnb` on each line of a cell."""
    lines = [line.strip() for line in source.splitlines() if not re.fullmatch(r"\s*(#.*)?", line)]
    if not all(map(is_magic, lines)):
        raise InputError("usage", "%modelnb needs a cell of its own. Move the other lines to another cell.")
    return [words_in(line)[1:] for line in lines]
