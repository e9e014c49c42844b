"""`modelnb record`: run a notebook, and store its pins, outputs and file hashes."""

import argparse
import asyncio
from functools import partial

from modelnb.audit.answers import audit_all
from modelnb.audit.describing import paragraph
from modelnb.config import load_settings
from modelnb.errors import InputError
from modelnb.notebook import answer, table_notes
from modelnb.proof.record import record
from modelnb.sweep.single import with_parameters

from .printing import show_result, tell


def run(arguments: argparse.Namespace) -> int:
    settings = load_settings(
        seed=arguments.seed,
        cell_timeout=arguments.cell_timeout,
        proof=arguments.proof,
        repeat_effects=arguments.repeat_effects,
    )
    path, destination = arguments.notebook, arguments.output or arguments.notebook
    options = {"data": arguments.data, "allow_errors": arguments.allow_errors, "accept": arguments.accept}
    given = dict(arguments.parameter)
    if len(given) < len(arguments.parameter):
        raise InputError("usage", "Give -p NAME VALUE once for each parameter. `modelnb batch` runs several values.")
    vary, audit = partial(with_parameters, given), partial(audit_all, on_note=tell)
    result = asyncio.run(record(path, destination, settings, vary=vary, audit=audit, **options))
    counts = f"cells: {result.cells}, errors: {len(result.errors)}, pins: {len(result.pins)}"
    counts += f", files read: {len(result.read)}, files written: {len(result.written)}"
    notes = [*result.notes, *table_notes.as_text(result), *answer.marks_as_text(result)]
    notes += [paragraph(each, result._names) for each in result.findings or ()]
    show_result(result, f"Recorded {result.notebook} ({counts}).", notes, as_json=arguments.json)
    return 0 if result.status == "ok" else 1
