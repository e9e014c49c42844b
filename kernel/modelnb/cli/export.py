"""`modelnb export`."""

import argparse
import asyncio
import json
from pathlib import Path

from modelnb.config import load_settings
from modelnb.errors import InputError
from modelnb.files import format_size, require_folder_for, write_atomically
from modelnb.report import bundle, export, training

from .printing import show, show_json, tell


def run(arguments: argparse.Namespace) -> int:
    if arguments.data and not (arguments.bundle or arguments.training):
        raise InputError("usage", "--data names files to pack or replay. Add --bundle or --training, or leave it out.")
    result = (_bundle if arguments.bundle else _training if arguments.training else _text)(arguments)
    if arguments.json:
        show_json({"notebook": arguments.notebook, **result})
    return 0


def _bundle(arguments: argparse.Namespace) -> dict[str, object]:
    output = arguments.output or Path(f"{arguments.notebook.stem}.zip")
    packed = bundle.pack(arguments.notebook, output, arguments.data)
    for note in packed.notes:
        tell(note)
    if not arguments.json:
        # The notebook chose these files, so the user gets to see them before sharing.
        files = [*packed.read, *(f"{path} (written)" for path in packed.written)]
        show("\n  ".join([f"Saved {output} ({format_size(output.stat().st_size)}):", arguments.notebook.name, *files]))
    return {"output": output, **packed._asdict()}


def _training(arguments: argparse.Namespace) -> dict[str, object]:
    from modelnb.agent.replies import parse

    output = arguments.output
    if output:
        _check_destination(output, arguments.notebook)
    notes: list[str] = []

    def note(text: str) -> None:
        notes.append(text)
        tell(text)

    examples = asyncio.run(
        training.export(arguments.notebook, load_settings(), lambda reply: parse(reply).said, note, arguments.data)
    )
    text = "".join(f"{json.dumps(example)}\n" for example in examples)
    if output:
        # It quotes the user's data, as the trace does.
        write_atomically(output, text.encode(), 0o600)
    if not arguments.json:
        show(f"Saved {output}. Conversations: {len(examples)}." if output else text.removesuffix("\n"))
    return {"output": output, "count": len(examples), "examples": None if output else examples, "notes": notes}


def _text(arguments: argparse.Namespace) -> dict[str, object]:
    output = arguments.output
    if output:
        _check_destination(output, arguments.notebook)
    render = export.dockerfile if arguments.dockerfile else export.requirements
    exported = render(arguments.notebook, load_settings(), tell)
    for note in exported.notes:
        tell(note)
    if output:
        write_atomically(output, exported.text.encode())
    if not arguments.json:
        show(f"Saved {output}." if output else exported.text.removesuffix("\n"))
    return {"output": output, **vars(exported)}


def _check_destination(path: Path, notebook: Path) -> None:
    if path.suffix == ".ipynb" or path.resolve() == notebook.resolve() or (path.exists() and not path.is_file()):
        raise InputError("usage", f"{path} is a notebook, or not a regular file. Choose another name with -o.")
    require_folder_for(path)
