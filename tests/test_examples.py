"""The notebooks in notebooks/, by the commands of their README, in a copy that no cache has seen."""

import contextlib
import csv
import re
import runpy
import shutil
import sqlite3
from collections import Counter
from pathlib import Path

import pytest

import modelnb
from manual import ROOT, block, blocks, shell
from modelnb.notebook import findings, header
from modelnb.notebook.record import hashes
from support import read

# One worker, so that a pinned environment is built at most once.
pytestmark = [pytest.mark.xdist_group("examples"), pytest.mark.timeout(900)]

EXAMPLES = ROOT / "notebooks"
NAMES = sorted(path.stem for path in EXAMPLES.glob("scripts/*.md"))
DATA = ["sales.csv", "service/access.log", "service/profile.folded"]
DATA += ["data/deliveries.csv", "data/shop.sqlite", "data/expenses.csv", "data/orders.csv", "data/customers.csv"]
DATA += ["data/expenses_later.csv", "data/expenses_one_week.csv", "data/expenses_broken.csv"]
COMMANDS = {
    "replay": "modelnb replay .",
    "sweep": "modelnb batch forecast",
    "later": "modelnb batch expenses.ipynb -p data_path data/expenses_later",
    "one week": "modelnb batch expenses.ipynb -p data_path data/expenses_one_week",
    "broken": "modelnb batch expenses.ipynb -p data_path data/expenses_broken",
    "changed": "cp data/deliveries.csv",
    "anew": "python make_data.py",
}


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """Where the installed packages are not the pinned ones, the pins come from the index, as they would for a user."""
    monkeypatch.delenv("UV_OFFLINE")
    # Not the whole folder: a reader of the manual leaves notebooks of their own in it.
    scripts = [path.relative_to(EXAMPLES) for path in (*EXAMPLES.glob("*.py"), *EXAMPLES.glob("scripts/*.md"))]
    for path in (*DATA, *scripts, "service/orders.py", *(f"{name}.ipynb" for name in NAMES)):
        (tmp_path / "notebooks" / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(EXAMPLES / path, tmp_path / "notebooks" / path)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    monkeypatch.chdir(tmp_path / "notebooks")
    return tmp_path


def follow(name):
    return shell(block("notebooks/README.md", COMMANDS[name]))


def answers(path):
    return [turn.answer for turn in read(path).metadata.modelnb.turns]


def summary(folder):
    return list(csv.DictReader(Path(folder, "summary.csv").read_text().splitlines(keepends=True)))


def test_each_block_of_the_readme_has_a_test():
    assert blocks("notebooks/README.md") == [block("notebooks/README.md", each) for each in COMMANDS.values()]


def test_all_replay(clone):
    [printed] = follow("replay")
    assert sorted(re.findall(r"(?m)^(\w+)\.ipynb: reproduced", printed)) == NAMES, printed


@pytest.mark.parametrize("name", NAMES)
def test_each_says_who_wrote_it_and_names_no_machine(name):
    path = EXAMPLES / f"{name}.ipynb"
    notebook = read(path)
    opening = next(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    models = {turn.model for turn in notebook.metadata.modelnb.get("turns", [])}
    assert models <= {"scripted"}
    assert ("replies were scripted" if models else "no model was asked") in " ".join(opening.split())
    assert (EXAMPLES / f"scripts/{name}.md").read_text().startswith(opening)
    assert f"({name}.ipynb)" in (EXAMPLES / "README.md").read_text()

    without_images = re.sub(r'"image/png": ".*"', "", path.read_text())
    assert not re.findall(r"\w+://\S+|(?<![\w.])/(?:home|root|tmp|usr|var|work|Users)/\S*", without_images)
    assert set(hashes(notebook)) == set(map(str, header.find(notebook).pins))


def test_binder_installs_the_pins_of_all():
    [exported] = re.findall(r"modelnb export (\S+)", (ROOT / "binder/postBuild").read_text())
    installed = set(header.find(read(ROOT / exported)).pins)
    assert all(set(header.find(read(EXAMPLES / f"{name}.ipynb")).pins) <= installed for name in NAMES)


def net_revenue(region, first, last):
    query = """
        select category, sum(gross - refunds) from sales
        join products on id = product_id join countries on countries.name = country
        where region = ? and substr(month, 1, 7) between ? and ? group by category"""
    with contextlib.closing(sqlite3.connect("data/shop.sqlite")) as database:
        return Counter(dict(database.execute(query, (region, first, last))))


def test_the_sweep_gives_each_region_its_own_forecast(clone):
    follow("sweep")
    rows = summary("outputs/regions")
    assert [(row["region"], row["best"]) for row in rows] == [
        ("AMER", "Electronics"),
        ("APAC", "Toys"),
        ("EMEA", "Garden"),
    ]
    for row in rows:
        region = row["region"]
        [(best, revenue)] = net_revenue(region, "2025-07", "2025-09").most_common(1)
        growth = net_revenue(region, "2024-10", "2025-09")[best] / net_revenue(region, "2023-10", "2024-09")[best]
        forecast = net_revenue(region, "2024-10", "2024-12")[best] * growth
        assert float(row["revenue"]) == pytest.approx(revenue)
        assert float(row["forecast"]) == round(forecast, -3) and f"{best} in {region}" in row["answer"]


def spending(monkeypatch, *, later):
    """What the answer must say, from the claims before they were messed up."""
    monkeypatch.syspath_prepend(EXAMPLES)
    spent = Counter()
    for _, _, department, _, cents, _, status in runpy.run_path(EXAMPLES / "make_data.py")["claims"](later=later):
        spent[department] += cents * (status == "approved")
    return "; ".join(f"{name} €{cents / 100:,.2f}" for name, cents in spent.most_common())


def test_the_expenses_are_those_of_the_claims_before_they_were_messed_up(monkeypatch):
    [answer] = answers(EXAMPLES / "expenses.ipynb")
    assert spending(monkeypatch, later=False) in answer


def test_the_next_export_passes_without_a_word(clone, monkeypatch):
    follow("later")
    [row] = summary("outputs/later")
    assert (row["status"], row["input_changes"], row["doubts"]) == ("ok", "", "")
    assert spending(monkeypatch, later=True) in row["answer"]


def test_the_expectations_stop_an_export_of_one_week(clone):
    [printed] = follow("one week")
    [row] = summary("outputs/week")
    assert (row["status"], row["answer"]) == ("failed", "")
    assert all(part in printed for part in ("data/expenses_one_week.csv", "12 rows", "248"))
    cells = read(Path("outputs/week", row["notebook"])).cells
    [stopped] = [cell for cell in cells if any(each.output_type == "error" for each in cell.get("outputs", []))]
    assert stopped.metadata.modelnb.role == "expectations"


def test_broken_data_stops_a_rerun(clone):
    [printed] = follow("broken")
    assert "amounts in ['EUR', 'GBP'] can't be added up" in printed

    lines = Path("data/expenses.csv").read_bytes().splitlines(keepends=True)
    breakages = {
        "it may be cut short": b"".join(lines[:200]),
        "don't add up to the export's total": b"".join(lines[:50] + lines[51:]),
        "listed twice, with different details": b"".join(lines).replace(b"C-1002", b"C-1001"),
        "unknown departments: ['Legal']": b"".join(lines).replace(b"Mktg", b"Legal"),
    }
    grid = [{"data_path": f"data/{number}.csv"} for number in range(len(breakages))]
    for row, content in zip(grid, breakages.values(), strict=True):
        Path(row["data_path"]).write_bytes(content)
    runs = modelnb.batch("expenses.ipynb", grid, output="outputs/more", jobs=1).runs
    for run, message in zip(runs, breakages, strict=True):
        assert (run.status, run.answer) == ("failed", None) and message in run.error


def test_the_audit_has_had_the_join_repaired(clone):
    amounts = csv.DictReader(Path("data/orders.csv").read_text().splitlines())
    total = sum(float(row["amount"]) for row in amounts if row["customer"] != "guest")
    [answer] = answers("customers.ipynb")
    assert f"{total:,.2f}" in answer
    assert any("Sent back by the audit" in cell.source for cell in read("customers.ipynb").cells)
    assert "into doubt: A join loses rows" in " ".join(modelnb.replay("customers.ipynb").notes)
    assert [each.kind for each in modelnb.audit("customers.ipynb").findings if each.moves] == ["join-loses"]


def test_changed_data_is_caught(clone):
    _, _, printed, _ = follow("changed")
    assert "couriers.ipynb: differs (data)" in printed and "data/deliveries.csv has changed" in printed


def test_the_scripts_make_the_same_data_and_answer_again(clone, monkeypatch):
    def content(path):
        if path.suffix != ".sqlite":
            return path.read_bytes()
        # The file itself holds SQLite's version.
        with contextlib.closing(sqlite3.connect(path)) as database:
            return list(database.iterdump())

    monkeypatch.setenv("UV_OFFLINE", "1")
    (clone / "tests").symlink_to(ROOT / "tests")
    for name in (*DATA, "expenses.ipynb"):
        Path(name).unlink()
    follow("anew")
    assert [name for name in DATA if content(Path(name)) != content(EXAMPLES / name)] == []
    assert answers("expenses.ipynb") == answers(EXAMPLES / "expenses.ipynb")
    # It reports the repeated rows that it drops, which is no finding.
    assert not findings.cells_of(read("expenses.ipynb"))
