"""Questions for a coding agent. The first run lays them out without labels, and later ones score its notebooks."""

import shutil

import modelnb
from support import cells, read

from . import questions, scoring


def lay_out(question, tables, folder):
    folder.mkdir(parents=True)
    shutil.copy(tables / question["file_name"], folder)
    text = "\n".join(question[key] for key in ("question", "constraints", "format"))
    (folder / "question.txt").write_text(text + "\n")


def scored(question, path):
    notebook = read(path)
    turn = notebook.metadata.modelnb.get("turns", [{}])[-1]
    return {
        "answered": turn.get("status") == "answered",
        "strict": scoring.strict(turn.get("answer"), question["answers"]),
        "lenient": scoring.lenient(turn.get("answer"), question["answers"]),
        "replayed": modelnb.replay(path).verdict == "reproduced",
        "with a failed step or an answer sent back": bool(cells(notebook, "attempt")),
    }


def main(options):
    top, rows, waiting = options.results / (options.name or "agent"), {}, 0
    for question in questions.chosen(options):
        folder = top / str(question["id"])
        if not folder.exists():
            lay_out(question, options.folder / "tables", folder)
        if (folder / "answer.ipynb").exists():
            rows[question["id"]] = scored(question, folder / "answer.ipynb")
        else:
            waiting += 1
    if waiting:
        print(f"{waiting} folders in {top} have a question.txt, and wait for an agent to write answer.ipynb.")
    for name in next(iter(rows.values()), ()):
        others = ", ".join(str(id) for id, row in rows.items() if not row[name])
        print(f"{name}: {sum(row[name] for row in rows.values())} of {len(rows)}; not: {others or 'none'}")
