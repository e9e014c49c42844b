"""What a finding's other reading moves: none passes as harmless that is not, and only the needed cells run."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import nbformat
import pytest

import modelnb
from modelnb.audit import auditing, reruns
from modelnb.sandbox.tiers import landlock
from started_cells import started_cells
from subkernel.test_repeats import log, server  # noqa: F401
from support import BIN, all_ended, answer, ask, command, descendants, python, wait_until, write_notebook
from sweeps import parameterised

# `a`, `b` and `c` each have a placeholder.
TABLE = "id,a,b,c\n" + "".join(f"{n},{n},{n + 1},{n + 2}\n" for n in range(1, 13)) + "13,-9999,-9999,-9999\n"
LOAD = "import pandas as pd\ndf = pd.read_csv('t.csv')"
LOAD_A = "import pandas as pd\ndf = pd.read_csv('t.csv', usecols=['id', 'a'])"
needs_forks = pytest.mark.skipif(landlock.fork_layer() is None, reason="forks need Landlock of Linux 5.19")


@pytest.fixture(autouse=True)
def table(project):
    Path("t.csv").write_text(TABLE)


@pytest.fixture
def started(monkeypatch):
    return started_cells(monkeypatch)


def audit(*cells, **options):
    return modelnb.audit(write_notebook("theirs.ipynb", *cells), **options)


def moved(finding):
    return [(each.expression, each.old, each.new) for each in finding.moves]


def by_column(findings):
    return {each.columns[0]: each for each in findings}


def test_readings_that_cancel_each_move_and_those_that_hide_each_other_move_together():
    found = by_column(audit(LOAD, "print(int(df.a.sum() - df.b.sum()))").findings)
    assert [len(found[name].moves) for name in "abc"] == [1, 1, 0] and found["c"].checked
    found = by_column(audit(LOAD, "print(int(min(df.a.min(), df.b.min())))").findings)
    assert [[each.new for each in found[name].moves] for name in "abc"] == [["1"], ["1"], []]
    assert found["a"].reading.endswith("and the other reading of another finding")


def test_in_another_notebook_files_logs_and_figures_are_results_and_looks_come_last():
    raising = nbformat.v4.new_code_cell("print(df.id.max())\n1 / 0", metadata={"tags": ["raises-exception"]})
    (finding,) = audit(
        "import numpy as np",
        LOAD_A,
        "df.tail(1)",
        "assert df.a.sum() < 0\nwritten = df.to_csv('outputs/t.csv')",
        "import logging\nlogging.warning('%d', df.a.min())",
        "%%time\nlow = df.a.min()\nprint(int(low))",
        "import time\nprint(time.time_ns())\nprint(int(df.a.sum()))",
        "df.a.plot();",
        # These change only by the type of their numbers, or since fewer random numbers were drawn.
        "df.a.max()",
        "drawn = np.random.rand(df.a.count())",
        "np.random.rand()",
        raising,
    ).findings
    assert [each.expression for each in finding.moves] == [
        "(the file outputs/t.csv)",
        "logging.warning('%d', df.a.min())",
        "print(int(low))",
        "(the output)",
        "df.a.plot()",
        "df.tail(1)",
    ]
    assert (finding.moves[2].old, finding.moves[2].new) == ("-9999\n[%time]", "1\n[%time]")


def test_a_result_that_differs_in_every_run_is_not_called_unmoved():
    result = audit(LOAD_A, "import time\ndf.a.sum() + time.time_ns()")
    assert [(each.moves, each.checked) for each in result.findings] == [([], False)]
    assert "differ in every run" in result.notes[-1]


def test_a_result_is_reached_through_an_alias_a_file_and_an_exit():
    (finding,) = audit(
        LOAD_A,
        "import os, sys\nbox = []\nalias = box",
        "alias.append(int(df.a.min()))\nopen('outputs/n', 'w').write(str(box[0]));",
        "print(box)",
        "moved = os.chdir('outputs')\nprint(open('n').read())",
        "if df.a.min() > 0:\n    sys.exit(0)",
        "print('reached')",
    ).findings
    found = {each.expression: each.new for each in finding.moves}
    assert (found["print(box)"], found["print('reached')"]) == ("[1]", "")
    assert found["print(open('n').read())"] == "1"


def test_what_moves_above_a_cell_that_the_reading_breaks_is_kept():
    (finding,) = audit(LOAD_A, "print(int(df.a.min()))", "df.a.astype(int).min()", "print(len(df))").findings
    assert (moved(finding), finding.checked) == ([("print(int(df.a.min()))", "-9999", "1")], True)


def test_a_reading_that_cannot_be_applied_is_not_called_unmoved():
    # Five folds need five rows.
    fit = "from sklearn.linear_model import Ridge\nx, y = [[1.0], [2.0], [4.0]], [1, 2, 3]\nx = np.array(x)"
    score = "try:\n    score = Ridge().fit(x, y).score(x, y)\nexcept ValueError:\n    score = 0\nprint(score >= 0)"
    result = audit("import numpy as np", fit, score)
    assert [(each.kind, each.checked) for each in result.findings] == [("scored-on-training-rows", False)]
    assert "could not be applied" in result.notes[-1]


def test_a_notebook_without_ids_may_have_a_cell_twice():
    shown = "print(int(df.a.min()))"
    notebook = json.loads(write_notebook("old.ipynb", LOAD_A, shown, LOAD_A, shown).read_text())
    for cell in notebook["cells"]:
        del cell["id"]
    Path("old.ipynb").write_text(json.dumps(notebook | {"nbformat_minor": 0}))
    first, second = modelnb.audit("old.ipynb").findings
    assert moved(first) == moved(second) == [(shown, "-9999", "1")]
    assert first.cell != second.cell and first.moves[0].cell != second.moves[0].cell


@needs_forks
def test_cells_above_a_finding_run_once_for_all_readings_and_unneeded_ones_never(started):
    slow, other = "import time\ntime.sleep(0.5)\nscale = 2", "print('unrelated')"
    result = audit(slow, LOAD, other, "print(int(scale * df[['a', 'b', 'c']].sum().sum()))")
    assert [len(each.moves) for each in result.findings] == [1, 1, 1]
    assert (started.count(slow), started.count(other), started.count(LOAD)) == (2, 1, 5)


@needs_forks
def test_what_was_seen_in_shared_cells_holds_in_each_fork():
    fit = "from sklearn.linear_model import Ridge\nmodel = Ridge().fit(df[['id']], df.a)"
    parameterised("digits = 1", LOAD_A, fit, "print(round(model.score(df[['id']], df.a), digits))")
    result = modelnb.batch("report.ipynb", {"digits": [2, 3]}, output="out", audit=True, jobs=1)
    for run in result.runs:
        # The model can't be fitted on gaps.
        assert {each.kind: bool(each.moves) for each in run.findings} == {
            "placeholder": False,
            "scored-on-training-rows": True,
        }


def test_more_cells_run_if_the_fewest_give_another_result():
    draws = "import numpy as np\nnp.random.rand(5);"
    (finding,) = audit(LOAD_A, draws, "print(round(np.random.rand(), 3), int(df.a.min()))").findings
    ((_, old, new),) = moved(finding)
    assert new == old.replace("-9999", "1")


def test_a_follow_up_runs_nothing_for_findings_that_its_answer_cannot_depend_on(started):
    Path("t.csv").write_text(TABLE.replace("a,b,c", "first,second,third"))
    Path("s.csv").write_text("id,city\n" + "".join(f"{n},town{n}\n" for n in range(1, 14)) + "13,Agra\n")
    join, total = "joined = df.merge(df_s, on='id')", "total = int(df.id.sum())"
    ask([python(join), answer("{{ joined.id.nunique() }}")], data=["t.csv", "s.csv"])
    assert started.count(join) == 2
    started.clear()
    result, *_ = ask([python(total), answer("{{ total }}")])
    assert result.findings == [] and started.count(join) == started.count(total) == 1


def test_an_answer_moves_by_a_file_that_it_reads_or_names_and_a_typed_statement_is_not_called_unmoved(monkeypatch):
    monkeypatch.setenv("MODELNB_AUDIT", "0")
    save = python("df[['a']].to_csv('outputs/a.csv')\ndf[['b']].to_csv('outputs/b.csv')")
    read = python("low = int(pd.read_csv('./outputs/a.csv').a.min())\nworst = df.c.min()")
    ask([save, read, answer("{{ low }}, and the rest is in outputs/b.csv.")], data="t.csv")
    found = [each for each in modelnb.audit("report.ipynb").findings if each.moves]
    assert ("low", -9999, 1) in moved(found[0]) and "(the file outputs/b.csv)" in str(list(map(moved, found)))
    typed = answer("The lowest value is below the others, of {{ len(df) }} rows.")
    ask([python("worst = df.c.min()\nprint(worst)"), typed, typed], data="t.csv", output="typed.ipynb")
    result = modelnb.audit("typed.ipynb")
    assert {name: each.checked for name, each in by_column(result.findings).items()} == {
        "a": True,
        "b": True,
        "c": False,
    }
    assert "a statement that the answer types" in result.notes[-1]


def test_a_loaders_doubt_has_its_other_reading_also_in_a_bundle(monkeypatch):
    monkeypatch.setenv("MODELNB_AUDIT", "0")
    Path("d.csv").write_text("day;amount\n03/04/2025;1,234\n05/06/2025;2,500\n")
    step = python("month, total = df.day.dt.month.max(), df.amount.sum()")
    ask([step, answer("{{ month }} {{ total:.3f }}")], data="d.csv")
    assert command("export", "report.ipynb", "--bundle", "-o", "a.zip").returncode == 0
    result = modelnb.audit("a.zip")
    assert {each.reading: moved(each) for each in result.findings} == {
        "With the month first": [("month", 6, 5)],
        "With the decimal mark '.'": [("total", pytest.approx(3.734), 3734)],
    }
    assert result.notebook == Path("a.zip")


def test_an_answer_of_format_1_moves_by_its_fields():
    shutil.copy(Path(__file__).parents[1] / "released/format-1/project/asked.ipynb", ".")
    notebook = json.loads(Path("asked.ipynb").read_text())
    # It then runs on the packages that are here.
    del notebook["metadata"]["modelnb"]["packages"]
    Path("asked.ipynb").write_text(json.dumps(notebook))
    rows = "".join(f"EMEA,Toys,{n}\n" for n in range(1, 13))
    Path("sales.csv").write_text(f"region,category,amount\n{rows}EMEA,Books,20\nEMEA,Toys,-9999\n")
    (finding,) = modelnb.audit("asked.ipynb").findings
    assert moved(finding) == [("best", "Books", "Toys"), ("amount", 20, 78)]


def test_a_reading_calls_no_tool_even_if_the_code_catches_the_refusal(tools):
    price = "t.price('tea' if df.a.min() < 0 else 'rice')"
    call = f"import modelnb_tools as t\ntry:\n    {price}\nexcept t.ToolError:\n    pass"
    modelnb.record(write_notebook("theirs.ipynb", LOAD_A, call), in_place=True)
    result = modelnb.audit("theirs.ipynb")
    assert [each.checked for each in result.findings] == [False] and "no result is recorded" in result.notes[-1]
    assert tools.log("price") == [["tea"]]


def test_a_reading_repeats_no_effect_even_where_the_first_run_may(server, log):  # noqa: F811
    post, posts = server
    (finding,) = audit(LOAD_A, f"open({str(log)!r}, 'a').write('row')\nprint(int(df.a.min()))").findings
    assert finding.moves and not log.exists()
    result = audit(LOAD_A, f"{post}\nprint(df.a.min())", repeat_effects=True)
    assert ([each.checked for each in result.findings], len(posts)) == ([False], 1)
    assert "could repeat a call over the network" in result.notes[-1]


HANGS = "import time\nwhile df.a.isna().any():\n    time.sleep(0.1)"


def test_a_reading_that_hangs_is_stopped_and_the_others_are_tried(monkeypatch):
    monkeypatch.setattr(reruns, "HANG_SECONDS", 10)
    monkeypatch.setattr(reruns, "_HANG_TIMES", 0)
    result = audit(LOAD.replace("'t.csv'", "'t.csv', usecols=['id', 'a', 'b']"), HANGS, "print(df.b.min())")
    assert [(each.columns, each.checked) for each in result.findings] == [(["b"], True), (["a"], False)]
    assert "did not end within 10 s" in result.notes[-1]


def test_what_there_is_no_time_for_is_not_started(monkeypatch, started):
    monkeypatch.setattr(auditing, "BASE_SECONDS", 0)
    monkeypatch.setattr(auditing, "TIMES_THE_RUN", 0.5)
    result = audit(LOAD, "print(df.min())")
    assert [each.checked for each in result.findings] == [False] * 3 and started.count(LOAD) == 1
    assert "each of 3 findings" in result.notes[-1] and "not enough time" in result.notes[-1]


def test_an_interrupt_ends_the_audit_and_its_kernels():
    write_notebook("theirs.ipynb", LOAD_A, HANGS)
    with subprocess.Popen([BIN / "modelnb", "audit", "theirs.ipynb"], stderr=subprocess.PIPE, text=True) as process:
        assert any("Trying" in line for line in process.stderr)
        kernels = wait_until(lambda: descendants(process.pid))
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130 and "Traceback" not in process.stderr.read()
    wait_until(lambda: all_ended(kernels))


def test_a_sweeps_own_runs_are_the_first_runs_of_its_audit(started):
    last = "print(int(df.a[df.id >= start].min()), 1 // start)"
    parameterised("start = 1", LOAD_A, last)
    Path("t.csv").write_text(TABLE.replace("-9999", "13"))
    result = modelnb.batch("report.ipynb", {"start": [0, 1, 2]}, output="out", audit=True, jobs=2, report=True)
    assert [(run.status, run.findings) for run in result.runs] == [("failed", None), ("ok", []), ("ok", [])]
    assert started.count(last) == 3
    result = modelnb.batch("report.ipynb", {"start": [1]}, output="again", audit=True)
    assert [(run.cached, run.findings) for run in result.runs] == [(True, [])]
