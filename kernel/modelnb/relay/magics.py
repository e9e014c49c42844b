"""Reading `%modelnb` cells, and telling our cells from the subkernel's."""

import re

from modelnb.errors import InputError
from modelnb.notebook.questions import USAGE, is_magic, is_question, words_in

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
    """The first line of a question, without what belongs to its text."""
    line = source.lstrip().partition("\n")[0]
    return line.replace(" --fix", "") if line.removeprefix("%%ask").lstrip().startswith("-") else "%%ask"


def commands_in(source: str) -> list[list[str]]:
    lines = [line.strip() for line in source.splitlines() if not re.fullmatch(r"\s*(#.*)?", line)]
    if not all(map(is_magic, lines)):
        raise InputError("usage", "%modelnb needs a cell of its own. Move the other lines to another cell.")
    return [words_in(line)[1:] for line in lines]
