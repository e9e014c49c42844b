"""The cases of the audit's measurement: their files, their notebooks, and their results without a kernel."""

import ast
import contextlib
import io
import re
import tomllib
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import nbformat
import pandas as pd

import loading
import modelnb
from modelnb.turn.actions import Action, source_of, unused_name
from scripted import ScriptedModel

from . import audit_defects

FOLDER = Path(__file__).with_name("audit")
NOTEBOOK = "analysis.ipynb"
VERSIONS = ("clean", "planted")


@dataclass
class Case:
    """An analysis and its defect. The first lines of audit/development.toml explain the fields."""

    id: str
    kind: str
    table: str
    steps: str
    prepare: str = ""
    plant: str = ""
    mistake: list = field(default_factory=list)
    answer: str = ""
    separator: str = ","
    wanted: list = field(default_factory=list)

    def actions(self, version):
        code = self.steps
        if self.mistake and version == "planted":
            code = code.replace(*self.mistake)
        return [
            Action("sql" if step.startswith(("SELECT", "WITH")) else "python", step)
            for step in code.strip().split("\n\n")
        ]

    def write_tables(self, tables, version):
        """Save the version's tables in the current folder, and return the file of each variable."""
        variables = {name: getattr(audit_defects, name) for name in audit_defects.__all__}
        variables |= {"pd": pd, "df": pd.read_csv(tables / self.table)}
        exec(self.prepare, variables)
        if version == "planted":
            exec(self.plant, variables)
        files = {"df": "data.csv"} | {name: f"{name[3:]}.csv" for name in variables if name.startswith("df_")}
        for name, file in files.items():
            variables[name].to_csv(file, index=False, sep=self.separator)
        return files

    def cells(self, files, version):
        """Return the sources of the steps. Without an answer the first reads the files, unless a step does."""
        sources, names = [], []
        if not self.answer and "read_csv" not in self.steps:
            reads = "".join(f'\n{name} = pd.read_csv("{file}")' for name, file in files.items())
            sources.append(f"import pandas as pd\n{reads}")
        for action in self.actions(version):
            name = unused_name("result", names)
            sources.append(source_of(action, (), name))
            if action.kind == "sql":
                names.append(name)
        return sources

    def result(self, files, version):
        """Run the analysis in this process, and return its answer's fields, or else what its last cell shows."""
        cells = self.cells(files, version)
        variables = loading.with_helpers("\n".join(cells))
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            if self.answer:
                variables |= {"pd": pd} | {name: loading.load(Path(file).resolve()).df for name, file in files.items()}
            shown = [_shown_by(cell, variables) for cell in cells]
        fields = re.findall(r"\{\{ (.*?) \}\}", self.answer)
        return "\n".join(eval(f"f'''{{{each}}}'''", variables) for each in fields) if fields else shown[-1]

    def write_notebook(self, files, version):
        if not self.answer:
            cells = [nbformat.v4.new_code_cell(source) for source in self.cells(files, version)]
            kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
            nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), NOTEBOOK)
            return
        steps = [f"I'll compute it.\n\n{action.as_markdown}" for action in self.actions(version)]
        # The answer is the same however often it is sent back.
        with ScriptedModel([*steps, *[f"```answer\n{self.answer}\n```"] * 5]) as model:
            asked = modelnb.ask(
                "What do the data show?",
                data=list(files.values()),
                output=NOTEBOOK,
                model="scripted",
                base_url=model.url,
                proof="never",
                fresh=True,
            )
        if asked.status != "answered":
            raise modelnb.Error("cell-failed", f"`ask` ended as {asked.status}: {asked.reason}")


def _shown_by(source, variables):
    body = ast.parse(source).body
    last = body.pop().value if isinstance(body[-1], ast.Expr) else ast.Constant(None, lineno=1, col_offset=0)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(ast.Module(body, []), "cell", "exec"), variables)
        value = eval(compile(ast.Expression(last), "cell", "eval"), variables)
    return printed.getvalue() + ("" if value is None else repr(value))


def read(half):
    cases = tomllib.loads((FOLDER / f"{half}.toml").read_text(encoding="utf-8"))
    return [Case(name, **fields) for name, fields in cases.items()]
