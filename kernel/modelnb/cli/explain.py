"""`modelnb explain`: show where each value in an answer comes from."""

import argparse

from modelnb.notebook import file
from modelnb.notebook.cells import Notebook, name_of
from modelnb.notebook.explain import ExplainResult, explain
from modelnb.text import clip, printable_line

from .printing import show_result


def run(arguments: argparse.Namespace) -> int:
    notebook = file.read(arguments.notebook)
    result = explain(notebook)
    show_result(result, _as_text(result, notebook), as_json=arguments.json)
    return 0


def _as_text(result: ExplainResult, notebook: Notebook) -> str:
    places = {cell["id"]: index for index, cell in enumerate(notebook["cells"])}
    lines, answer = [], None
    for each in result.fields:
        if each.answer != answer:
            answer = each.answer
            lines.append(f"The answer in cell {places[answer] + 1}:")
        value = "" if each.value is None else f" = {clip(str(each.value), 100)}"
        lines.append(f"  {printable_line(each.key + value)}")
        cells = [str(places[id] + 1) for id in each.cells]
        sources = {"cells": cells, "files": each.files, "columns": each.columns, "parameters": each.parameters}
        lines += [f"    {title}: {printable_line(', '.join(names))}" for title, names in sources.items() if names]
    if not result.fields:
        lines.append("The notebook has no answer with a computed value.")
    lines += [f"No answer needs {name_of(places[id], notebook['cells'][places[id]])}." for id in result.unused]
    return "\n".join(lines)
