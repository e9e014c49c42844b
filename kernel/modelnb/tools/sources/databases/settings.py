"""Reads the `[databases]` table of the user's config. No message repeats a value, since any may hold a password."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from modelnb.config import values
from modelnb.config.file import invalid, parse_table
from modelnb.tools.secrets import SECRET_NAME, masked
from modelnb.tools.tool import Limits, ToolError

# The databases that can be told to refuse writes.
GUARDED = ("postgresql", "sqlite", "mysql")
_LONGEST = 86_400


@dataclass(frozen=True)
class Database:
    name: str
    url: URL = field(repr=False)
    passwords: frozenset[str] = field(repr=False)
    size: int
    timeout: float
    max_rows: int = 1_000_000
    password_env: str | None = field(default=None, repr=False)
    schemas: tuple[str, ...] = ()
    description: str = field(default="", repr=False)
    read_only_role: bool = False

    @property
    def dialect(self) -> str:
        backend = self.url.get_backend_name()
        return "mysql" if backend == "mariadb" else backend

    def address(self) -> URL:
        if self.password_env is None:
            return self.url
        if not (password := os.environ.get(self.password_env)):
            raise ToolError(
                f"The variable that password_env names under [databases.{self.name}] is not set. "
                "The user must set it and start again."
            )
        return self.url.set(password=password)

    def mask(self, text: str) -> str:
        return masked(text, self.passwords | {os.environ.get(self.password_env or "", "")})


def read_databases(config: object, limits: Limits) -> dict[str, Database]:
    if not isinstance(config, Mapping):
        raise invalid("databases", "give each database a table: [databases.NAME], with a url")
    return {name: _database(name, table, limits) for name, table in config.items()}


def _database(name: str, table: object, limits: Limits) -> Database:
    if not re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII):
        raise invalid("databases", "name each database with letters, digits, _ and - only")
    where = f"databases.{name}"
    if not isinstance(table, Mapping) or "url" not in table:
        raise invalid(where, 'there must be a table with a line such as url = "postgresql://user@host/database"')
    found = parse_table(where, {"timeout": min(limits.seconds, _LONGEST), **table}, _PARSERS)
    database = Database(name, passwords=_passwords_in(table["url"], found["url"]), size=limits.size, **found)
    if database.dialect == "duckdb":
        raise invalid(where, "DuckDB would run outside the sandbox. Put its file in the project, where steps read it")
    if database.dialect not in GUARDED and not database.read_only_role:
        raise invalid(
            where,
            "only PostgreSQL, SQLite, MySQL and MariaDB can be held to reading. "
            "For another kind, connect as a role that can only read, and add read_only_role = true",
        )
    return database


def _url(value: object) -> URL:
    text = values.text(value)
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise ValueError("a SQLAlchemy URL, such as postgresql://user@host:5432/database") from None
    if url.get_backend_name() == "sqlite":
        path = Path(os.path.expanduser(url.database or ""))
        # A relative path would mean another file in every folder.
        if not path.is_absolute():
            raise ValueError("a file's absolute path, as in sqlite:////data/shop.db or sqlite:///~/shop.db")
        return URL.create("sqlite", database=str(path))
    # Otherwise a part of the password would be taken for the host, and be looked up and shown.
    if text.count("@") > (url.username is not None) or "?" in f"{url.username}":
        raise ValueError("written with %40 for each @ but the one before the host")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    return url.set(drivername=f"{url.drivername}+pymysql") if url.drivername in ("mysql", "mariadb") else url


def _timeout(value: object) -> float:
    if (seconds := values.seconds(value)) > _LONGEST:
        raise ValueError(f"at most {_LONGEST} seconds")
    return seconds


def _schemas(value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(each, str) and each for each in value):
        raise ValueError('a list of names, such as ["public", "sales"]')
    return tuple(value)


_PARSERS: dict[str, Callable[[object], object]] = {
    "url": _url,
    "password_env": values.variable,
    "timeout": _timeout,
    "max_rows": values.whole(1, 10**12),
    "schemas": _schemas,
    "description": values.text,
    "read_only_role": values.switch,
}


def _passwords_in(written: str, url: URL) -> frozenset[str]:
    found = {url.password or "", *re.findall(r"://[^:/]*:([^@]*)@", written)}
    found.update(re.findall(rf"(?i)[?&]{SECRET_NAME}=([^&]*)", written))
    for key, texts in url.normalized_query.items():
        if re.fullmatch(SECRET_NAME, key, re.IGNORECASE):
            found.update(texts)
        # A value may be a whole connection string, as that of odbc_connect is.
        inner = re.findall(rf"(?i){SECRET_NAME}\s*=\s*(?:\{{(.*?)\}}(?:;|$)|'([^']*)'|([^;]*))", ";".join(texts))
        found.update(map("".join, inner))
    return frozenset(found)
