"""Asking an interpreter about itself, once for as long as nothing in it changes."""

import json
import os
from pathlib import Path
from typing import Any

from modelnb.config import cache_folder
from modelnb.errors import UnavailableError
from modelnb.files import digest, read_cached, write_cached

from .environment import Environment, Interpreter, read_distributions

OLDEST_PYTHON = "3.10"
CHOOSE_ANOTHER = "Choose another with `modelnb config python PATH` or MODELNB_PYTHON."

_PROBE = str(Path(__file__).with_name("probe.py"))
_USER_SITE_VARIABLES = ("PYTHONUSERBASE", "PYTHONNOUSERSITE")
# Valid in every Python, so that an old one can say what it is. `-I` would hide the user's site folder.
_LAUNCHER = f"""
import sys
sys.path[:] = [folder for folder in sys.path if folder]
if sys.version_info < ({OLDEST_PYTHON.replace(".", ", ")}):
    sys.exit("it is Python %d.%d, and {OLDEST_PYTHON} or later is needed" % sys.version_info[:2])
import runpy
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def environment_of(python: Path, origin: str, flags: tuple[str, ...] = ()) -> Environment:
    facts = _facts(python, origin, flags)
    return Environment(
        python=Path(facts["python"]),
        version=facts["version"],
        key=facts["key"],
        origin=origin,
        flags=flags,
        variables=facts["variables"],
        runtime=tuple(map(Path, facts["runtime"])),
        sources=tuple(map(Path, facts["sources"])),
        distributions=read_distributions(facts["distributions"]),
        interpreter=Interpreter(
            Path(facts["base_python"]),
            tuple(facts["abi"]),
            facts["cache_tag"],
            facts["markers"],
            frozenset(facts["modules"]),
        ),
    )


def _facts(python: Path, origin: str, flags: tuple[str, ...]) -> Any:
    variables = [os.environ.get(name) for name in ("HOME", *_USER_SITE_VARIABLES)]
    entry = cache_folder() / "interpreters" / f"{digest([str(python), flags, variables, _PROBE])}.json"
    facts = read_cached(entry)
    if _is_current(facts):
        return facts
    facts = _probe(python, origin, flags)
    facts["key"] = digest(facts | {"watched": None})
    # A wrapper, such as a pyenv shim, may lead to another interpreter next time.
    if facts["python"] == str(python):
        write_cached(entry, facts)
    return facts


def _is_current(facts: Any) -> bool:
    watched = facts.get("watched") if isinstance(facts, dict) else None
    return isinstance(watched, dict) and all(_stamp(path) == stamp for path, stamp in watched.items())


def _stamp(path: str) -> list[int] | None:
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return [stat.st_mtime_ns, stat.st_size, stat.st_ino]


def _probe(python: Path, origin: str, flags: tuple[str, ...]) -> Any:
    import subprocess

    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("PYTHON") or name in _USER_SITE_VARIABLES
    }
    try:
        result = subprocess.run(
            [python, *flags, "-B", "-c", _LAUNCHER, _PROBE],
            cwd="/",
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=120,
        )
    except subprocess.TimeoutExpired:
        raise _unusable(python, origin, "it does not answer") from None
    except OSError as error:
        raise _unusable(python, origin, str(error.strerror).lower()) from None
    # Start-up hooks may print too.
    for line in result.stdout.splitlines():
        if line.startswith(b'{"python": '):
            return json.loads(line)
    complaint = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    raise _unusable(python, origin, complaint[:300].rstrip(".") or "it is not a Python interpreter")


def _unusable(python: Path, origin: str, reason: str) -> UnavailableError:
    return UnavailableError("python-unavailable", f"Can't use {python} ({origin}): {reason}. {CHOOSE_ANOTHER}")
