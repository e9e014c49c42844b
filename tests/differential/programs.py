"""Random steps that share state in every way that can mislead a graph of cells."""

import string
from dataclasses import dataclass

from support import fence

# After this step every other is valid, whatever else has run. No parameter reaches it.
START = """\
import itertools, os, random
a, b, xs, ys, table = 1, 2, [1, 2], [3], {'list': [4]}
class Box:
    total = 0
    def add(self, value):
        self.items.append(value)
box = Box()
box.items = []
def read(): return a
def change(): xs.append(0)
def later(): return 0
def make_counter(count):
    def counter():
        nonlocal count
        count += 1
        return count
    return counter
counter, numbers, own_random = make_counter(0), itertools.count(), random.Random(0)
for name in ('note', 'log'):
    with open(f'outputs/{name}.txt', 'w') as file:
        file.write('start')"""
START_WITH_TABLES = """\
import numpy as np, pandas as pd
array, frame = np.arange(4), pd.DataFrame({'x': [1, 2]})
view, other_frame = array.copy(), frame.copy()"""

# Each gives an integer and changes nothing.
VALUES = ["a", "b", "sum(xs)", "len(ys)", "ys[-1]", "sum(table['list'])", "sum(box.items)", "Box.total", "read()"]
VALUES += ["later()", "globals()['b']", "len(open('outputs/note.txt').read())", "os.path.getsize('outputs/log.txt')"]
VALUES += ["int(open('input.txt').read())", "int(os.path.exists('outputs/flag.txt'))"]
TABLE_VALUES = ["int(array.sum())", "int(view[0])", "int(frame['x'].sum())", "int(other_frame['x'].sum())"]
# Each gives an integer, and another one the next time.
DRAWS = ["next(numbers)", "counter()", "random.randrange(100)", "own_random.randrange(100)"]
TABLE_DRAWS = ["int(np.random.randint(100))", "int(frame['x'].sample(1).sum())"]
# `{0}` is an integer.
STATEMENTS = {
    "assign": ["a = {0}", "b = {0}", "a += {0}", "a, b = b, {0}", "if {0} % 2:\n    b = 7", "xs = [{0}]"],
    "alias": ["ys = xs", "table['list'] = ys", "box.items = xs", "xs = table['list']", "ys = list(xs)"],
    "mutate": [
        "xs.append({0})",
        "ys[0] = {0}",
        "ys += [{0}]",
        "table['list'].append({0})",
        "box.add({0})",
        "Box.total = {0}",
        "ys.sort()",
        "for each in (xs, ys):\n    each.append({0})",
    ],
    "function": [
        "def read(): return b + len(ys)",
        "def change():\n    global a\n    a += len(xs)",
        "def change(target=ys): target.append(5)",
        "change()",
        "def apply(function): function({0})\napply(ys.append)",
    ],
    "closure": ["counter = make_counter({0})", "later = (lambda kept: lambda: sum(kept))(xs)", "later = ys.__len__"],
    "generator": [
        "numbers = (each + b for each in itertools.count({0}))",
        "def growing():\n    while True:\n        ys.append(1)\n        yield len(xs)\nnumbers = growing()",
    ],
    "random": ["random.seed({0})", "random.shuffle(xs)", "own_random = random.Random({0})", "_ = random.random()"],
    "file": [
        "with open('outputs/note.txt', 'w') as file:\n    file.write('x' * ({0} % 20))",
        "with open('outputs/log.txt', 'a') as file:\n    file.write(str({0}))",
        "open('outputs/flag.txt', 'w').close()",
    ],
}
TABLE_STATEMENTS = {
    "array": ["view = array[1:]", "view[0] = {0}", "array += {0}", "_ = np.add(array, {0}, out=array)"],
    "frame": ["other_frame = frame", "frame.loc[0, 'x'] = {0}", "other_frame['x'] += {0}"],
}
BASH = ["echo {0} > outputs/note.txt", "echo {0} >> outputs/log.txt", "cat outputs/log.txt input.txt; echo {0}"]
SQL = ["select sum(x) + {0} as total from frame", "select max(x) * $n + {0} as top from other_frame"]


@dataclass(frozen=True)
class Step:
    """A step or an answer. Its `mark` stands in its text, and so finds its cell."""

    kind: str
    mark: str
    text: str
    # A variable that no other step sets, and those of other steps that it reads.
    defines: str | None = None
    needs: frozenset[str] = frozenset()

    def reply(self, replaces=None):
        return fence(f"{self.kind} replace={replaces}" if replaces else self.kind, self.text)


class Writer:
    """Writes one notebook's steps. Few notebooks use pandas, which is slow, or bash, after which no kernel is kept."""

    def __init__(self, chance):
        self._chance = chance
        (flavour,) = chance.choices(["python", "bash", "sql"], [3, 1, 1])
        self._has_tables = flavour == "sql"
        self._kinds = {"python": 8, "bash": int(flavour == "bash"), "sql": 4 if self._has_tables else 0}
        self._values = VALUES + TABLE_VALUES if self._has_tables else VALUES
        self._draws = DRAWS + TABLE_DRAWS if self._has_tables else DRAWS
        self._statements = STATEMENTS | TABLE_STATEMENTS if self._has_tables else STATEMENTS

    def start(self):
        mark = self._mark()
        return Step("python", mark, f"# {mark}\n{START}" + (f"\n{START_WITH_TABLES}" if self._has_tables else ""))

    def step(self, above, *, defines=None, parameter=None):
        """Return a step that is valid below the steps `above`. If it is to define or read a name, it is Python."""
        chance, mark = self._chance, self._mark()
        kind = "python" if defines or parameter else chance.choices(list(self._kinds), list(self._kinds.values()))[0]
        if kind != "python":
            comment, texts = ("#", BASH) if kind == "bash" else ("--", SQL)
            return Step(kind, mark, f"{comment} {mark}\n{chance.choice(texts).format(chance.randrange(100))}")
        lines = [self._statement(self._integer()) for _ in range(chance.randint(0, 2))]
        if parameter:
            lines.append(
                chance.choice(["a = {0}", "xs.append({0})", "random.seed({0})", "box.add({0})"]).format(parameter)
            )
        earlier = [each.defines for each in above if each.defines]
        needs = [chance.choice(earlier)] if earlier and chance.random() < 0.3 else []
        defines = defines or (f"value_{mark}" if chance.random() < 0.5 else None)
        if defines:
            lines.append(f"{defines} = {self._integer()}")
        shown = [self._integer() for _ in range(chance.randint(1, 2))]
        text = "\n".join([f"# {mark}", *lines, f"print('shown', {', '.join(shown + needs)})"])
        return Step(kind, mark, text, defines, frozenset(needs))

    def answer(self):
        mark = self._mark()
        values = self._chance.sample([*self._values, "a + n"], 2)
        # A field that only passes on a typed number, as `b` may, would be sent back as unsupported.
        fields = ", ".join(f"{{{{ sum([{value}]) }}}}" for value in values)
        return Step("answer", mark, f"Reply {mark}: {fields}.")

    def _statement(self, integer):
        return self._chance.choice(self._chance.choice(list(self._statements.values()))).format(integer)

    def _integer(self):
        constants = [str(self._chance.randrange(100))]
        (kind,) = self._chance.choices([self._values, self._draws, ["n", "m"], constants], [10, 4, 1, 3])
        return self._chance.choice(kind)

    def _mark(self):
        return "".join(self._chance.choices(string.ascii_lowercase, k=10))
