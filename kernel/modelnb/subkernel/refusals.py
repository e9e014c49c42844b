"""Explaining an error that the sandbox caused: what was stopped, and how the user can allow it.

Only the error's text is read. Whether a path exists outside is never looked up: the answer would reach the model.
"""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from modelnb.files import format_size
from modelnb.sandbox import OUTPUTS, Workspace
from modelnb.sandbox.files.names import is_hidden_name
from modelnb.sandbox.paths import real, within
from modelnb.sanitize import clean_terminal
from modelnb.text import list_first

from .setup import Setup

_PACKAGES = {
    "sklearn": "scikit-learn",
    "skimage": "scikit-image",
    "PIL": "pillow",
    "yaml": "pyyaml",
    "cv2": "opencv-python-headless",
    "bs4": "beautifulsoup4",
    "docx": "python-docx",
}
_PYTHON_2_MODULES = [
    "urllib2",
    "urlparse",
    "httplib",
    "cPickle",
    "StringIO",
    "cStringIO",
    "ConfigParser",
    "Queue",
    "Tkinter",
]
_NETWORK = re.compile(
    r"Network is unreachable|Temporary failure in name resolution|Name or service not known"
    r"|Errno 95|Connection refused|Cannot assign requested address|Could not resolve host"
    r"|Could not establish connection|Couldn't connect to server|Failed to download extension"
)
_STALE = re.compile("closed file|Bad file descriptor|disk I/O error|readonly database|is read-only")
_DENIED = "Read-only file system|Permission denied|No such file or directory|Operation not permitted"
_PATHS = (
    re.compile(rf"(?P<why>{_DENIED}): '(?P<path>[^'\n]+)'"),
    re.compile(rf"""['"‘](?P<path>[^'"’\n]+)['"’][^'"\n]*?(?P<why>{_DENIED})"""),
    re.compile(rf"(?P<path>[^\s:]+): (?P<why>{_DENIED})"),
    re.compile(r"(?P<why>non-existent directory): '(?P<path>[^'\n]+)'"),
    re.compile(r'(?P<why>No files found) that match the pattern "(?P<path>[^"\n]+)"'),
)
_WRITING = re.compile(
    r"""['"]([wax][bt+]*|r[bt]?\+b?)['"]|\.to_\w+\(|(save|write|dump)\w*\(|(mkdir|makedirs|touch|unlink|remove|rename)\("""
    r"|cannot (create|touch|remove)|COPY\b|(?m:^\s*!.*>)"
)


def output_limit(limit: int) -> str:
    return f"The cell passed the output limit of {format_size(limit)} (sandbox.output)."


def is_refusal(output: Mapping[str, Any]) -> bool:
    """Return whether an error output ends with our hint about `modelnb allow`."""
    return any("modelnb allow" in line for line in output.get("traceback", ())[-1:])


def explain_error(error: dict[str, object], setup: Setup, workspace: Workspace) -> str | None:
    name, lines = str(error["ename"]), error["traceback"]
    if name.endswith(("MemoryError", "OutOfMemoryException")):
        limit = format_size(setup.settings.sandbox_memory)
        return f"The memory limit is {limit}. No variables were lost. To raise it: modelnb config sandbox.memory SIZE"
    if missing := re.fullmatch(r"No module named '([A-Za-z]\w{0,60})'", str(error["evalue"])):
        if missing[1] in _PYTHON_2_MODULES:
            return "That module was part of Python 2. Convert the code to Python 3."
        package = _PACKAGES.get(missing[1], missing[1].replace("_", "-"))
        return f"To install it, without changing your environment: %pip install {package}"
    assert isinstance(lines, list)
    # The first arrow of a traceback marks the cell's own failing line.
    failing = re.search(r"^-+> *\d+ (.*)", clean_terminal("\n".join(lines[:20])[:20_000]), re.MULTILINE)
    return explain(str(error["evalue"]), failing[1] if failing else "", setup, workspace)


def explain(text: str, code: str, setup: Setup, workspace: Workspace) -> str | None:
    """Return a hint, or None. `text` is an error's message or a command's last output; `code` is what failed."""
    text = text[-2000:]
    if "File too large" in text or "File size limit exceeded" in text:
        limit = format_size(setup.settings.sandbox_file_size)
        return f"A file may hold at most {limit}. To raise it: modelnb config sandbox.file_size SIZE"
    if workspace.monitor.stale_files and _STALE.search(text):
        return (
            f"An earlier cell opened {list_first(workspace.monitor.stale_files, 3)} while it ran again on a copy, so "
            "that its writes were not repeated. To write there, open the file or the connection anew."
        )
    if setup.tier.name == "none":
        return None
    if _NETWORK.search(text) and not workspace.grants.network:
        return "The sandbox gives code no network. " + how_to_allow("--network", workspace)
    if "unable to open database file" in text or "attempt to write a readonly database" in text:
        return f"The sandbox lets code read only the project, and write only to {OUTPUTS}/. `modelnb allow` widens it."
    for pattern in _PATHS:
        if match := pattern.search(text):
            why, before = match["why"], code + text[: match.start()]
            writing = why.startswith(("Read-only", "non-existent")) or _WRITING.search(before) is not None
            return _explain_path(match["path"], why, writing, workspace)
    return None


def _explain_path(name: str, why: str, writing: bool, workspace: Workspace) -> str | None:
    project, grants = workspace.project, workspace.grants
    path = Path(os.path.normpath(workspace.cwd / name))
    if path.is_relative_to(workspace.tmp):
        if not writing and not re.match(r"\.cache|tmp|ipykernel", str(path.relative_to(workspace.tmp))):
            full = shlex.quote(str(Path.home() / path.relative_to(workspace.tmp)))
            fix = how_to_allow(f"--read {full}", workspace)
            return f"Here, ~ is an empty private folder; name {full} in full. {fix}"
        return None
    path = Path(str(path).removeprefix(workspace.mirror))
    if str(path) in workspace.monitor.protected:
        return f"{path} is not this notebook's, and no copy of it could be kept. Move it, or use another name."
    if workspace.view and path.is_relative_to(project.outputs):
        return (
            f"A clean run finds in {OUTPUTS}/ only its recorded inputs and what other notebooks wrote. The notebook "
            "must make the other folders and files that it uses there, or get them with `--data`."
        )
    if workspace.view and not workspace.hide.isdisjoint((path, *path.parents)):
        return f"{path} is hidden from a clean run, since the notebook wrote it when it was recorded."
    inside = path.is_relative_to(project.root)
    tops = [top for top in (project.root, *workspace.reads, *grants.write) if path.is_relative_to(top)]
    names = min((path.relative_to(top).parts for top in tops), key=len, default=())
    hidden_name = next(filter(is_hidden_name, names), None)
    if path.is_relative_to(project.outputs) or (within(path, grants.write) and not hidden_name):
        return None
    denied = why in ("Permission denied", "Operation not permitted")
    if denied and inside and not hidden_name and not writing and not project.shows(path):
        writing = not os.path.lexists(path)
    if writing:
        folder = path if why.startswith("non-existent") or hidden_name else path.parent
        return (
            f"The sandbox stopped a write to {path}. Write to {OUTPUTS}/ instead, "
            f"such as {OUTPUTS}/{path.name}. " + how_to_allow(f"--write {shlex.quote(str(folder))}", workspace)
        )
    if not hidden_name and (within(path, workspace.reads) or (inside and not project.shallow and not denied)):
        return None
    if (denied or project.shallow) and project.shows(path):
        return f"If {path} was added or saved again after the sandbox started, restart the kernel to use it."
    rule = "files outside the project"
    if hidden_name:
        rule = "dot-files" if hidden_name.startswith(".") else "files that are named like keys"
    return f"The sandbox hides {rule}, such as {path}. " + how_to_allow(f"--read {shlex.quote(str(path))}", workspace)


def about_searches(setup: Setup, workspace: Workspace) -> dict[str, object] | None:
    """Return what the guest needs to tell a cell that it searches a hidden folder, or None if none is hidden."""
    if setup.tier.name == "none":
        return None
    granted = (*workspace.reads, *workspace.grants.write, *setup.environment.sources, *setup.environment.runtime)
    shown = [workspace.project.root, workspace.own, *granted, *map(real, granted), "/usr", "/proc", "/sys", "/dev"]
    return {"shown": list(map(str, shown)), "mirror": workspace.mirror, "advice": how_to_allow("--read {}", workspace)}


def how_to_allow(flags: str, workspace: Workspace) -> str:
    command = allow_command(flags, workspace)
    return f"To allow it, run this in a terminal; it takes effect when the kernel next starts:\n  {command}"


def allow_command(flags: str, workspace: Workspace) -> str:
    return f"modelnb allow {flags} --folder {shlex.quote(str(workspace.project.folder))}"
