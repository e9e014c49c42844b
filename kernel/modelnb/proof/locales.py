"""The time zone and the locale that code gets from the user: recording them, and telling what has changed."""

import os
import re
import time
from typing import Any

from modelnb.notebook import record
from modelnb.notebook.cells import Notebook

from .evidence import Evidence

_VARIABLES = ("LANG", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_MONETARY", "LC_NUMERIC", "LC_TIME")
# A notebook's values are untrusted, and go into a command that we advise.
_PLAIN = re.compile(r"[\w+][\w+,.:@/-]{0,80}", re.ASCII)


def describe_here() -> dict[str, Any]:
    """Return the keys `timezone` and `locale` of a run's record."""
    zone = os.environ.get("TZ")
    if zone is None:
        zone = os.path.realpath("/etc/localtime").partition("/zoneinfo/")[2] or time.tzname[0]
    zone = "UTC" if zone in ("", "Etc/UTC") else zone.removeprefix(":")
    return {"timezone": zone, "locale": {name: os.environ[name] for name in _VARIABLES if os.environ.get(name)}}


def recorded_variables(notebook: Notebook) -> dict[str, str]:
    """Return the variables that are not as recorded, with their values then. An empty one was not set."""
    then, now = _variables(record.platform(notebook)), _variables(describe_here())
    return {name: value for name, value in then.items() if value != now.get(name)}


def changes(notebook: Notebook) -> list[Evidence]:
    then, now = recorded_variables(notebook), _variables(describe_here())
    settings = " ".join(f"{name}={value}" for name, value in then.items())
    cure = f"Run `{settings} modelnb replay`, or make the code independent of it and run `modelnb record`."
    return [
        Evidence("platform", f"{name} was {value or 'not set'} then, and is {now.get(name) or 'not set'} here.", cure)
        for name, value in then.items()
    ]


def _variables(platform: dict[str, Any]) -> dict[str, str]:
    locale = platform.get("locale")
    values = {name: locale.get(name, "") for name in _VARIABLES} if isinstance(locale, dict) else {}
    values["TZ"] = platform.get("timezone")
    return {
        name: text for name, text in values.items() if isinstance(text, str) and (not text or _PLAIN.fullmatch(text))
    }
