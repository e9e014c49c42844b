"""Reading and changing the user's config.toml."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from modelnb.errors import InputError
from modelnb.files import write_atomically
from modelnb.user_folders import config_file


def read() -> dict[str, Any]:
    try:
        return tomllib.loads(_text())
    except tomllib.TOMLDecodeError as error:
        raise _unreadable(error) from None


def parse_table(name: str, table: Mapping[str, object], parsers: Mapping[str, Callable[[Any], Any]]) -> dict[str, Any]:
    """Parse each value of the table `[name]`. An error never quotes a value, since any may be a secret."""
    found = {}
    for key, value in table.items():
        if key not in parsers:
            raise invalid(name, f"{key[:40]} is not a setting. Use {', '.join(parsers)}")
        try:
            found[key] = parsers[key](value)
        except ValueError as expected:
            raise invalid(name, f"{key} must be {expected}") from None
    return found


def invalid(table: str, problem: str) -> InputError:
    return InputError("config-invalid", f"In {config_file()}, under [{table}], {problem}.")


def write(keys: Sequence[str], value: object) -> None:
    """Set one value, or remove it with None. The user's comments and layout are kept."""
    import tomlkit
    from filelock import FileLock

    path = config_file().resolve()
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with FileLock(path.with_name(".config.lock")):
            read()
            document = tomlkit.parse(_text())
            _set(document, keys, value)
            write_atomically(path, tomlkit.dumps(document).encode(), mode=0o600)
            if keys[-1] == "api_key":
                path.chmod(0o600)
    except OSError as error:
        raise InputError("config-invalid", f"Can't write {path}: {error.strerror}.") from None


def _set(table: Any, keys: Sequence[str], value: object) -> None:
    import tomlkit

    key, *rest = keys
    if rest:
        if not isinstance(table.get(key), dict):
            table[key] = tomlkit.table(is_super_table=len(rest) > 1)
        _set(table[key], rest, value)
        if not table[key]:
            del table[key]
    elif value is None:
        table.pop(key, None)
    else:
        table[key] = value


def _text() -> str:
    try:
        return config_file().read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return ""
    except (OSError, UnicodeDecodeError) as error:
        raise _unreadable(error) from None


def _unreadable(error: Exception) -> InputError:
    return InputError("config-invalid", f"Can't read {config_file()}: {error}. Correct the file or delete it.")
