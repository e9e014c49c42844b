"""`modelnb replay`: run notebooks again, and compare."""

import argparse
import asyncio
import sys
from pathlib import Path

from modelnb.config import Settings, load_settings
from modelnb.errors import Error
from modelnb.notebook import answer, table_notes
from modelnb.proof.replay import ReplayOptions
from modelnb.proof.result import ReplayResult
from modelnb.report.diff import page
from modelnb.report.replay import notebooks_in, replay_file

from .printing import fail, show_result, tell


def run(arguments: argparse.Namespace) -> int:
    """Replay each notebook, also after one that fails. Return the worst exit code."""
    settings = load_settings(cell_timeout=arguments.cell_timeout, repeat_effects=arguments.repeat_effects)
    flags = arguments.data, arguments.recorded_data, arguments.current_env, arguments.fresh_tools
    options = ReplayOptions(*flags, lambda done, total: _show_status(f"{done} of {total} cells run"), _note, _confirm)
    worst = 0
    with page.collecting(arguments.report) as results:
        paths = [path for named in arguments.notebooks for path in notebooks_in(named)]
        for number, path in enumerate(paths, 1):
            if len(paths) > 1:
                tell(f"[{number}/{len(paths)}] {path}")
            try:
                result = _replay(path, settings, options)
            except Error as error:
                worst = max(worst, fail(error, as_json=arguments.json, notebook=path))
                results.append(page.Refused(path, error))
            else:
                worst = max(worst, 0 if result.verdict == "reproduced" and not result.false_claims else 1)
                results.append(result)
                text = f"{path}: {result.describe()}"
                show_result(
                    result, text, [*table_notes.as_text(result), *answer.marks_as_text(result)], as_json=arguments.json
                )
        if len(paths) > 1:
            tell(page.count(results))
    if arguments.report:
        tell(f"Saved {arguments.report}.")
    return worst


def _replay(path: Path, settings: Settings, options: ReplayOptions) -> ReplayResult:
    try:
        return asyncio.run(replay_file(path, settings, options))
    finally:
        _show_status("")


async def _confirm(effect: str) -> bool:
    # Few replays ask, and the others needn't load these.
    from modelnb.turn.events import confirm_repeat

    from .terminal import Terminal

    _show_status("")
    return await confirm_repeat(Terminal().approve, effect)


def _note(text: str) -> None:
    _show_status("")
    tell(text)


def _show_status(text: str) -> None:
    """Show a line that the next one replaces. A log gets none of them."""
    if sys.stderr.isatty():
        print(f"\r{text:<24}\r", end="", file=sys.stderr, flush=True)
