"""A server's table, checked. No message quotes a value: any of them may be a secret."""

import ipaddress
import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import parse_qsl, urlsplit

from modelnb.config import config_file, values
from modelnb.errors import InputError, UnavailableError
from modelnb.tools.secrets import spellings
from modelnb.tools.tool import EFFECTS, Effect

_PROGRAM_KEYS = ("command", "args", "env", "pass_env", "cwd")
_ADDRESS_KEYS = ("url", "token_env")
_SHARED_KEYS = ("effects", "tools", "timeout")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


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
        """A short value such as `1` is masked only where it is a word."""
        secrets = [part for each in self.place.secrets for part in (each, *each.splitlines()) if part.strip()]
        forms = {form for each in secrets for form in spellings(each)}
        patterns = (
            re.escape(form) if len(form) > 4 else rf"(?<!\w){re.escape(form)}(?!\w)"
            for form in sorted(forms, key=len, reverse=True)
        )
        return re.sub("|".join(patterns), "***", text) if forms else text


def read_server(name: str, table: object) -> Server:
    found = _Table(name, table)
    return Server(name, found.place(), found.effects(), found.words("tools"), found.seconds())


class _Table:
    def __init__(self, name: str, table: object) -> None:
        self._name = name
        if not isinstance(table, dict) or ("command" in table) == ("url" in table):
            self._refuse('give either command = ["program", "argument"] or url = "https://…"')
        self._table: dict[str, Any] = table
        kind, known = ("url", _ADDRESS_KEYS) if "url" in table else ("command", _PROGRAM_KEYS)
        if unknown := [key for key in table if key not in known + _SHARED_KEYS]:
            keys = ", ".join(known + _SHARED_KEYS)
            self._refuse(f"{unknown[0]} is no key of a server with a {kind}. Remove it, or use one of: {keys}")

    def place(self) -> Program | Address:
        if "url" in self._table:
            return self._address()
        return Program(self._command(), self._environment(), self._folder())

    def effects(self) -> dict[str, Effect]:
        effects = self._table.get("effects", {})
        if not isinstance(effects, dict) or not all(each in EFFECTS for each in effects.values()):
            self._refuse(f'effects must be a table such as {{ search = "read" }}, with values of: {", ".join(EFFECTS)}')
        return effects

    def words(self, key: str) -> list[str] | None:
        words = self._table.get(key)
        if words is not None and not (isinstance(words, list) and all(map(_is_text, words))):
            self._refuse(f'{key} must be a list of texts, such as ["a", "b"]')
        return words

    def seconds(self) -> float | None:
        seconds = self._table.get("timeout")
        try:
            return None if seconds is None else min(values.seconds(seconds), 10**6)
        except ValueError as expected:
            self._refuse(f"timeout must be {expected}")

    def _command(self) -> list[str]:
        given = self._table["command"]
        words = self._split(given) if _is_text(given) else self.words("command")
        if not words or not words[0].strip():
            self._refuse('command is empty. Name a program, as in command = ["program", "argument"]')
        return [os.path.expanduser(words[0]), *words[1:], *(self.words("args") or ())]

    def _split(self, command: str) -> list[str]:
        if "args" in self._table or os.path.isfile(os.path.expanduser(command)):
            return [command]
        try:
            return shlex.split(command)
        except ValueError:
            self._refuse('command has a quote that is not closed. Write it as a list: ["program", "argument"]')

    def _environment(self) -> dict[str, str]:
        given = self._table.get("env", {})
        if not isinstance(given, dict) or not all(
            _VARIABLE.fullmatch(name) and (_is_text(value) or type(value) is int) for name, value in given.items()
        ):
            self._refuse('env must be a table such as { NAME = "value" }. To pass on your own variables, use pass_env')
        passed = {name: self._variable("pass_env", name) for name in self.words("pass_env") or ()}
        return passed | {name: str(value) for name, value in given.items()}

    def _folder(self) -> Path:
        # The notebook's folder may be a stranger's, and `python -m` or `npx` would run code from it.
        given = self._table.get("cwd", "~" if os.path.isdir(os.path.expanduser("~")) else "/")
        folder = Path(os.path.expanduser(given)) if _is_text(given) else Path()
        if not folder.is_absolute() or not os.path.isdir(folder):
            self._refuse("cwd must be the absolute path of a folder that exists")
        return folder

    def _address(self) -> Address:
        url, name = self._table["url"], self._table.get("token_env")
        if not _is_address(url):
            self._refuse("url must be like https://host/mcp, with no user or password. For a token, use token_env")
        if name is not None and urlsplit(url).scheme == "http" and not _is_loopback(urlsplit(url).hostname or ""):
            self._refuse("the token would be sent unencrypted. Give a url that starts with https://")
        token = "" if name is None else self._variable("token_env", name).strip()
        if not re.fullmatch(r"[ -~]*", token):
            self._refuse(f"the token in {name} has a character that no token has. Set it again")
        return Address(url, token)

    def _variable(self, key: str, name: object) -> str:
        if not isinstance(name, str) or not _VARIABLE.fullmatch(name):
            self._refuse(f"{key} takes the name of a variable, not its value")
        if not os.environ.get(name):
            # What has small letters may be the secret itself, put here by mistake.
            shown = name if name.isupper() else "a variable"
            message = f"The MCP server {self._name} needs {shown}, which {key} names and which is not set. Set it."
            raise UnavailableError("tool-unavailable", message)
        return os.environ[name]

    def _refuse(self, fault: str) -> NoReturn:
        raise InputError("config-invalid", f"In [mcp.{self._name}] of {config_file()}, {fault}.") from None


def _is_text(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value


def _is_address(url: object) -> bool:
    if not isinstance(url, str) or " " in url or not url.isprintable():
        return False
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and not parts.username
    except ValueError:
        return False


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
