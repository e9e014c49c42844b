"""`modelnb replay`."""

import argparse
import asyncio
import os
import sys
from pathlib import Path

from modelnb.config import Settings, load_settings
from modelnb.errors import Error, InputError
from modelnb.proof.result import ReplayResult
from modelnb.report import page
from modelnb.report.page import Refused
from modelnb.report.replay import replay_file
from modelnb.sandbox import OUTPUTS

from .printing import fail, show, show_json, tell


def run(arguments: argparse.Namespace) -> int:
    """One notebook's trouble doesn't stop the others; the exit code is the worst of them."""
    settings = load_settings(cell_timeout=arguments.cell_timeout)
    if arguments.report:
        page.check_destination(arguments.report)
    paths = [path for named in arguments.notebooks for path in notebooks_in(named)]
    results: list[ReplayResult | Refused] = []
    for number, path in enumerate(paths, 1):
        if len(paths) > 1:
            tell(f"[{number}/{len(paths)}] {path}")
        try:
            result = _replay(path, settings, arguments)
        except Error as error:
            fail(error, as_json=arguments.json, notebook=path)
            results.append(Refused(path, error))
            continue
        results.append(result)
        if arguments.json:
            show_json(result)
        else:
            show(f"{path}: {result.describe()}")
    if len(paths) > 1:
        tell(page.count(results))
    if arguments.report:
        page.write(arguments.report, results)
        tell(f"Saved {arguments.report}.")
    return max(
        each.error.exit_code if isinstance(each, Refused) else int(each.verdict != "reproduced") for each in results
    )


def notebooks_in(named: Path) -> list[Path]:
    if not named.is_dir():
        return [named]
    found = []
    for folder, inner, names in os.walk(named):
        inner[:] = [name for name in inner if _may_hold_notebooks(Path(folder, name))]
        found += [Path(folder, name) for name in names if name.endswith(".ipynb") and not name.startswith(".")]
    if not found:
        raise InputError("notebook-missing", f"There is no notebook under {named}. Check the path.")
    return sorted(found)


def _may_hold_notebooks(folder: Path) -> bool:
    return not (folder.name.startswith(".") or folder.name == OUTPUTS or os.path.exists(folder / "pyvenv.cfg"))


def _replay(path: Path, settings: Settings, arguments: argparse.Namespace) -> ReplayResult:
    def on_note(text: str) -> None:
        _passing("")
        tell(text)

    try:
        return asyncio.run(
            replay_file(
                path,
                settings,
                data=arguments.data,
                recorded_data=arguments.recorded_data,
                current_env=arguments.current_env,
                fresh_tools=arguments.fresh_tools,
                on_cell=lambda done, total: _passing(f"cell {done + 1} of {total}"),
                on_note=on_note,
            )
        )
    finally:
        _passing("")


def _passing(text: str) -> None:
    """A line that the next one replaces. A log gets none of them."""
    if sys.stderr.isatty():
        print(f"\r{text:<24}\r", end="", file=sys.stderr, flush=True)
