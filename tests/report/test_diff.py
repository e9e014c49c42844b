import json
import shutil
from pathlib import Path

import nbformat
import pandas as pd
import pytest

import modelnb
from shortcuts import command_here, made_once
from support import answer, ask, command, editing, fence, python, read, write_notebook

RELEASED = Path(__file__).parents[1] / "released/format-1/project"
SALES = "category,region,revenue\nBooks,APAC,212.5\nBooks,EMEA,180.25\nGarden,APAC,70000.5\nGarden,EMEA,83214.89\n"
PIVOT = "df.pivot_table('revenue', 'category', 'region')"


def make_runs():
    Path("sales.csv").write_text(SALES)
    step = f"total = df[df.region == region].revenue.sum()\n{PIVOT}.to_csv('outputs/pivot.csv')\n{PIVOT}"
    first = fence("parameters", 'region = "EMEA"') + "\n" + python(step)
    replies = [first, answer("{{ region }} made {{ total:,.2f }}.")]
    ask(replies, "What did the region make?", "old.ipynb", data="sales.csv")
    hidden = "pd.Series([0.5] * 50 + [df.revenue.max()] + [0.5] * 50)"
    replies = [python(f"rows = len(df)\nprint(object())\nprint({hidden})"), answer("There are {{ rows }} rows.")]
    ask(replies, "How many rows are there?", "old.ipynb")
    Path("sales.csv").write_text(SALES.replace("83214", "88214"))
    modelnb.record("old.ipynb", output="new.ipynb")


@pytest.fixture
def runs(project, tmp_path):
    made_once(make_runs, tmp_path)


def stripped(name):
    """Do as nbstripout does."""
    with editing(shutil.copy(name, f"stripped-{name}")) as notebook:
        for number, cell in enumerate(notebook.cells):
            cell.id = str(number)
            if cell.cell_type == "code":
                cell.update(outputs=[], execution_count=None)
    return f"stripped-{name}"


def ran(source, text="", **more):
    outputs = [nbformat.v4.new_output("stream", text=text)] if text else []
    return nbformat.v4.new_code_cell(source, outputs=outputs, execution_count=1, **more)


def diff_of(old, new):
    return modelnb.diff(write_notebook("a.ipynb", *old), write_notebook("b.ipynb", *new))


def test_the_answers_come_first_then_the_inputs_then_the_cells(runs):
    done = command_here("diff", "old.ipynb", "new.ipynb")
    expected = [
        "1 of 2 answers has changed",
        "What did the region make?",
        "total: 83,395.14 → 88,395.14 (+5,000, +6.0%)",
        "The input sales.csv has changed",
        "Changed: 1 of 4 rows, in the column revenue.",
        "The written file outputs/pivot.csv has changed",
        "Cells",
        "A table has changed in a part that its output leaves out.",
    ]
    places = [done.stdout.index(each) for each in expected]
    assert done.returncode == 1 and places == sorted(places)
    assert done.stdout.count("row Garden, column EMEA: 83214.89 → 88214.89") == 2

    result = json.loads(command_here("diff", "old.ipynb", "new.ipynb", "--json").stdout)
    assert result["fields"] == [{"expression": "total", "old": 83395.14, "new": 88395.14, "change": "+5,000, +6.0%"}]
    assert [each["status"] for each in result["answers"]] == ["differs", "same"]
    assert (result["parameters"], result["packages"], len(result["cells"])) == ([], [], 3)


def test_a_replays_page_tells_the_same(runs):
    replayed = modelnb.replay("old.ipynb", report="replay.html")
    assert "row Garden, column EMEA: 83214.89 → 88214.89" in replayed.describe()
    modelnb.diff("old.ipynb", "new.ipynb", report="diff.html")
    expected = ["What did the region make?", "+5,000", "How many rows", "1 of 4 rows, in the column revenue"]
    expected += ["Garden, EMEA: 83214.89 → 88214.89", "<del>83214.89</del> <ins>88214.89</ins>"]
    for page in (Path("replay.html").read_text(), Path("diff.html").read_text()):
        places = [page.index(each) for each in expected]
        assert places == sorted(places) and "show_answer" not in page and "bytes then" not in page


def test_noise_is_no_difference_and_a_parameter_is_named(runs):
    modelnb.record("new.ipynb", output="again.ipynb", parameters={"region": "EMEA"})
    done = command_here("diff", "new.ipynb", "again.ipynb")
    assert done.returncode == 0 and done.stdout.startswith("same:")
    modelnb.record("new.ipynb", output="apac.ipynb", parameters={"region": "APAC"})
    result = modelnb.diff("new.ipynb", "apac.ipynb")
    assert [vars(each) for each in result.parameters] == [{"name": "region", "old": "EMEA", "new": "APAC"}]
    assert [(each.old, each.new) for each in result.fields] == [("EMEA", "APAC"), (88395.14, 70213.0)]
    assert len(result.cells) == sum(each.status == "differs" for each in result.answers) and not result.files


def test_stripped_notebooks_are_compared_by_their_digests(runs):
    old, new = stripped("old.ipynb"), stripped("new.ipynb")
    assert modelnb.diff(old, "old.ipynb").verdict == modelnb.diff(old, old).verdict == "same"
    whole = [each.index for each in modelnb.diff("old.ipynb", "new.ipynb").cells]
    for pair in ((old, new), (old, "new.ipynb"), ("old.ipynb", new)):
        result = modelnb.diff(*pair, report="r.html")
        assert [each.index for each in result.cells] == whole and not result.fields
        assert [each.status for each in result.answers] == ["differs", "same"]


def test_without_the_files_an_input_is_told_by_its_loader(runs, monkeypatch):
    monkeypatch.setattr("modelnb.store.find", lambda sha256: None)
    read_file, written = modelnb.diff("old.ipynb", "new.ipynb").files
    assert read_file.detail == "Its table still has 4 rows and 3 columns."
    assert written.status == "differs" and "lacks one of the two versions" in written.detail


def test_what_could_not_be_compared_is_never_the_same(project):
    never_run = diff_of(["print(1)"], [ran("print(1)", "1")])
    assert never_run.verdict == "unverified" and "The old notebook has neither" in never_run.unchecked[0]
    assert command_here("diff", "a.ipynb", "a.ipynb").returncode == 1
    for shown in (pd.Series(range(100)), pd.DataFrame({"a": range(100)}), pd.Series(range(2000)).to_numpy()):
        result = diff_of([ran("x", str(shown))], [ran("x", str(shown))])
        assert result.verdict == "partly-checked" and "abbreviated" in result.unchecked[0]


def test_cells_are_found_again_under_new_numbers(project):
    def numbered(*cells):
        return [ran(source, text, id=str(number)) for number, (source, text) in enumerate(cells)]

    load, drop, plot = ("df = load('a.csv')", ""), ("df = df.dropna()", ""), ("plot(df)", "drawn")
    old = numbered(load, drop, ("print(df.revenue.sum())", "10"), plot, ("a = 1", ""), ("b = 2", ""), ("c = 3", ""))
    new = numbered(
        ("import os", ""), load, ("print(df.revenue.mean())", "5"), plot, ("c = 3", ""), ("a = 1", ""), ("b = 22", "")
    )
    assert [(each.old_index, each.index, each.status) for each in diff_of(old, new).cells] == [
        (None, 0, "new"),
        (1, None, "lost"),
        (2, 2, "differs"),
        (6, 4, "moved"),
        (5, 6, "edited"),
    ]


def test_a_rewritten_cell_is_known_by_its_id(project):
    old, new = [ran("a = 1", id="first"), ran("f()", "1", id="mine")], [ran("[x for x in y]", "1", id="mine")]
    assert [(each.id, each.status) for each in diff_of(old, new).cells] == [("first", "lost"), ("mine", "edited")]


def test_another_package_is_named(runs):
    other = Path("new.ipynb").read_text().replace(f"pandas=={pd.__version__}", "pandas==0.1")
    Path("other.ipynb").write_text(other)
    result = modelnb.diff("other.ipynb", "new.ipynb")
    assert result.verdict == "differs" and not result.cells
    assert [vars(each) for each in result.packages] == [{"name": "pandas", "old": "0.1", "new": pd.__version__}]


def test_all_that_the_release_saved_can_be_compared(project):
    paths = sorted(shutil.copytree(RELEASED, project / "released").rglob("*.ipynb"))
    for path, other in zip(paths, [*paths[1:], paths[0]], strict=True):
        assert modelnb.diff(path, path).verdict != "differs"
        assert modelnb.diff(path, other, report="r.html").verdict == "differs"
    two, three = sorted(project.glob("released/sweep/*/square.ipynb"))
    assert [(each.old, each.new) for each in modelnb.diff(two, three).parameters] == [(2, 3)]
    assert read(two).metadata.modelnb.format == 1


def test_a_missing_notebook_is_bad_input(project):
    done = command_here("diff", write_notebook("a.ipynb", "1"), "b.ipynb", "--report", "r.html")
    assert done.returncode == 2 and "no notebook b.ipynb" in done.stderr and not Path("r.html").exists()


def test_an_answers_claims_tables_and_figures_are_told(project):
    Path("sales.csv").write_text(SALES)
    step = "totals = df.groupby('region').revenue.sum().sort_values()\naxes = totals.plot.barh(figsize=(4, 2))"
    words = "{% claim totals.idxmax() == 'EMEA' %}EMEA leads{% endclaim %}.\n\n{{ totals }}\n\n{{ axes }}"
    ask([python(step), answer(words)], "Who leads?", "old.ipynb", data="sales.csv")
    Path("sales.csv").write_text(SALES.replace("70000", "90000"))
    modelnb.record("old.ipynb", output="new.ipynb")
    result = modelnb.diff("old.ipynb", "new.ipynb", report="r.html")
    [changed] = result.answers
    assert [each.expression for each in changed.fields] == ["totals", "axes"]
    assert len(changed.false_claims) == 1 and "no longer true: EMEA leads" in result.describe()
    assert "row APAC has moved from place 1 to 2" in result.describe()
    page = Path("r.html").read_text().partition("Data and files")[0]
    assert "1 statement is no longer true" in page and page.count("<img") == 2 and "<ins>" in page


def test_a_record_that_papermill_has_outrun_is_not_compared(runs):
    assert command("new.ipynb", "milled.ipynb", "-p", "region", "APAC", program="papermill").returncode == 0
    result = modelnb.diff("new.ipynb", "milled.ipynb")
    assert [each.expression for each in result.fields] == ["region", "total"] and len(result.parameters) == 1
    assert any(line.startswith("Files: the new run has no record") for line in result.unchecked)


def test_a_failed_replays_page_has_the_error_and_claims_no_change_in_what_did_not_run(runs):
    Path("sales.csv").write_text(SALES.replace("revenue", "amount"))
    assert modelnb.replay("old.ipynb", report="r.html").verdict == "failed"
    page = Path("r.html").read_text()
    assert "New: the column amount. Gone: the column revenue." in page and "UnexpectedTable" in page
    assert page.count(">not-run<") == 2 and ">same<" not in page and "<th>Field</th>" not in page
