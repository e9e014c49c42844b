"""`modelnb diff`: compare two saved runs."""

import argparse

from modelnb.report.diff.page import diff

from .printing import show_result, tell


def run(arguments: argparse.Namespace) -> int:
    result = diff(arguments.old, arguments.new, arguments.report)
    show_result(result, result.describe(), result.notes, as_json=arguments.json)
    if arguments.report:
        tell(f"Saved {arguments.report}.")
    return 1 if result.verdict in ("differs", "unverified") else 0
