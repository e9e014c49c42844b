"""The skill follows the Agent Skills specification, and its examples work."""

import os
import re
import subprocess
from pathlib import Path

import yaml

import modelnb
from manual import blocks
from support import BIN, cells, command, read, roles, shown

SKILL = "kernel/modelnb/skill/SKILL.md"


def test_it_is_installed_as_the_specification_wants_and_keeps_an_edited_copy(project):
    assert command("skill", "--install", "skills").returncode == 0
    path = Path("skills/modelnb/SKILL.md")
    assert path.read_text() == command("skill").stdout
    _, front, body = path.read_text().split("---\n", 2)
    fields = yaml.safe_load(front)
    assert fields.keys() <= {"name", "description", "license", "compatibility", "metadata", "allowed-tools"}
    assert fields["name"] == path.parent.name and re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", fields["name"])
    assert 0 < len(fields["description"]) <= 1024 and len(fields["compatibility"]) <= 500
    assert len(body.split()) < 1000

    assert modelnb.skill("skills").notes == []
    path.write_text("Mine.")
    (note,) = modelnb.skill("skills/modelnb").notes
    assert Path(note.partition("kept as ")[2]).read_text() == "Mine."


def run(examples):
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-e", "-c", "".join(examples)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_its_examples_write_a_notebook_that_replays(sales):
    *first_turn, revision, closing = blocks(SKILL)
    try:
        printed = run(first_turn)
        assert "Books sold best in EMEA, with 30.00." in printed
        assert Path(re.search(r"(?m)^Figure: (.*)", printed)[1]).read_bytes().startswith(b"\x89PNG")
        run([revision])
    finally:
        run([closing])
    notebook = read("report.ipynb")
    assert "attempt" not in roles(notebook) and len(cells(notebook, "step")) == 1
    assert shown(cells(notebook, "answer")[0].outputs).startswith("Toys sold best in APAC, with 99.00.")
    assert modelnb.replay("report.ipynb").verdict == "reproduced"
