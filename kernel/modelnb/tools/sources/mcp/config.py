"""Reads an MCP server's table in the user's config. No message quotes a value, since any may be a secret."""

import contextlib
import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from modelnb.config import config_file, values
from modelnb.config.file import invalid, parse_table
from modelnb.errors import UnavailableError
from modelnb.tools.secrets import spellings
from modelnb.tools.tool import EFFECTS, Effect


@dataclass(frozen=True, repr=False)
class Program:
    command: list[str]
    env: dict[str, str]
    cwd: Path

    @property
    def secrets(self) -> list[str]:
        return list(self.env.values())


@dataclass(frozen=True, repr=False)
class Address:
    url: str
    token: str

    @property
    def secrets(self) -> list[str]:
        # Hosted servers put keys in the path as well as in the query.
        parts = urlsplit(self.url)
        long = [each for each in parts.path.split("/") if len(each) >= 16]
        return [self.token, parts.query, *long, *(value for _, value in parse_qsl(parts.query))]


@dataclass(frozen=True)
class Server:
    name: str
    place: Program | Address
    effects: dict[str, Effect] = field(default_factory=dict)
    only: list[str] | None = None
    seconds: float | None = None

    @property
    def table(self) -> str:
        return f"[mcp.{self.name}] in {config_file()}"

    def masked(self, text: str) -> str:
        """Return `text` without the server's secrets. A short one, such as `1`, is masked only where it is a word."""
        secrets = [part for each in self.place.secrets for part in (each, *each.splitlines()) if part.strip()]
        forms = {form for each in secrets for form in spellings(each)}
        patterns = (
            re.escape(form) if len(form) > 4 else rf"(?<!\w){re.escape(form)}(?!\w)"
            for form in sorted(forms, key=len, reverse=True)
        )
        return re.sub("|".join(patterns), "***", text) if forms else text


def read_server(name: str, table: object) -> Server:
    where = f"mcp.{name}"
    if not isinstance(table, dict) or ("command" in table) == ("url" in table):
        raise invalid(where, 'give either command = ["program", "argument"] or url = "https://…"')
    parsers: dict[str, Callable[[Any], Any]] = {"effects": _effects, "tools": values.texts, "timeout": values.seconds}
    if "url" in table:
        parsers |= {"url": _url, "token_env": values.variable}
    else:
        parsers |= {"command": partial(_command, has_args="args" in table), "args": values.texts}
        parsers |= {"env": _environment, "pass_env": _variables, "cwd": _folder}
    found = parse_table(where, table, parsers)
    place = _address(where, found) if "url" in found else _program(where, found)
    seconds = min(found["timeout"], 10**6) if "timeout" in found else None
    return Server(name, place, found.get("effects", {}), found.get("tools"), seconds)


def _program(where: str, found: dict[str, Any]) -> Program:
    passed = {name: _value_of(name, "pass_env", where) for name in found.get("pass_env", ())}
    # Not the notebook's folder: it may be a stranger's, and `python -m` or `npx` would run code from it.
    home = os.path.expanduser("~")
    folder = found.get("cwd") or Path(home if os.path.isdir(home) else "/")
    return Program(found["command"] + found.get("args", []), passed | found.get("env", {}), folder)


def _address(where: str, found: dict[str, Any]) -> Address:
    url, name = found["url"], found.get("token_env")
    if name is None:
        return Address(url, "")
    if urlsplit(url).scheme == "http" and not values.is_loopback(url):
        raise invalid(where, "the token would be sent unencrypted. Give a url that starts with https://")
    token = _value_of(name, "token_env", where).strip()
    if not re.fullmatch(r"[ -~]*", token):
        raise invalid(where, f"the token in {name} has a character that no token has. Set it again")
    return Address(url, token)


def _value_of(name: str, key: str, where: str) -> str:
    if not os.environ.get(name):
        # A name with small letters may be the secret itself, put here by mistake.
        shown = name if name.isupper() else "a variable"
        raise UnavailableError("tool-unavailable", f"[{where}] needs {shown}, which {key} names. Set it.")
    return os.environ[name]


def _command(value: object, *, has_args: bool) -> list[str]:
    if isinstance(value, str):
        try:
            value = [value] if has_args or os.path.isfile(os.path.expanduser(value)) else shlex.split(value)
        except ValueError:
            raise ValueError('a list such as ["program", "argument"], since a quote in it is not closed') from None
    words = values.texts(value)
    if not words or not words[0].strip():
        raise ValueError('a program, as in command = ["program", "argument"], and not empty')
    return [os.path.expanduser(words[0]), *words[1:]]


def _effects(value: object) -> dict[str, Effect]:
    if not isinstance(value, dict) or not all(each in EFFECTS for each in value.values()):
        raise ValueError(f'a table such as {{ search = "read" }}, with values of: {", ".join(EFFECTS)}')
    return value


def _environment(value: object) -> dict[str, str]:
    with contextlib.suppress(ValueError):
        if isinstance(value, dict):
            texts = values.texts([str(each) if type(each) is int else each for each in value.values()])
            return dict(zip(map(values.variable, value), texts, strict=True))
    raise ValueError('a table such as { NAME = "value" }. To pass on your own variables, use pass_env')


def _variables(value: object) -> list[str]:
    return [values.variable(name) for name in values.texts(value)]


def _folder(value: object) -> Path:
    if isinstance(value, str) and os.path.isabs(folder := os.path.expanduser(value)) and os.path.isdir(folder):
        return Path(folder)
    raise ValueError("the absolute path of a folder that exists")


def _url(value: object) -> str:
    if isinstance(value, str) and values.is_web_url(value) and not urlsplit(value).username:
        return value
    raise ValueError("like https://host/mcp, with no user or password. For a token, use token_env")
