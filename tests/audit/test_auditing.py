"""`modelnb audit` on notebooks of ours and of others."""

import csv
import json
from pathlib import Path

import pytest

import modelnb
from modelnb.audit import findings
from support import answer, ask, cells, command, fence, python, write_notebook
from sweeps import parameterised

ORDERS = "id,shop,amount,weight\n" + "".join(f"{n},{n % 4},{10 * n},{n}\n" for n in range(1, 12)) + "12,0,120,-9999\n"
SHOPS = "shop,city\n0,Oslo\n1,Rome\n2,Lima\n3,Pune\n3,Agra\n"


@pytest.fixture
def tables(project):
    Path("orders.csv").write_text(ORDERS)
    Path("shops.csv").write_text(SHOPS)


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_a_finding_gives_each_fields_other_value_and_changes_nothing(tables):
    step = "joined = df.merge(df_shops, on='shop')\njoined.to_csv('outputs/joined.csv')"
    query = "SELECT count(*) AS n FROM df JOIN df_shops USING (shop)"
    words = (
        "{{ joined.amount.sum():,}} in {{ len(df) }} orders. {% if result.n[0] > 12 %}Many.{% else %}Few.{% endif %}"
    )
    _, notebook, _ = ask([python(step), fence("sql", query), answer(words)], data=["orders.csv", "shops.csv"])
    before, done = files(), command("audit", "report.ipynb", "--json")
    assert (done.returncode, files()) == (1, before)
    in_python, in_sql, quiet = json.loads(done.stdout)["findings"]
    steps, last = cells(notebook, "step"), cells(notebook, "answer")[0].id
    assert (in_python["kind"], in_python["cell"], in_python["example"]) == ("join-repeats", steps[0].id, "3")
    assert in_python["counts"] == {"rows": 12, "repeated": 3}
    assert in_python["moves"] == [{"expression": "joined.amount.sum()", "old": 990, "new": 780, "cell": last}]
    (wording,) = in_sql["moves"]
    assert (in_sql["cell"], wording["old"][-5:], wording["new"][-4:]) == (steps[1].id, "Many.", "Few.")
    assert (quiet["kind"], quiet["moves"], quiet["checked"]) == ("placeholder", [], True)


def test_in_another_notebook_the_outputs_stand_for_the_answers(tables):
    load = "import time, pandas as pd\ndf = pd.read_csv('orders.csv')"
    write_notebook("theirs.ipynb", load, "time.time_ns()", "df.amount.sum()", "print(df.weight.min())")
    done = command("audit", "theirs.ipynb")
    assert done.returncode == 1 and "Cell 1 " in done.stdout and "`weight` is -9999 in 1 of 12 rows" in done.stdout
    assert "With those as gaps:\n    `print(df.weight.min())` is 1.0, not -9999\n\nFindings: 1 that move" in done.stdout


def test_a_finding_that_was_mended_moves_nothing_and_stays_out_of_the_way(tables):
    load = "import pandas as pd\ndf = pd.read_csv('orders.csv')"
    write_notebook("theirs.ipynb", load, "float(df.weight[df.weight > 0].mean())")
    done = command("audit", "theirs.ipynb")
    assert (done.returncode, done.stdout) == (0, "Findings: 1 that moves nothing. `--all` shows them all.\n")


def test_a_reading_that_breaks_a_cell_is_not_called_harmless(tables):
    load = "import pandas as pd\ndf = pd.read_csv('orders.csv')"
    result = modelnb.audit(write_notebook("theirs.ipynb", load, "df.weight.astype(int).min()"))
    assert [(each.moves, each.checked) for each in result.findings] == [([], False)]
    assert "then fails with" in result.notes[-1]


def test_a_sweep_audits_each_run(tables):
    parameterised(
        "shop = 1", "import pandas as pd\ndf = pd.read_csv('orders.csv')", "float(df.weight[df.shop == shop].min())"
    )
    done = command("batch", "report.ipynb", "-p", "shop", "0", "1", "-o", "out", "--audit", "--json")
    assert done.returncode == 1 and "far from its other values. (with shop = 0)" in done.stderr
    moves = [
        [(each["old"], each["new"]) for each in run["findings"][0]["moves"]] for run in json.loads(done.stdout)["runs"]
    ]
    assert moves == [[("-9999.0", "4.0")], []]
    rows = csv.DictReader(Path("out/summary.csv").read_text().splitlines(keepends=True))
    assert ["-9999" in row["findings"] for row in rows] == [True, False]


def test_a_notebook_that_fails_is_not_audited(project):
    with pytest.raises(modelnb.Error, match="can't be audited, since cell 1 ") as raised:
        modelnb.audit(write_notebook("theirs.ipynb", "1 / 0"))
    assert raised.value.code == "cell-failed"


@pytest.mark.parametrize("report", [None, {"findings": 1}, {"findings": [1, {"kind": "a"}]}])
def test_a_malformed_report_gives_no_finding(report):
    assert findings.read(report, {"a"}) == []


def test_what_the_sandbox_reports_is_bounded():
    forged = {"kind": "k", "cell": "a", "key": "", "counts": {"n": "x"}, "message": "\x1b[2J" + "a\n" * 9999}
    found = findings.read({"findings": [forged] * 999 + [forged | {"cell": "b"}]}, {"a"})
    assert len(found) == findings.MAX_FINDINGS and found[0].counts == {}
    assert len(found[0].message) <= 500 and found[0].message.isprintable()
