"""`modelnb export`: write a notebook's requirements, a Dockerfile, a bundle or training data."""

import argparse
import asyncio
import json
from pathlib import Path

from modelnb.config import load_settings
from modelnb.errors import InputError
from modelnb.files import format_size, require_folder_for
from modelnb.kept import Owner
from modelnb.report import bundle, export, training

from .printing import show_result, tell


def run(arguments: argparse.Namespace) -> int:
    if arguments.data and not (arguments.bundle or arguments.training):
        raise InputError("usage", "--data names files to pack or replay. Add --bundle or --training, or leave it out.")
    if arguments.bundle:
        result, text = _bundle(arguments)
    else:
        if arguments.output:
            _check_destination(arguments.output, arguments.notebook)
        result, text = _training(arguments) if arguments.training else _pins(arguments)
    show_result({"notebook": arguments.notebook, **result}, text.removesuffix("\n"), as_json=arguments.json)
    return 0


def _bundle(arguments: argparse.Namespace) -> tuple[dict[str, object], str]:
    output = arguments.output or Path(f"{arguments.notebook.stem}.zip")
    packed = bundle.pack(arguments.notebook, output, arguments.data)
    for note in packed.notes:
        tell(note)
    # The notebook chose these files, so the user gets to see them before sharing.
    files = [arguments.notebook.name, *packed.read, *(f"{path} (written)" for path in packed.written)]
    text = "\n  ".join([f"Saved {output} ({format_size(output.stat().st_size)}):", *files])
    return {"output": output, **packed._asdict()}, text


def _training(arguments: argparse.Namespace) -> tuple[dict[str, object], str]:
    from modelnb.agent.replies import parse

    output = arguments.output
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
        for each in Owner(arguments.notebook).save(output, text.encode(), 0o600):
            note(each)
        text = f"Saved {output}. Conversations: {len(examples)}."
    return {"output": output, "count": len(examples), "examples": None if output else examples, "notes": notes}, text


def _pins(arguments: argparse.Namespace) -> tuple[dict[str, object], str]:
    render = export.dockerfile if arguments.dockerfile else export.requirements
    exported, output = render(arguments.notebook, load_settings(), tell), arguments.output
    if output:
        exported.notes.extend(Owner(arguments.notebook).save(output, exported.text.encode()))
    for note in exported.notes:
        tell(note)
    return {"output": output, **vars(exported)}, f"Saved {output}." if output else exported.text


def _check_destination(path: Path, notebook: Path) -> None:
    if path.suffix == ".ipynb" or path.resolve() == notebook.resolve() or (path.exists() and not path.is_file()):
        raise InputError("usage", f"{path} is a notebook, or not a regular file. Choose another name with -o.")
    require_folder_for(path)
