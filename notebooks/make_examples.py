"""Have modelnb make the examples anew: PYTHONPATH=tests python notebooks/make_examples.py [NAME...]

scripts/NAME.md has a notebook's opening, and then each question and the replies that stand in for a model's.
One without a question is an ordinary notebook, which is recorded. In a reply, `replace=<words>` names the cell that
holds those words.
"""

import contextlib
import functools
import re
import sys
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import modelnb
from scripted import ScriptedModel

HERE = Path(__file__).resolve().parent
DATA = {
    "sales": ["sales.csv"],
    "forecast": ["data/shop.sqlite"],
    "expenses": ["data/expenses.csv"],
    "customers": ["data/orders.csv", "data/customers.csv"],
}
KERNELSPEC = {"name": "modelnb", "display_name": "Python (Model Notebook)", "language": "python"}


def script(name: str) -> tuple[str, list[list[str]]]:
    """The opening, and for each turn its question and replies."""
    opening, *turns = (HERE / f"scripts/{name}.md").read_text().split("<!-- question -->")
    return opening.strip(), [[part.strip() for part in turn.split("<!-- reply -->")] for turn in turns]


def with_ids(reply: str, path: str, request: object) -> str:
    """The notebook is read when the reply is asked for, since it may name a cell of its own turn."""
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    return re.sub(r"(?<= replace=)<(.*)>", lambda words: next(c.id for c in cells if words[1] in c.source), reply)


def make(name: str) -> None:
    """In the current folder, which holds the data."""
    opening, turns = script(name)
    path = f"{name}.ipynb"
    parts = enumerate(re.split(r"(?ms)^```python\n(.*?)^```$", opening))
    cells = [(new_code_cell if number % 2 else new_markdown_cell)(text.strip()) for number, text in parts if text]
    nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": KERNELSPEC}), path)
    if not turns:
        modelnb.record(path, in_place=True)
    for number, (question, *replies) in enumerate(turns):
        data = DATA.get(name, []) if number == 0 else []
        with ScriptedModel([functools.partial(with_ids, reply, path) for reply in replies]) as model:
            result = modelnb.ask(question, data=data, output=path, model="scripted", base_url=model.url, fresh=True)
        if result.verdict != "reproduced" or result.unsupported_numbers or model.replies:
            raise SystemExit(f"{path} did not go as scripted: {result}")
        print(f"{path}: {result.answer}\n")


if __name__ == "__main__":
    with contextlib.chdir(HERE):
        for example in sys.argv[1:] or sorted(path.stem for path in Path("scripts").glob("*.md")):
            make(example)
