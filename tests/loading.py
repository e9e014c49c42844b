"""Runs a loader cell in the test's own process."""

import json
from pathlib import Path
from types import SimpleNamespace

from modelnb.loaders import loader_cell, read_file, read_folder
from modelnb.loaders.reading import PATH


def load(path, content=None, memory=10**10):
    """The cell's variables, with its `notes` and `source`."""
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    reading = read_folder(path, lambda _: True) if path.is_dir() else read_file(path)
    for part in reading.parts:
        if part.probe:
            found = {"path": str(path), "Path": Path}
            exec(part.probe.code.replace(PATH, loader_cell.path_code(part, "path")), found)
            part.tables = part.probe.tables(json.loads(json.dumps(found["found"])))
    loader = loader_cell.write(reading, str(path), "data_path", (), memory)
    return SimpleNamespace(**vars(rerun(loader.source, path)), notes="\n".join(loader.notes), source=loader.source)


def rerun(code, path):
    variables = {"data_path": str(path)}
    exec(code, variables)
    return SimpleNamespace(**variables)


def columns(frame):
    """With None for what is missing."""
    return frame.astype(object).where(frame.notna(), None).to_dict("list")
