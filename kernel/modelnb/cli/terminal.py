"""A turn's events in the terminal, on stderr."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from rich.console import Console, RenderableType
from rich.live import Live
from rich.text import Text

from modelnb.agent.replies import without_thoughts
from modelnb.events import Notice, Progress
from modelnb.files import format_size
from modelnb.notebook.cells import errors_in, role_of
from modelnb.sanitize import clean_terminal
from modelnb.subkernel.channel import readable
from modelnb.subkernel.outputs import OUTPUT_TYPES, as_output
from modelnb.text import clip_middle
from modelnb.turn import events
from modelnb.turn.rendering import output_text, revision_text

MAX_SHOWN_CHARACTERS = 4000


class Terminal:
    """Shows a turn. Transient text, such as the reply being written, appears only on a real terminal."""

    def __init__(self) -> None:
        # The audit's findings, which belong below the answer.
        self.findings: Sequence[str] = ()
        self._console = Console(stderr=True, highlight=False, soft_wrap=True)
        self._live: Live | None = None
        self._room = 0
        self._line_open = False
        self._last_progress = ("", 0.0)

    def show(self, event: events.Event) -> None:
        match event:
            case events.Drafted(text):
                self._show_transient(lambda: self._draft(text))
            case events.Proving(done, total):
                self._show_transient(lambda: Text(f"Proving: {done} of {total} cells run", "dim"))
            case Progress():
                self._progress(event)
            case events.Replied(plan) if plan:
                self._print(f"\n{plan}")
            case Notice(text):
                self._print(text, "yellow")
            case events.CellStarted(cell):
                self._room = MAX_SHOWN_CHARACTERS
                if role_of(cell) != "answer":
                    self._code(cell["source"])
            case events.CellOutput(cell, message) if message.type in OUTPUT_TYPES and role_of(cell) != "answer":
                self._output(message.type, as_output(message.type, message.content))
            case events.CellEnded(cell, run, False):
                errors = [output_text(each) for each in errors_in(run.outputs)]
                text = clip_middle("\n".join([*errors, *run.failed_commands]), MAX_SHOWN_CHARACTERS)
                self._print(f"{text}\nThe {role_of(cell)} ({cell['id']}) failed, and is undone.", "red")
            case events.Revised():
                self._print(revision_text(event))
            case events.Auditing(text):
                self._show_transient(lambda: Text(text, "dim"))
            case events.Proved(result, findings):
                is_fine = result.verdict == "reproduced" and not findings
                self._print("\n" + result.describe(), "green" if is_fine else "yellow")
                self.findings = findings

    def close(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None
        if self._line_open:
            self._line_open = False
            self._console.print()

    def _print(self, text: str, style: str = "") -> None:
        self.close()
        self._console.print(Text(clean_terminal(text), style))

    def _code(self, source: str) -> None:
        self.close()
        text = textwrap.indent(clean_terminal(source), "    ")
        if self._console.is_terminal:
            from rich.syntax import Syntax

            self._console.print("\n", Syntax("", "python", theme="ansi_dark").highlight(text), sep="")
        else:
            self._print(f"\n{text}\n")

    def _output(self, kind: str, output: dict[str, object]) -> None:
        if kind == "error" or self._room <= 0:
            return
        text = str(output["text"]) if kind == "stream" else output_text(output) + "\n"
        shown = clean_terminal(text[: self._room])
        self._room -= len(text)
        if self._room <= 0:
            shown += "\n[… the rest is in the notebook]\n"
        self._console.print(Text(shown, "dim"), end="")
        self._line_open = not shown.endswith("\n")

    def _show_transient(self, render: Callable[[], RenderableType]) -> None:
        if self._console.is_terminal:
            self._render = render
            if self._live is None:
                self._live = Live(
                    console=self._console,
                    transient=True,
                    redirect_stdout=False,
                    refresh_per_second=10,
                    get_renderable=lambda: self._render(),
                )
                self._live.start()

    def _draft(self, text: str) -> Text:
        lines = clean_terminal(without_thoughts(text)).strip().splitlines() or ["Waiting for the model…"]
        return Text("\n".join(lines[-max(1, self._console.height // 2) :]), "dim")

    def _progress(self, progress: Progress) -> None:
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        label = clean_terminal(progress.label)
        sizes = f"{format_size(progress.done)} of {format_size(progress.total)}"
        row = Table.grid(padding=(0, 1))
        row.add_row(Text(label), ProgressBar(progress.total, progress.done, width=30), sizes)
        self._show_transient(lambda: row)
        last_label, last_time = self._last_progress
        if not self._console.is_terminal and (label != last_label or time.monotonic() - last_time > 10):
            self._last_progress = label, time.monotonic()
            self._print(f"{label}: {sizes}")

    async def approve(self, approval: events.Approval) -> events.Decision | None:
        """Ask on the terminal. Return None if stdin is none."""
        if not (sys.stdin and sys.stdin.isatty()):
            return None
        import termios

        if approval.replaces is not None:
            self._print("\nYour cell:\n" + textwrap.indent(events.visible(approval.replaces), "    "))
        self._print("\n" + textwrap.indent(events.visible(approval.code), "    "), "cyan")
        # What was typed before the code was on screen is no answer to it.
        termios.tcflush(0, termios.TCIFLUSH)
        choices = "y/N, e to edit, or a remark" if approval.editable else "y/N, or a remark"
        self._console.print(Text(f"{approval.reason} Run it? [{choices}] ", "bold"), end="")
        await readable(0)
        reply = os.read(0, 4096).decode(errors="replace").strip()
        if approval.editable and reply.lower() == "e":
            return _edited(approval.code)
        return events.typed_decision(reply)


def _edited(text: str) -> events.Decision:
    """Let the user edit `text`. Saving it approves their version."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "edit.txt")).write_text(text, errors="replace")
        editor = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi")
        saved = shutil.which(editor[0]) and subprocess.run([*editor, path], stdout=sys.stderr).returncode == 0
        edited = path.read_text(errors="replace").strip()
    return events.Decision(True, edited) if saved and edited else events.Decision(False)
