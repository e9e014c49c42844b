"""What the user has allowed beyond the sandbox's default rules."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from modelnb.errors import InputError
from modelnb.user_folders import config_file

from . import file, values
from .settings import Settings, parse


@dataclass(frozen=True)
class Grants:
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    env: tuple[str, ...] = ()
    network: bool = False

    def __or__(self, other: "Grants") -> "Grants":
        return Grants(
            tuple(dict.fromkeys(self.read + other.read)),
            tuple(dict.fromkeys(self.write + other.write)),
            tuple(dict.fromkeys(self.env + other.env)),
            self.network or other.network,
        )

    def __sub__(self, other: "Grants") -> "Grants":
        return Grants(
            tuple(path for path in self.read if path not in other.read),
            tuple(path for path in self.write if path not in other.write),
            tuple(name for name in self.env if name not in other.env),
            self.network and not other.network,
        )

    @property
    def need_approval(self) -> bool:
        """Whether a model's steps need approval: with a secret or the network in reach, one could do lasting harm."""
        return bool(self.env) or self.network


def grants_for(settings: Settings, folders: Iterable[Path]) -> Grants:
    """Return the grants in the settings, together with those saved for any of `folders`."""
    grants = Grants(settings.sandbox_read, settings.sandbox_write, settings.sandbox_env, settings.sandbox_network)
    stored = remembered()
    for folder in folders:
        grants |= stored.get(folder, Grants())
    return grants


def remembered() -> dict[Path, Grants]:
    tables = file.read().get("allow", {})
    source = str(config_file())
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise InputError("config-invalid", f'In {source}, grants must be tables like [allow."/a/folder"].')
    return {
        Path(folder): Grants(
            parse("allow.read", values.paths, table.get("read", []), source),
            parse("allow.write", values.paths, table.get("write", []), source),
            parse("allow.env", values.names, table.get("env", []), source),
            parse("allow.network", values.switch, table.get("network", False), source),
        )
        for folder, table in tables.items()
    }


def remember(folder: Path, grants: Grants) -> None:
    table = {
        "read": [str(path) for path in grants.read],
        "write": [str(path) for path in grants.write],
        "env": list(grants.env),
        "network": grants.network,
    }
    file.write(["allow", str(folder)], {key: value for key, value in table.items() if value} or None)
