"""Parsers for the kinds of setting. Each takes text or a TOML value, and its ValueError says what is expected."""

import contextlib
import ipaddress
import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def text(value: object) -> str:
    if not isinstance(value, str | os.PathLike) or not str(value).strip():
        raise ValueError("text")
    return str(value).strip()


def switch(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError("true or false")
    return word in ("1", "true", "yes", "on")


def whole(lowest: int, highest: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        word = str(value).strip()
        if not re.fullmatch(r"[0-9]{1,20}", word) or not lowest <= int(word) <= highest:
            raise ValueError(f"a whole number from {lowest} to {highest}")
        return int(word)

    return parse


def seconds(value: object) -> float:
    with contextlib.suppress(ValueError):
        if number := amount(value):
            return number
    raise ValueError("a number of seconds above 0")


def amount(value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError("a number of 0 or more")
    return number


def size(value: object) -> int:
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) *([kmgt]i?|)b?", str(value).strip().lower())
    if not match or float(match[1]) * _UNITS[match[2]] < 1:
        raise ValueError("a size such as 500MB or 4GB")
    return int(float(match[1]) * _UNITS[match[2]])


def one_of(*choices: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        word = str(value).strip().lower()
        if word not in choices:
            raise ValueError("one of " + ", ".join(choices))
        return word

    return parse


def some_of(*choices: str) -> Callable[[object], tuple[str, ...]]:
    def parse(value: object) -> tuple[str, ...]:
        return tuple(one_of(*choices)(word) for item in _items(value, ",") for word in _items(item, r"[,\s]"))

    return parse


def paths(value: object) -> tuple[Path, ...]:
    found = tuple(Path(item).expanduser() for item in _items(value, os.pathsep))
    # A relative grant would mean another place in every folder.
    if not all(path.is_absolute() for path in found):
        raise ValueError(f"absolute paths, separated by '{os.pathsep}'")
    return found


def names(value: object) -> tuple[str, ...]:
    found = _items(value, r"[,:\s]")
    if not all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) for name in found):
        raise ValueError("names, separated by commas")
    return found


def packages(value: object) -> tuple[str, ...]:
    found = _items(value, r"[,\s]")
    if not all(re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?", name) for name in found):
        raise ValueError("packages' names, separated by commas")
    return found


def modules(value: object) -> tuple[str, ...]:
    found = tuple(os.path.expanduser(item) for item in _items(value, ","))
    files = [item for item in found if item.endswith(".py")]
    named = all(part.isidentifier() for item in found if item not in files for part in item.split("."))
    if not named or not all(map(os.path.isabs, files)):
        raise ValueError("modules' names or absolute paths of .py files, separated by commas")
    return found


def variable(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[A-Za-z_]\w*", value, re.ASCII):
        raise ValueError("the name of an environment variable")
    return value


def texts(value: object) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(each, str) and "\0" not in each for each in value):
        raise ValueError('a list of texts, such as ["a", "b"]')
    return value


def _items(value: object, separator: str) -> tuple[str, ...]:
    parts = value if isinstance(value, list | tuple) else re.split(separator, text(value))
    return tuple(text(part) for part in parts if part != "")


def is_web_url(url: str) -> bool:
    """Return whether `url` is an http or https URL with a host, and without spaces or control characters."""
    try:
        parts = urlsplit(url)
        has_address = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_address and parts.scheme in ("http", "https") and " " not in url and url.isprintable()


def is_loopback(url: str) -> bool:
    """Return whether `url` leads to this machine."""
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
