"""`modelnb report`: write a notebook's saved outputs as a page for a reader."""

import argparse

from modelnb.files import format_size
from modelnb.notebook import table_notes
from modelnb.report.contents import Options
from modelnb.report.saving import save

from .printing import show_result


def run(arguments: argparse.Namespace) -> int:
    result = save(arguments.notebook, arguments.output, Options(not arguments.no_code, arguments.all_outputs))
    # The sender learns what the reader will be told.
    told = [f"No longer true: {text}" for text in result.false_claims]
    told += [f"The audit calls a result into doubt: {text}" for text in result.findings]
    told += [f"Not checked: {text}" for text in result.unchecked_claims]
    told += [*table_notes.as_text(result), *(f"No answer: {text}" for text in result.unanswered)]
    if result.proof != "proved":
        told.append(f"{'Proved in part' if result.proof == 'partly-proved' else 'Not proved'}. {result.reason}")
    text = f"Saved {result.output} ({format_size(result.output.stat().st_size)})."
    show_result(result, text, [*told, *result.notes], as_json=arguments.json)
    return 0
