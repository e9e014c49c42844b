"""`modelnb notes`: list or delete a project's notes, lessons and remembered turns."""

import argparse
from pathlib import Path

from modelnb.agent.memory import Memory
from modelnb.config import load_settings
from modelnb.errors import InputError
from modelnb.sandbox import find_project
from modelnb.text import clip

from .printing import show, show_json


def run(arguments: argparse.Namespace) -> int:
    memory = Memory(find_project(Path()))
    kept = {path.name: path for path in memory.kept_files()}
    if unknown := [name for name in arguments.forget if Path(name).name not in kept]:
        raise InputError("usage", f"Nothing is kept as {unknown[0]}. `modelnb notes` lists what is.")
    for name in list(kept) if arguments.forget_all else {Path(name).name for name in arguments.forget}:
        kept.pop(name).unlink()
    notes, on = [path for path in memory.notes_files() if path.is_file()], load_settings().memory
    if arguments.json:
        show_json({"notes": notes, "memory": on, "kept": list(kept.values())})
        return 0
    show(f"Notes: {', '.join(map(str, notes)) or f'none. Write them in {memory.notes_files()[0]}.'}")
    show("Memory is on." if on else "Memory is off. To turn it on: modelnb config memory true")
    for path in kept.values():
        first_line = path.read_text(errors="replace").partition("\n")[0]
        show(f"{path}  {clip(first_line, 70)}")
    return 0
