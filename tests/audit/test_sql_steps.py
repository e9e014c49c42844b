"""The audit of `sql` steps: on files and on the tables of earlier steps, and the note where it can't look."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import modelnb
from modelnb.loaders import delimited
from support import answer, ask, cells, command, fence, python, write_notebook

ORDERS = "id,shop,amount,weight\n" + "".join(f"{n},{n % 4},{10 * n},{n}\n" for n in range(1, 12)) + "12,0,120,-9999\n"
SHOPS = "shop,city\n0,Oslo\n1,Rome\n2,Lima\n3,Pune\n3,Agra\n"


@pytest.fixture(autouse=True)
def tables(project):
    Path("orders.csv").write_text(ORDERS)
    Path("shops.csv").write_text(SHOPS)


def sql(query):
    return fence("sql", query)


def moved(findings):
    return [(each.kind, each.cell, [(move.old, move.new) for move in each.moves]) for each in findings]


def test_a_join_of_files_in_a_table_goes_to_the_author():
    table = "CREATE TABLE joined AS SELECT amount FROM 'orders.csv' JOIN 'shops.csv' USING (shop) WHERE id > 3"
    replies = [sql(table), sql("SELECT sum(amount) AS n FROM joined"), answer("{{ result_2.n[0] }}")]
    result, notebook, messages = ask([*replies, fence("intended", "A shop has two cities.")])
    assert moved(result.findings) == [("join-repeats", cells(notebook, "step")[0].id, [(900, 720)])]
    assert "repeats 2 rows" in messages[-1] and not any("could not" in note for note in result.notes)


def test_a_files_finding_stands_once_for_all_the_cells_that_query_it():
    look, low, high = (
        f"print(duckdb.sql(\"SELECT {each} FROM 'orders.csv'\").df().iloc[0, 0])"
        for each in ("max(id)", "min(weight)", "count(weight)")
    )
    path = write_notebook("theirs.ipynb", f"import duckdb\n{look}", low, high)
    (finding,) = modelnb.audit(path).findings
    assert (finding.kind, [(move.old, move.new) for move in finding.moves]) == (
        "placeholder",
        [("-9999", "1"), ("12", "11")],
    )


def test_a_large_tables_view_gets_a_note_and_what_its_sample_shows_is_not_called_harmless(monkeypatch):
    monkeypatch.setattr(delimited, "GROWTH", 10**12)
    # The answer doesn't need the second step.
    replies = [sql("SELECT min(weight) AS n FROM df_all"), sql("FROM df_all LIMIT 1"), answer("{{ result.n[0] }}")]
    result, notebook, _ = ask(replies, data="orders.csv")
    number = notebook.cells.index(cells(notebook, "step")[0]) + 1
    note = f"The audit could not look into cell {number} (a view such as a large table's)."
    assert note in result.notes
    assert [(each.kind, each.checked) for each in result.findings] == [("placeholder", False)]
    done = command("audit", "report.ipynb")
    assert done.returncode == 0 and note in done.stderr and "1 that could not be checked" in done.stdout


def test_a_databases_own_sql_gets_a_note(isolated_user):
    with closing(sqlite3.connect("shop.sqlite")) as database:
        database.executescript("CREATE TABLE sales AS SELECT 5 AS amount")
    config = Path(os.environ["XDG_CONFIG_HOME"], "modelnb", "config.toml")
    config.parent.mkdir(exist_ok=True)
    config.write_text(f'[databases.shop]\nurl = "sqlite:///{Path("shop.sqlite").absolute()}"\n')
    replies = [
        fence("sql shop", "SELECT sum(amount) AS n FROM sales"),
        python("own = read_sqlite('shop.sqlite', 'SELECT max(amount) AS n FROM sales')"),
        answer("{{ result.n[0] + own.n[0] }}"),
    ]
    result, notebook, _ = ask(replies, data="shop.sqlite")
    first, second = (notebook.cells.index(each) + 1 for each in cells(notebook, "step"))
    notes = [each for each in result.notes if "audit" in each]
    assert notes == [f"The audit could not look into cells {first}, {second} (a database's own SQL)."]
