"""`modelnb skill`."""

import argparse

from modelnb.skill import skill

from .printing import show_result


def run(arguments: argparse.Namespace) -> int:
    result = skill(arguments.install)
    text = f"Saved {result.path}." if result.path else result.text.rstrip("\n")
    show_result(result, text, result.notes, as_json=arguments.json)
    return 0
