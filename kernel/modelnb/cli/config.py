"""`modelnb config`: show or change the settings."""

import argparse
import sys

from modelnb.config import config_file, values
from modelnb.config.settings import SETTINGS, Choice, choices, known_key, store, unknown_keys
from modelnb.errors import InputError
from modelnb.files import format_size

from .printing import show, show_json, tell


def run(arguments: argparse.Namespace) -> int:
    key = known_key(arguments.key) if arguments.key else None
    if arguments.unset and (key is None or arguments.value is not None):
        raise InputError("usage", "--unset takes the name of one setting, and no value.")
    changing = key is not None and (arguments.unset or arguments.value is not None)
    if key is not None and changing:
        if SETTINGS[key].default == () and (old := next(each for each in choices({}) if each.key == key)).value:
            tell(f"This replaces {_text(old)}. To keep both, give them together.")
        store(key, _typed(key) if arguments.value == "-" else arguments.value)
    shown = [_hidden(choice) for choice in choices({}) if key in (None, choice.key)]
    if arguments.json:
        show_json({choice.key: {"value": choice.value, "source": choice.source} for choice in shown})
        return 0
    for choice in shown:
        show(f"{choice.key:<18} {_text(choice):<24} ({choice.source})")
    if changing and shown[0].source.startswith("MODELNB_"):
        tell(f"Saved in {config_file()}, but {shown[0].source} is stronger while it is set.")
    if key is not None and not changing:
        tell(f"{key}: {SETTINGS[key].metadata['meaning']}")
    for name in unknown_keys():
        tell(f"{name} in {config_file()} is not a setting, and is ignored.")
    return 0


def _typed(key: str) -> str:
    """Read a value from standard input, which keeps a key out of the shell's history."""
    import getpass

    return getpass.getpass(f"{key}: ") if sys.stdin.isatty() else sys.stdin.readline()


def _hidden(choice: Choice) -> Choice:
    return choice._replace(value="(set)") if choice.value and not SETTINGS[choice.key].repr else choice


def _text(choice: Choice) -> str:
    if SETTINGS[choice.key].metadata["parse"] is values.size:
        return format_size(choice.value)
    if isinstance(choice.value, tuple):
        return ", ".join(map(str, choice.value)) or "-"
    if isinstance(choice.value, bool):
        return str(choice.value).lower()
    return "-" if choice.value is None else str(choice.value)
