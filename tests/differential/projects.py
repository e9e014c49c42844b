"""A small project, notebooks that use it in random ways, and random changes to it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import nbformat

from support import write_notebook

IMPORTS = "import datetime, glob, json, os, pathlib, random, shutil, sqlite3, uuid, time as t"
# Each gives a value that a cell prints. `n` is the parameter.
READS = {
    "read": "open('data/a.txt').read()",
    "read by parameter": "open(f'data/{n}.txt').read()",
    "read by absolute path": "open(json.load(open('cfg.json'))['path']).read()",
    "read through a link": "open('latest').read()",
    "read if there": "pathlib.Path('data/b.txt').read_text() if os.path.exists('data/b.txt') else 'none'",
    "read natively": "sqlite3.connect('file:db/s.db?mode=ro', uri=True).execute('select sum(a) from t').fetchone()",
    "read by a program": "os.popen('cat data/a.txt 2>&1').read()",
    "list": "sorted(os.listdir('data'))",
    "list by pattern": "[open(name).read() for name in sorted(glob.glob('data/*.txt'))]",
    "list all below": "sorted(name for _, _, names in os.walk('data') for name in names)",
    "sizes": "sum(each.stat().st_size for each in os.scandir('data') if each.is_file())",
    "newest": "max(sorted(glob.glob('data/*.txt')), key=os.path.getmtime)",
    "last changed": "max(sorted(glob.glob('data/*.txt')), key=os.path.getctime)",
    "module": "__import__('helper').VALUE",
    "seeded": "random.random() * n",
    "text about time": "'Total time(s)'",
}
CHANCE = {
    "clock": "t.time_ns() % 10**9 // 1000 + 7 * t.time_ns() // 10**9 % 10**6",
    "now": "datetime.datetime.now().microsecond",
    "entropy": "int.from_bytes(os.urandom(6), 'big')",
    "uuid": "uuid.uuid4().int % 10**12",
}
CELLS = {
    "print": "print({})",
    "write": "os.makedirs('outputs', exist_ok=True)\n_ = open('outputs/result.txt', 'w').write(str({}))",
    "write beside": "_ = open('note.txt', 'w').write(str({}))\nprint(open('note.txt').read())",
    "write and delete": "pathlib.Path('draft').write_text(str({}))\nprint(open('draft').read())\nos.remove('draft')",
    "delete an input": "pathlib.Path('data/old.txt').unlink(missing_ok=True)\nprint({})",
    "catch": "try:\n    print({})\nexcept OSError:\n    print('missing')",
    "run a script": "%run helper.py\nprint(VALUE, {})",
}
WRITTEN = ("result.txt", "note.txt")


class Project:
    """The files in the current folder."""

    def __init__(self, chance):
        self._chance = chance
        for folder in ("data/sub", "db"):
            Path(folder).mkdir(parents=True)
        for name in ("a", "1", "2", "old", "sub/c"):
            self._write(f"data/{name}.txt")
        self.repoint_config()
        self.repoint_link()
        self.edit_module()
        self.commit_row()

    def write_notebook(self):
        """Write a.ipynb, and return the names of what it does."""
        chance = self._chance
        reads = chance.sample(sorted(READS), chance.randint(1, 3))
        if chance.random() < 0.15:
            reads.append(chance.choice(sorted(CHANCE)))
        kinds = chance.choices(list(CELLS), [6, 2, 1, 1, 1, 2, 1], k=len(reads))
        code = [CELLS[kind].format((READS | CHANCE)[read]) for kind, read in zip(kinds, reads, strict=True)]
        write_notebook("a.ipynb", nbformat.v4.new_code_cell("n = 1", metadata={"tags": ["parameters"]}), IMPORTS, *code)
        return reads + kinds

    def change(self):
        """Make one change, and return its name."""
        changes = [self.nothing, self.edit, self.edit_keeping_size_and_time, self.add, self.remove, self.touch]
        changes += [self.rename, self.repoint_config, self.repoint_link, self.edit_module, self.commit_row]
        change = self._chance.choice([*changes, self.add_elsewhere])
        change()
        # File times are coarse, and a run that starts in the tick of a change is rightly not cached.
        time.sleep(0.03)
        return change.__name__

    def nothing(self):
        pass

    def edit(self):
        self._write(self._some_file())

    def edit_keeping_size_and_time(self):
        path = self._some_file()
        status = path.stat()
        path.write_text("".join(self._chance.choices("abcdefgh", k=status.st_size)))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    def add(self):
        self._write(f"data/{self._chance.choice(['a', 'b', '1', '2', 'new', 'sub/d'])}.txt")

    def add_elsewhere(self):
        self._write(f"unrelated-{self._chance.randrange(100)}")

    def remove(self):
        self._some_file().unlink()

    def touch(self):
        self._some_file().touch()

    def rename(self):
        self._some_file().rename(f"data/{self._chance.choice(['b', 'renamed'])}.txt")

    def repoint_config(self):
        Path("cfg.json").write_text(json.dumps({"path": str(self._some_file().absolute())}))

    def repoint_link(self):
        Path("latest").unlink(missing_ok=True)
        Path("latest").symlink_to(self._some_file())

    def edit_module(self):
        Path("helper.py").write_text(f"VALUE = {self._chance.randrange(1000, 10_000)}\n")

    def commit_row(self):
        """The writer ends without closing, so the row stays in the write-ahead log."""
        script = "pragma journal_mode = wal; create table if not exists t (a); insert into t values (1)"
        code = f"import os, sqlite3; db = sqlite3.connect('db/s.db'); db.executescript('{script}'); os._exit(0)"
        subprocess.run([sys.executable, "-S", "-c", code], check=True)

    def _some_file(self):
        files = sorted(Path("data").rglob("*.txt"))
        return self._chance.choice(files) if files else self._write("data/a.txt")

    def _write(self, name):
        Path(name).write_text("".join(self._chance.choices("abcdefgh", k=self._chance.randint(3, 9))))
        time.sleep(0.005)
        return Path(name)
