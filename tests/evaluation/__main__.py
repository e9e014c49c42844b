import argparse
import asyncio
from pathlib import Path

from modelnb import Error

from . import agent_turns, audit, claims, later_files, plain_questions, questions


def arguments():
    parser = argparse.ArgumentParser(
        prog="make eval DIR=FOLDER ARGS=...",
        description="Measures later-files and questions. An option of one of them leaves the other out.",
    )
    parser.add_argument("folder", type=Path, nargs="?", help="holds questions.jsonl and tables/")
    parser.add_argument("--only", choices=("later-files", "questions", "plain", "claims", "agent", "audit"))
    parser.add_argument("--results", type=Path, default=Path("build/eval"), help="a run goes on from what is here")

    group = parser.add_argument_group("later-files: what a notebook says of next month's file; needs no model")
    of_files = [
        group.add_argument("--half", action="append", choices=later_files.HALVES),
        group.add_argument("--table", action="append", metavar="PART", help="only tables with this in their name"),
        group.add_argument("--changes", type=int, metavar="N", help="of each sort, for a table; default: 12"),
        group.add_argument("--seed", type=int, help="chooses the analyses and the changes; default: 0"),
    ]
    group = parser.add_argument_group("questions: how often a model's answer is right")
    of_questions = [
        group.add_argument("--model", help="default: the configured one, or local"),
        group.add_argument("--mode", action="append", help="one run for each: plain, a mode, or several with commas"),
        group.add_argument("--level", action="append", choices=questions.LEVELS),
        group.add_argument(
            "--sample", type=int, metavar="N", help="only N questions of each level or half, evenly spaced"
        ),
        group.add_argument("-k", type=int, help="tries of each question; default: 1"),
        group.add_argument("--name", help="of the runs' folders, before their modes; default: the model"),
    ]
    group = parser.add_argument_group(
        "plain: questions as people ask them; needs --only plain, and takes --half, --model, --sample and --name too"
    )
    group.add_argument("--id", action="append", help="only these questions, such as d01,d17")
    group.add_argument("--details", action="store_true", help="print the held-out questions and answers too")
    parser.add_argument_group("claims: whether false words are marked; needs --only claims, and takes --half and --id")
    parser.add_argument_group("agent: a coding agent's notebooks; needs --only agent, and takes --level and --name")
    group = parser.add_argument_group("audit: planted defects; needs --only audit, and takes --half and --id too")
    group.add_argument("--kind", action="append", choices=audit.KINDS)
    group.add_argument("--saved", action="store_true", help="score the saved findings, and run only cases without any")
    group.add_argument("--check", action="store_true", help="only check that each defect changes its result")
    options = parser.parse_args()
    if options.folder is None and options.only != "claims":
        parser.error("give DIR=FOLDER; only --only claims needs none")
    if options.id and options.only not in ("plain", "claims", "audit"):
        parser.error("--id needs --only plain, --only claims or --only audit")
    if (options.kind or options.saved or options.check) and options.only != "audit":
        parser.error("--kind, --saved and --check need --only audit")
    if options.details and options.only != "plain":
        parser.error("--details needs --only plain")
    if options.only == "plain" and (options.mode or options.level or options.k):
        parser.error("--mode, --level and -k don't apply to --only plain")
    groups = {"later-files": of_files, "questions": of_questions}
    named = [name for name, flags in groups.items() if any(getattr(options, each.dest) is not None for each in flags)]
    options.measurements = [options.only] if options.only else named or list(groups)
    return options


def main(options):
    if "later-files" in options.measurements:
        later_files.main(options)
    if "questions" in options.measurements:
        asyncio.run(questions.main(options))
    if "plain" in options.measurements:
        asyncio.run(plain_questions.main(options))
    if "claims" in options.measurements:
        claims.main(options)
    if "agent" in options.measurements:
        agent_turns.main(options)
    if "audit" in options.measurements:
        audit.main(options)


try:
    main(arguments())
except Error as error:
    raise SystemExit(error.message) from None
