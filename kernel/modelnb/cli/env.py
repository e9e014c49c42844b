"""`modelnb env`: list, build or prune the cached environments."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from modelnb import pins
from modelnb.config import load_settings
from modelnb.errors import Error, InputError
from modelnb.files import format_size
from modelnb.sandbox import find_project
from modelnb.text import list_and_count

from .printing import fail, show, show_json, show_result, tell

MAX_SHOWN_PINS = 3


def run(arguments: argparse.Namespace) -> int:
    return {"list": _list, "build": _build, "prune": _prune, "forget": _forget}[arguments.action or "list"](arguments)


def _list(arguments: argparse.Namespace) -> int:
    _report("environments", "In the cache", pins.list_built(), as_json=arguments.json)
    return 0


def _build(arguments: argparse.Namespace) -> int:
    from modelnb.report.export import build_environment

    settings, worst = load_settings(), 0
    for path in arguments.notebooks:
        try:
            environment = build_environment(path, settings, tell)
        except Error as error:
            worst = max(worst, fail(error, as_json=arguments.json, notebook=path))
            continue
        held = sorted(f"{each.name}=={each.version}" for each in environment.distributions.values())
        result = {"notebook": path, "python": environment.version, "pins": held, "notes": environment.notes}
        text = f"{path}: ready (Python {environment.version}, packages: {len(held)})."
        show_result(result, text, environment.notes, as_json=arguments.json)
    return worst


def _prune(arguments: argparse.Namespace) -> int:
    if not arguments.days >= 0:
        raise InputError("usage", "--days takes a number of 0 or more.")
    _report("removed", "Removed", pins.prune(arguments.days, everything=arguments.all), as_json=arguments.json)
    if arguments.all and (left := pins.list_built()):
        tell(f"Kept {len(left)} that a running process uses.")
    return 0


def _forget(arguments: argparse.Namespace) -> int:
    root = find_project(Path()).root
    pins.forget_packages(root)
    text = f"Kernels in {root} now start without the packages that were installed for it."
    show_result({"project": root}, text, as_json=arguments.json)
    return 0


def _report(key: str, title: str, builds: Sequence[pins.Built], *, as_json: bool) -> None:
    size = sum(each.size for each in builds)
    if as_json:
        show_json({key: list(map(_described, builds)), "size": size})
        return
    for each in builds:
        held = list_and_count(each.pins, MAX_SHOWN_PINS)
        used = f"used {each.last_used.astimezone():%Y-%m-%d}"
        show(f"{each.key[:12]}  Python {each.python:<8} {format_size(each.size):>9}  {used}  {held}")
    noun = "environment" if len(builds) == 1 else "environments"
    show(f"{title}: {len(builds)} {noun}, {format_size(size)}.")


def _described(built: pins.Built) -> dict[str, object]:
    return built._asdict() | {"last_used": built.last_used.isoformat(timespec="seconds")}
