"""Running uv with the user's own index and certificates, away from any configuration that lies beside a notebook."""

import configparser
import contextlib
import os
import re
import ssl
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from modelnb.config import cache_folder
from modelnb.errors import UnavailableError
from modelnb.files import digest

# These would move uv to another folder, or weaken or change what a command of ours means.
_IGNORED_VARIABLES = (
    "UV_WORKING_DIR",
    "UV_WORKING_DIRECTORY",
    "UV_PROJECT",
    "UV_PYTHON",
    "UV_NO_VERIFY_HASHES",
    "UV_COMPILE_BYTECODE",
    "VIRTUAL_ENV",
)
_UNREACHABLE = re.compile(r"Failed to fetch|error sending request|Request failed|timed out|network timeout")
_OFFLINE = re.compile(r"network was disabled|Network connectivity is disabled|not found in the cache")

_UV_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX")
_UV_KEYS = ("index", "index-url", "no-index")


class UvError(Exception):
    """uv has failed. The text is uv's own and may name the index, so show `reason` instead."""

    @property
    def text(self) -> str:
        return " ".join(re.sub(r"[×│├╰─▶]", " ", str(self)).split())

    @property
    def unreachable(self) -> bool:
        return bool(_UNREACHABLE.search(self.text))

    @property
    def offline(self) -> bool:
        return bool(_OFFLINE.search(self.text))

    @property
    def reason(self) -> str:
        """The cause and the fix, without the index's address."""
        if "No space left" in self.text or "quota exceeded" in self.text:
            return "The disk is full. Free some space, for example with `modelnb env prune`."
        if "Hash mismatch" in self.text:
            return (
                "The file on the index does not have the recorded hash. "
                "If you trust the index, pin the notebook anew with `modelnb record`."
            )
        if self.offline:
            return "uv is set to work offline, and has no copy. Unset UV_OFFLINE and try again."
        if self.unreachable:
            return (
                "The package index can't be reached, or refuses the request. "
                "Check the network, and the index and certificates that uv or pip is set to use."
            )
        return f"Check the name and version; only wheels are installed. uv says: {self._cause()[:600]}"

    def blames(self, names: Iterable[str]) -> list[str]:
        """Return those of the canonical `names` that the message is about."""
        words = set(re.findall(r"([a-z0-9][a-z0-9-]*)(?:[=<>~!]=|[<>\[{`]| was not found)", self._cause()))
        return [name for name in names if name in words]

    def _cause(self) -> str:
        # Hints, and lines that could not be parsed, quote the configuration.
        text = re.split(r"\b(?:hint|help):|TOML parse error", self.text.partition("error:")[2] or self.text)[0]
        return re.sub(r"\S*(://|@\S)\S*", "(the index)", text).replace(" cause: ", ": ").strip()


@contextlib.contextmanager
def uv_folder() -> Iterator[Path]:
    """Provide a folder to run uv in. Its own project file ends uv's search of the parent folders."""
    try:
        parent = cache_folder() / "uv"
        parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
            Path(folder, "pyproject.toml").write_text("[tool.uv.workspace]\nmembers = []\n")
            yield Path(folder)
    except OSError as error:
        raise cache_unwritable(error) from None


def run_uv(
    folder: Path, *arguments: str | Path, variables: Mapping[str, str] = {}, timeout: float | None = None
) -> subprocess.CompletedProcess[str]:
    inherited = {name: value for name, value in os.environ.items() if name not in _IGNORED_VARIABLES}
    try:
        result = subprocess.run(
            [_uv(), "--color=never", "--no-progress", "--no-python-downloads", *arguments],
            cwd=folder,
            env={**inherited, **index_variables(), **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        raise UvError("timed out") from None
    if result.returncode:
        raise UvError(result.stderr)
    return result


def write_lines(path: Path, lines: Iterable[object]) -> str:
    """Write a file for uv, and return its bare name, since uv splits some of its file arguments at spaces."""
    path.write_text("".join(f"{line}\n" for line in lines))
    return path.name


def cache_unwritable(error: OSError) -> UnavailableError:
    return UnavailableError(
        "environment-unavailable",
        f"Can't write to {cache_folder()}: {error.strerror}. "
        "Free some space with `modelnb env prune`, or set XDG_CACHE_HOME to another folder.",
    )


def _uv() -> str:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        raise UnavailableError(
            "environment-unavailable", "uv is missing. Run `pip install --force-reinstall uv` beside modelnb."
        ) from None


def index_variables() -> dict[str, str]:
    """Return what uv needs beyond the user's variables. They are not flags, since a URL may hold a password."""
    variables = {}
    if not _uv_has_index() and (url := _pip_setting("index-url")):
        variables["UV_DEFAULT_INDEX"] = url
    if "SSL_CERT_FILE" not in os.environ and (bundle := _pip_setting("cert")) and os.path.isfile(bundle):
        variables["SSL_CERT_FILE"] = os.path.abspath(bundle)
    if "UV_SYSTEM_CERTS" not in os.environ and _system_has_certificates():
        variables["UV_SYSTEM_CERTS"] = "1"
    return variables


def index_key() -> str:
    """Return a digest that differs between indexes, where one name and version may stand for different files."""
    variables = [os.environ.get(name) for name in (*_UV_VARIABLES, "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")]
    return digest([variables, repr(_uv_tables()), _pip_setting("index-url")])


def _uv_has_index() -> bool:
    in_config = any(table.get(key) for table in _uv_tables() for key in _UV_KEYS)
    return in_config or any(os.environ.get(name) for name in _UV_VARIABLES)


def _uv_tables() -> list[dict[str, Any]]:
    chosen = os.environ.get("UV_CONFIG_FILE")
    paths = [Path(chosen)] if chosen else [folder / "uv/uv.toml" for folder in _config_folders()]
    tables = []
    for path in [*paths, Path("/etc/uv/uv.toml")]:
        with contextlib.suppress(OSError, ValueError):
            document = tomllib.loads(path.read_text("utf-8"))
            tables += [document, document.get("pip")]
    return [table for table in tables if isinstance(table, dict)]


def _pip_setting(key: str) -> str | None:
    if value := os.environ.get("PIP_" + key.upper().replace("-", "_")):
        return value
    parser = configparser.RawConfigParser(strict=False)
    with contextlib.suppress(configparser.Error, ValueError):
        parser.read(_pip_files(), "utf-8")
    names = (key, key.replace("-", "_"))
    values = (parser.get(section, name, fallback="") for section in ("install", "global") for name in names)
    return next(filter(None, values), None)


def _pip_files() -> list[Path]:
    """Return pip's configuration files, weakest first."""
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    files = [Path("/etc/pip.conf"), Path.home() / ".pip/pip.conf"]
    files += [folder / "pip/pip.conf" for folder in _config_folders()]
    return [*files, Path(chosen)] if chosen else files


def _config_folders() -> list[Path]:
    system = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    folders = [*system, os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"]
    return [Path(folder) for folder in folders if os.path.isabs(folder)]


def _system_has_certificates() -> bool:
    """Return whether the system has certificates. A slim container has none, and needs uv's bundled ones."""
    paths = ssl.get_default_verify_paths()
    return sys.platform == "darwin" or bool(paths.cafile or (paths.capath and any(Path(paths.capath).glob("*"))))
