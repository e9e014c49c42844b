"""Which package index uv asks, and how it trusts it. Only the user's own configuration counts."""

import configparser
import contextlib
import os
import ssl
import sys
import tomllib
from pathlib import Path
from typing import Any

from modelnb.files import digest

_UV_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX")
_UV_KEYS = ("index", "index-url", "no-index")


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
