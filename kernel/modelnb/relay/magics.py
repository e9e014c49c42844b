"""Reading `%%ask` and `%modelnb` cells."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from modelnb.errors import InputError
from modelnb.notebook.questions import is_magic, is_question

HELP = """\
%%ask [--data PATH]... [--model M] [--max-steps N] [--proof auto|always|never]
    The rest of the cell is a question about the variables and files here.
%modelnb model NAME    choose the model for this kernel
%modelnb status        show the sandbox, the Python, the model and the tokens used
%modelnb undo          take back the last question and what its steps did
%modelnb switch        restart in the environment that the header pins"""
_OPTIONS = ("--data", "--model", "--max-steps", "--proof")


@dataclass
class Question:
    text: str
    data: list[Path] = field(default_factory=list)
    options: dict[str, str] = field(default_factory=dict)
    fix: bool = False


def is_ours(source: str) -> bool:
    return is_question(source) or is_magic(source)


def question_in(source: str) -> Question:
    """A first line that has no option is a part of the question."""
    line, _, body = source.lstrip().removeprefix("%%ask").partition("\n")
    if not line.lstrip().startswith("-"):
        return Question(f"{line}\n{body}".strip())
    question = Question(body.strip())
    words = iter(_words(line))
    for word in words:
        if word == "--fix":
            question.fix = True
            continue
        name, equals, value = word.partition("=")
        value = value if equals else next(words, "")
        if name not in _OPTIONS or not value:
            problem = f"{name} needs a value" if name in _OPTIONS else f"{name[:40]} is not an option"
            raise InputError("usage", f"{problem}. Put the question below the first line:\n{HELP.splitlines()[0]}")
        if name == "--data":
            question.data.append(Path(value))
        else:
            question.options[name[2:].replace("-", "_")] = value
    return question


def options_line(source: str) -> str:
    """The first line of a question, without what belongs to its text."""
    line = source.lstrip().partition("\n")[0]
    return line.replace(" --fix", "") if line.removeprefix("%%ask").lstrip().startswith("-") else "%%ask"


def commands_in(source: str) -> list[list[str]]:
    lines = [line.strip() for line in source.splitlines() if not re.fullmatch(r"\s*(#.*)?", line)]
    if not all(map(is_magic, lines)):
        raise InputError("usage", "%modelnb needs a cell of its own. Move the other lines to another cell.")
    return [_words(line)[1:] for line in lines]


def _words(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError as error:
        raise InputError("usage", f"Can't read `{line.strip()[:80]}`: {error}.") from None
