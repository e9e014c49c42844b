"""`modelnb allow`: show, widen or revoke what a folder's notebooks may reach."""

import argparse
import os
from pathlib import Path

from modelnb.config import Grants, grants, load_settings, values
from modelnb.config.settings import parse
from modelnb.errors import InputError
from modelnb.sandbox import Project, find_project

from .printing import show_result, tell


def run(arguments: argparse.Namespace) -> int:
    project = find_project(arguments.folder)
    named = Grants(
        tuple(_absolute(path) for path in arguments.read),
        tuple(_absolute(path) for path in arguments.write),
        parse("--env", values.names, arguments.env, "the command"),
        arguments.network,
    )
    stored = grants.remembered().get(project.folder, Grants())
    if arguments.revoke:
        grants.remember(project.folder, stored - (stored if named == Grants() else named))
    elif named != Grants():
        _check(named, project)
        for path in (path for path in named.write if not path.exists()):
            path.mkdir(parents=True)
            tell(f"Made the folder {path}.")
        grants.remember(project.folder, stored | named)
    now = project.grants(load_settings())
    text = "\n  ".join([f"Beyond the default rules, notebooks in {project.folder} may:", *_lines(now)])
    show_result({"folder": project.folder, **vars(now)}, text, as_json=arguments.json)
    if arguments.revoke or named != Grants():
        tell("This takes effect when a kernel next starts.")
    return 0


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path.expanduser()))


def _check(named: Grants, project: Project) -> None:
    for path in (*named.read, *named.write):
        if not path.exists() and not (path in named.write and path.is_relative_to(project.root)):
            raise InputError("usage", f"There is no {path}. Check the path, or create it first.")
    for name in named.env:
        if name.startswith("MODELNB_"):
            raise InputError("usage", f"{name} never enters the sandbox. Give the value another name.")


def _lines(now: Grants) -> list[str]:
    lines = [f"read {path}" for path in now.read] + [f"write {path}" for path in now.write]
    lines += [f"see ${name}" for name in now.env]
    if now.network:
        lines.append("use the network")
    if now.need_approval:
        lines.append("(a model's steps there need your approval)")
    return lines or ["do nothing more"]
