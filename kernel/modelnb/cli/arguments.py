"""Every command and flag. Values that are settings are checked where the settings are read."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from modelnb import __version__
from modelnb.errors import InputError

# These have no result to print.
SERVERS = ("lab", "mcp")


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today could become ambiguous with a later flag.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError("usage", f"{message[:1].upper()}{message[1:]}. See `{self.prog} --help`.")


def parse(words: list[str]) -> argparse.Namespace:
    top = parser()
    arguments, rest = top.parse_known_args(words)
    if rest and arguments.command != "lab":
        top.error(f"unrecognized arguments: {' '.join(rest)}")
    arguments.rest = rest
    return arguments


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="modelnb",
        description="A model writes the notebook once. It then runs without the model, and proves its result.",
        epilog="Exit codes: 0 good, 1 a negative result, 2 bad input, 3 something needed is missing, 130 interrupted.",
    )
    top.add_argument("--version", action="version", version=f"modelnb {__version__}")
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (summary, add_arguments) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        add_arguments(command)
        if name not in SERVERS:
            command.add_argument("--json", action="store_true", help="print the result as JSON")
    return top


def _ask(command: argparse.ArgumentParser) -> None:
    command.add_argument("question")
    _running(command, data="a table, workbook, database or folder to load; the first table is `df`")
    command.add_argument("-o", "--output", type=Path, metavar="NOTEBOOK", help="an existing one gets one more turn")
    command.add_argument("--model", help="such as openai/NAME, anthropic/NAME, ollama/NAME, or local")
    command.add_argument("--base-url", metavar="URL", help="any OpenAI-compatible endpoint")
    command.add_argument("--seed", metavar="N", help="the seed of a new notebook")
    command.add_argument("--max-steps", metavar="N", help="steps in the turn, failed ones included")
    command.add_argument("--proof", choices=("auto", "always", "never"), help="when to end with a clean run")
    command.add_argument(
        "--mode", action="append", help="plan, lessons, candidates, review, tools or vision; repeatable"
    )
    command.add_argument("--candidates", metavar="N", help="replies to compare in the mode candidates (default: 3)")
    command.add_argument("--privacy", choices=("values", "schema"), help="schema: send no value from the data")
    command.add_argument("--max-tokens", metavar="N", help="tokens that the turn may use")
    command.add_argument("--max-time", metavar="S", help="seconds after which no more model calls are made")
    command.add_argument("--max-cost", metavar="AMOUNT", help="at the settings price_in and price_out")
    command.add_argument("--fresh", action="store_true", help="ask again: use no cached reply")
    command.add_argument(
        "--install", action="append", default=[], metavar="PACKAGE", help="approve this package in advance"
    )
    _repeating(command)


def _turn(command: argparse.ArgumentParser) -> None:
    command.epilog = "`modelnb skill` teaches these commands. No model is configured or called."
    actions = command.add_subparsers(dest="action", metavar="ACTION", required=True)
    summaries = {
        "open": "start a turn, and show the tables, variables and earlier cells",
        "step": "run code as a new cell; if it fails, it is undone",
        "answer": "end the turn with an answer, which is checked and proved",
        "undo": "take back the last step, or stop a running one; after the answer, the whole turn",
        "wait": "get the result of a command that was still running",
        "close": "end the notebook's kernel now; an open turn can go on later",
    }
    for name, summary in summaries.items():
        action = actions.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        action.add_argument("notebook", type=Path)
        if name != "close":
            action.add_argument("--wait", type=float, metavar="S", help="return as `running` after so many seconds")
    opening, step, answer = (actions.choices[name] for name in ("open", "step", "answer"))
    opening.add_argument("question", help="the user's question; - reads it from standard input")
    _running(opening, data="a table, workbook, database or folder to load; the first table is `df`")
    opening.add_argument("--privacy", choices=("values", "schema"), help="schema: show no value from the data")
    opening.add_argument("--seed", metavar="N", help="the seed of a new notebook")
    opening.add_argument("--max-steps", metavar="N", help="steps in the turn, failed ones included")
    opening.add_argument("--proof", choices=("auto", "always", "never"), help="when to end with a clean run")
    step.add_argument("code", help="- reads it from standard input")
    step.add_argument("--kind", choices=("python", "sql", "bash", "retract"), help="retract: the code is ids of steps")
    step.add_argument("--replace", metavar="CELL_ID", help="take this cell's place; or `parameters`, to change values")
    step.add_argument("--scratch", action="store_true", help="show the output, and keep nothing")
    answer.add_argument("text", help="markdown with {{ fields }}; - reads it from standard input")
    answer.add_argument(
        "--kind",
        choices=("answer", "ask", "unanswerable", "intended"),
        help="end with a question, with what the data lacks, or with why the audit's findings are intended",
    )
    answer.add_argument("--replace", metavar="CELL_ID", help="reword this earlier answer")
    for action in (step, answer):
        action.add_argument("--plan", metavar="TEXT", help="markdown for the reader, above the cell")
        action.add_argument(
            "--parameters", action="append", metavar="LINES", help="new parameters, as `name = value`; repeatable"
        )
    _json_after(actions)


def _skill(command: argparse.ArgumentParser) -> None:
    command.add_argument("--install", type=Path, metavar="DIR", help="write it as DIR/modelnb/SKILL.md")


def _record(command: argparse.ArgumentParser) -> None:
    command.add_argument("notebook", type=Path)
    where = command.add_mutually_exclusive_group(required=True)
    where.add_argument("-o", "--output", type=Path, metavar="OUT", help="save the recorded notebook here")
    where.add_argument("--in-place", action="store_true", help="save over the notebook")
    command.add_argument(
        *("-p", "--parameter"),
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="run with this value; repeatable",
    )
    command.add_argument("--accept", action="store_true", help="take the present tables and parameters as normal")
    command.add_argument("--allow-errors", action="store_true", help="record a cell's error and go on")
    command.add_argument("--seed", metavar="N", help="the seed, if the notebook has none")
    command.add_argument(
        "--proof", choices=("auto", "always", "never"), help="`always` runs it a second time, and stores the verdict"
    )
    _repeating(command)
    _running(command)


def _replay(command: argparse.ArgumentParser) -> None:
    command.add_argument("notebooks", type=Path, nargs="+", metavar="notebook", help="or a bundle, or a folder")
    command.add_argument("--recorded-data", action="store_true", help="run on the inputs as they were recorded")
    command.add_argument("--current-env", action="store_true", help="run on your packages, not the pinned ones")
    command.add_argument("--fresh-tools", action="store_true", help="call tools that only read, and compare results")
    command.add_argument("--report", type=Path, metavar="HTML", help="also write the results as one page")
    _repeating(command)
    _running(command)


def _diff(command: argparse.ArgumentParser) -> None:
    command.add_argument("old", type=Path, help="a notebook that holds the earlier run")
    command.add_argument("new", type=Path, help="a notebook that holds the later run")
    command.add_argument("--report", type=Path, metavar="HTML", help="also write the differences as one page")


def _batch(command: argparse.ArgumentParser) -> None:
    command.add_argument("notebook", type=Path)
    command.add_argument(
        "--grid", type=Path, metavar="FILE", help="CSV, JSON or YAML: a list of runs, or lists to cross"
    )
    command.add_argument(
        *("-p", "--parameter"),
        nargs="+",
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="values to cross",
    )
    command.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="for the runs and the summary")
    command.add_argument("-j", "--jobs", type=int, metavar="N", help="runs at once (default: one for each CPU)")
    command.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    command.add_argument("--no-cache", action="store_true", help="neither read nor fill the run cache")
    command.add_argument("--report", action="store_true", help="also write DIR/index.html, and a page for each run")
    command.add_argument(
        "--audit", action="store_true", help="also audit each run; exit 1 if a finding moves an answer"
    )
    _running(command)


def _report(command: argparse.ArgumentParser) -> None:
    command.add_argument("notebook", type=Path)
    command.add_argument("-o", "--output", type=Path, metavar="FILE", help=".html or .pdf (default: NOTEBOOK.html)")
    command.add_argument("--no-code", action="store_true", help="leave out the code and the model's plans")
    command.add_argument("--all-outputs", action="store_true", help="also show what the model's steps printed")


def _explain(command: argparse.ArgumentParser) -> None:
    command.add_argument("notebook", type=Path)


def _tidy(command: argparse.ArgumentParser) -> None:
    command.add_argument("notebook", type=Path)
    command.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help="save the copy here")
    _repeating(command)
    _running(command)


def _audit(command: argparse.ArgumentParser) -> None:
    command.add_argument("notebook", type=Path)
    command.add_argument("--all", action="store_true", help="also show the findings that move nothing or are accepted")
    for flag, text in (("--accept", "keep these findings quiet"), ("--unaccept", "take back their acceptance")):
        command.add_argument(flag, nargs="+", action="extend", default=[], metavar="ID", help=text)
    _repeating(command)
    _running(command)


def _cache(command: argparse.ArgumentParser) -> None:
    actions = command.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("show", help="show what the cache holds (the default)")
    prune = actions.add_parser("prune", help="remove the least recently used, down to the limit")
    prune.add_argument("--max-size", metavar="SIZE", help="in place of the setting cache_size")
    prune.add_argument("--all", action="store_true", help="remove runs, replies, inputs, indexes, lookups, kernels")
    prune.add_argument("--kernels", action="store_true", help="also end the kernels that are kept for follow-ups")
    prune.add_argument("--downloads", action="store_true", help="also remove model weights and idle environments")
    prune.add_argument("--recorded-data", action="store_true", help="also remove what `replay --recorded-data` needs")
    _json_after(actions)


def _json_after(actions: Any) -> None:
    for action in actions.choices.values():
        # A default here would undo `COMMAND --json ACTION`.
        action.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print the result as JSON")


def _export(command: argparse.ArgumentParser) -> None:
    command.add_argument("notebook", type=Path)
    kind = command.add_mutually_exclusive_group()
    kind.add_argument("--requirements", action="store_true", help="a requirements.txt with hashes (the default)")
    kind.add_argument("--dockerfile", action="store_true", help="a Dockerfile that runs the notebook")
    kind.add_argument("--bundle", action="store_true", help="a zip of the notebook and its recorded files")
    kind.add_argument("--training", action="store_true", help="the proved turns as JSON Lines in chat format")
    command.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: stdout, or NAME.zip for a bundle")
    command.add_argument(
        "--data", type=Path, action="append", default=[], metavar="PATH", help="also pack, or replay with, this path"
    )


def _trace(command: argparse.ArgumentParser) -> None:
    command.add_argument("notebook", type=Path, nargs="?", help="default: the latest turn of any notebook")
    command.add_argument("--turn", type=int, metavar="N", help="default: the notebook's latest")
    command.add_argument("--full", action="store_true", help="also print each request exactly as it was sent")


def _env(command: argparse.ArgumentParser) -> None:
    actions = command.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("list", help="show what the cache holds (the default)")
    build = actions.add_parser("build", help="build the notebooks' pinned environments")
    build.add_argument("notebooks", type=Path, nargs="+", metavar="notebook")
    prune = actions.add_parser("prune", help="remove those that were not used lately")
    prune.add_argument("--all", action="store_true", help="remove all that no running process uses")
    prune.add_argument("--days", type=float, default=30, metavar="N", help="unused for so long (default: 30)")
    actions.add_parser("forget", help="stop repeating this project's %%pip installs")
    _json_after(actions)


def _running(command: argparse.ArgumentParser, data: str = "let the code read this path") -> None:
    command.add_argument("--data", type=Path, action="append", default=[], metavar="PATH", help=data)
    command.add_argument("--cell-timeout", metavar="S", help="seconds that a cell may run")


def _repeating(command: argparse.ArgumentParser) -> None:
    meaning = "let cells that run again call the network without asking"
    command.add_argument("--repeat-effects", action="store_true", default=None, help=meaning)


def _expand(command: argparse.ArgumentParser) -> None:
    command.add_argument("notebook", type=Path)
    command.add_argument("-o", "--output", type=Path, metavar="OUT", help="save here, not over the notebook")


def _allow(command: argparse.ArgumentParser) -> None:
    for flag, what in (("--read", "let code read this"), ("--write", "let code write here")):
        command.add_argument(flag, type=Path, action="append", default=[], metavar="PATH", help=what)
    command.add_argument("--env", action="append", default=[], metavar="NAME", help="let code see this variable")
    command.add_argument("--network", action="store_true", help="let code use the network")
    command.add_argument("--folder", type=Path, default=Path(), help="the notebooks' folder (default: this one)")
    command.add_argument("--revoke", action="store_true", help="take back the named grants, or all of them")


def _config(command: argparse.ArgumentParser) -> None:
    command.add_argument("key", nargs="?", help="without it, all settings are shown")
    command.add_argument("value", nargs="?", help="the value to save; - reads it from standard input")
    command.add_argument("--unset", action="store_true", help="remove the saved value")


def _doctor(command: argparse.ArgumentParser) -> None:
    meaning = "ask the chosen model, or this one, a small test question"
    command.add_argument("--model", nargs="?", const="", metavar="NAME", help=meaning)


def _notes(command: argparse.ArgumentParser) -> None:
    command.add_argument("--forget", action="append", default=[], metavar="FILE", help="delete this kept file")
    command.add_argument("--forget-all", action="store_true", help="delete all lessons and turns of this project")


def _lab(command: argparse.ArgumentParser) -> None:
    command.epilog = "All other arguments go to JupyterLab; --help-all lists them."


_COMMANDS = {
    "ask": ("have a model answer a question in a notebook", _ask),
    "turn": ("let a coding agent write the notebook, one command for each step", _turn),
    "skill": ("print or install the SKILL.md that teaches a coding agent those commands", _skill),
    "lab": ("start JupyterLab with the kernel and the extension", _lab),
    "record": ("run any notebook, and store its pins, outputs and file hashes", _record),
    "replay": ("run notebooks again without a model, and compare", _replay),
    "diff": ("compare two saved runs: their answers, inputs and cells", _diff),
    "batch": ("run a notebook for each row of a grid of parameters, without a model", _batch),
    "report": ("write a notebook's saved results as one page for a reader, in HTML or PDF", _report),
    "explain": ("show the cells, columns, files and parameters behind each value in an answer", _explain),
    "tidy": ("save a proved copy of a notebook, without its attempts and unused steps", _tidy),
    "audit": ("find steps that run and may be wrong, such as a join that repeats rows, and what they move", _audit),
    "mcp": ("serve turns, runs and audits to an MCP client, confined to this folder", lambda command: None),
    "trace": ("show a turn's model calls, steps and refusals, and what left the machine", _trace),
    "cache": ("show or prune the cache", _cache),
    "export": ("write a notebook's requirements, a Dockerfile, a bundle with its data, or training data", _export),
    "env": ("list, build or prune the cached environments", _env),
    "expand": ("make real cells of the questions that were answered inside a cell", _expand),
    "notes": ("list this project's notes, lessons and remembered turns", _notes),
    "tools": ("list the host tools that notebooks can call", lambda command: None),
    "allow": ("show or widen what a folder's notebooks may reach", _allow),
    "config": ("show or change the settings", _config),
    "doctor": ("check the sandbox, the Python and the model", _doctor),
}
