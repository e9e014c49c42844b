"""The answers of the measurement of claims, their statements, and whether each is true of given tables."""

import contextlib
import io
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

FOLDER = Path(__file__).with_name("claims")
STATEMENT = re.compile(r"«(.*?) ¦ (.*?)»")


def plain(text):
    """Keep only the words, between single spaces, so that markup and punctuation don't hinder a search."""
    return f" {' '.join(re.findall(r'[A-Za-z0-9]+', text))} "


@dataclass(frozen=True)
class Statement:
    words: str
    condition: str
    in_branch: bool

    @property
    def typed(self):
        """The longest run of typed words, by which the statement is found in a filled-in answer."""
        return max(map(plain, re.split(r"\{\{.*?\}\}", self.words)), key=len)

    def is_in(self, *texts):
        return self.typed in plain(" ".join(texts))

    def holds(self, variables):
        try:
            return bool(eval(self.condition, variables))
        except KeyError:
            # It speaks of a category that is gone.
            return False


@dataclass
class Answer:
    id: str
    topic: str
    question: str
    step: str
    text: str
    parameters: dict = field(default_factory=dict)
    other_parameters: dict = field(default_factory=dict)

    @property
    def template(self):
        return STATEMENT.sub(r"\1", self.text)

    @property
    def statements(self):
        statements = []
        for found in STATEMENT.finditer(self.text):
            before = self.text[: found.start()]
            statements.append(Statement(*found.groups(), before.count("{% if") > before.count("{% endif")))
        return statements

    def replies(self):
        """The step, and then the same answer however often it is sent back."""
        values = "".join(f"{name} = {value!r}\n" for name, value in self.parameters.items())
        parameters = f"```parameters\n{values}```\n\n" if values else ""
        return [f"I'll compute it.\n\n{parameters}```python\n{self.step}```", *[f"```answer\n{self.template}```"] * 5]

    def truths(self, tables, parameters):
        """Run the step here, without the product, and return whether each statement holds."""
        variables = {f"df_{name}" if place else "df": tables[name].copy() for place, name in enumerate(tables)}
        variables |= self.parameters | parameters
        with contextlib.redirect_stdout(io.StringIO()):
            exec(self.step, variables)
        if "fig" in variables:
            variables["plt"].close(variables["fig"])
        return {statement: statement.holds(variables) for statement in self.statements}


def read(half):
    answers = tomllib.loads((FOLDER / f"{half}.toml").read_text(encoding="utf-8"))
    return [Answer(name, **fields) for name, fields in answers.items()]
