"""Installing exact versions into the store. None of their code runs here."""

import json
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from modelnb.errors import UnavailableError
from modelnb.files import digest
from modelnb.text import list_and_count

from . import store
from .environment import Environment
from .installer import UvError, cache_unwritable, run_uv, uv_folder, write_lines
from .probe import distributions_in
from .requirements import Pin

# Each pin with the hashes that its wheel may have; with none, any wheel will do.
Wheels = Mapping[Pin, Sequence[str]]


def key_of(environment: Environment, wheels: Wheels) -> str:
    return digest([environment.interpreter.abi, _lines(wheels)])[:24]


def with_wheels(
    environment: Environment, wheels: Wheels, on_progress: Callable[[str], None] = lambda _: None
) -> Environment:
    """Return the environment with a layer of these wheels on top, which is built if it isn't cached."""
    key = key_of(environment, wheels)
    while (stacked := store.stack(environment, key)) is None:
        try:
            store.build(key, partial(_fill, environment, wheels, on_progress))
        except UvError as error:
            raise cannot_install({pin.name: str(pin) for pin in wheels}, error) from None
        except OSError as error:
            raise cache_unwritable(error) from None
    return stacked


def cannot_install(wanted: Mapping[str, str], error: UvError) -> UnavailableError:
    """Return the error that names what uv failed on. `wanted` maps canonical names to what the user asked for."""
    blamed = [wanted[name] for name in error.blames(wanted) or wanted]
    return UnavailableError("environment-unavailable", f"Can't install {list_and_count(blamed, 5)}. {error.reason}")


def _fill(environment: Environment, wheels: Wheels, on_progress: Callable[[str], None], site: Path) -> bytes:
    on_progress(f"Installing {len(wheels)} packages for Python {environment.version}")
    _install(environment, wheels, site)
    on_progress("Compiling them")
    _compile(environment, site)
    manifest = {
        "python": environment.version,
        "pins": sorted(map(str, wheels)),
        "size": sum(path.lstat().st_size for path in site.rglob("*") if not path.is_dir()),
        "distributions": distributions_in([str(site)]),
    }
    return json.dumps(manifest).encode()


def _lines(wheels: Wheels) -> list[str]:
    return sorted(
        str(pin) + "".join(f" --hash=sha256:{value}" for value in sorted(set(hashes))) for pin, hashes in wheels.items()
    )


def _install(environment: Environment, wheels: Wheels, site: Path) -> None:
    with uv_folder() as folder:
        command = ["pip", "install", "-r", write_lines(folder / "pins.txt", _lines(wheels))]
        command += [f"--python={environment.python}", f"--target={site}", "--no-deps", "--no-build"]
        # Symbolic links would lead to uv's cache, which the sandbox can't read.
        command += ["--verify-hashes", "--no-compile-bytecode", "--link-mode=hardlink"]
        try:
            # Several times faster, when uv has all the wheels.
            run_uv(folder, *command, "--offline")
        except UvError:
            run_uv(folder, *command)


def _compile(environment: Environment, site: Path) -> None:
    """Write bytecode, which the sandbox can't. A file that doesn't compile fails when it is imported, not here."""
    python = environment.interpreter.base_python
    test_suites = re.escape(str(site)) + "/.*/tests/"
    # For a few files, starting a pool of processes takes longer than it saves.
    workers = "-j0" if len(list(site.rglob("*.py"))) > 20 else "-j1"
    subprocess.run(
        [python, "-I", "-S", "-m", "compileall", "-qq", workers, "-x", test_suites, site],
        cwd="/",
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
