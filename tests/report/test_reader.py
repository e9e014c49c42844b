import copy
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output

import modelnb
from modelnb.notebook import file
from modelnb.report import reader
from reports import displaying, png, words
from shortcuts import made_once
from support import SALES, answer, ask, cells, command, editing, fence, python, write_notebook

pytestmark = pytest.mark.xdist_group("reader")

FORMAT_1 = Path(__file__).parents[1] / "released/format-1/project"
PAGE = Path("report.html")
GREEN = 'class="badge good"'


def _ask_twice():
    drawing = """import matplotlib.pyplot as plt
totals = df[df.region == region].groupby("category").amount.sum()
fig, axes = plt.subplots()
totals.plot.bar(ax=axes)
plt.figure()
totals.iloc[::-1].plot.bar()
plt.savefig("outputs/other.png", dpi=150)
plt.figure()
totals.plot.barh();"""
    replies = [
        python("print('failed attempt'.upper()); 1 / 0"),
        "I look at the rows.\n" + python("print('printed'.upper())\ndf.head()"),
        fence("parameters", 'region = "EMEA"') + "\n" + python(drawing),
        answer(
            "{% claim totals.idxmax() == 'Books' %}Books lead{% endclaim %}, with {{ totals.max() }}.\n\n"
            "{{ totals }}\n\n{{ fig }}\n\n![Reversed](outputs/other.png)"
        ),
    ]
    ask(replies, "Which <b>category</b> sold *best*?", data="sales.csv", proof="always")
    worded = answer("Toys made {{ toys }}.")
    ask([python("toys = df[df.category == 'Toys'].amount.sum()"), worded, worded], "And toys?", proof="always")


@pytest.fixture
def asked(sales, tmp_path):
    made_once(_ask_twice, tmp_path)
    return Path("report.ipynb")


def test_the_page_has_questions_answers_tables_and_each_figure_once(asked):
    before = asked.read_bytes()
    done = command("report", asked, "-o", PAGE, "--json")
    assert (done.returncode, done.stderr, json.loads(done.stdout)["proof"]) == (0, "", "proved")
    page, text = PAGE.read_text(), words(PAGE)
    assert "<h2>Which &lt;b&gt;category&lt;/b&gt; sold *best*?</h2>" in page
    assert text.index("Books lead, with 30") < text.index("And toys?") < text.index("Toys made 113.5")
    assert (page.count("<table"), page.count("<figure>")) == (1, 3)
    assert GREEN in page and "region: EMEA" in text and "Data: sales.csv" in text
    assert "groupby" in page and "groupby" not in re.sub(r"(?s)<details class=.fold.>.*?</details>", "", page)
    assert asked.read_bytes() == before


def test_the_page_holds_no_attempt_helper_raw_row_or_folder(asked, project):
    modelnb.report(asked)
    for private in ("failed attempt", "PRINTED", "APAC", "expect", "show_answer", "read_csv", str(project)):
        assert private not in words(PAGE)
    modelnb.report(asked, all_outputs=True, code=False)
    assert "PRINTED" in words(PAGE) and "APAC" in words(PAGE)
    assert "<details" not in PAGE.read_text() and "I look at the rows" not in words(PAGE)


def test_marked_statements_are_summed_up_at_the_top(asked):
    Path("sales.csv").write_text(SALES.replace("Toys,4", "Toys,40"))
    modelnb.record(asked, in_place=True)
    result = modelnb.report(asked)
    top, _, rest = PAGE.read_text().partition("</header>")
    assert "1 statement is no longer true Books lead" in words(top)
    assert "1 statement was not checked for this data Toys made 149.5" in words(top)
    assert re.findall("<mark[^>]*>", rest) == ['<mark class="false">', "<mark>"] and GREEN not in rest
    assert (len(result.false_claims), len(result.unchecked_claims), result.proof) == (1, 1, "not-proved")


def test_a_run_that_its_expectations_stop_shows_the_error_and_no_answer(asked):
    Path("sales.csv").write_text("region,category\nEMEA,Toys\nEMEA,Books\nAPAC,Toys\nEMEA,Toys\n")
    modelnb.record(asked, in_place=True, allow_errors=True)
    result = modelnb.report(asked)
    assert result.proof == "failed" and "sales.csv" in result.errors[0]
    assert "Don't rely on these results" in words(PAGE) and "with 30" not in words(PAGE)
    assert "'amount' is missing" in words(PAGE) and not re.search(r"Traceback|expect\.|--accept", words(PAGE))


def edit_a_step(notebook):
    cells(notebook, "step")[-1].source += " + 1"


def edit_an_answer(notebook):
    cell = cells(notebook, "answer")[-1]
    cell.source = cell.source.replace("made", "lost")


def edit_an_output(notebook):
    data = cells(notebook, "answer")[-1].outputs[0].data
    data["text/markdown"] = data["text/markdown"].replace("113.5", "999")


def change_the_data(notebook):
    Path("sales.csv").write_text(SALES + "EMEA,Toys,1\n")


def in_verdict(**values):
    return lambda notebook: notebook.metadata.modelnb.verdict.update(values)


@pytest.mark.parametrize(
    ("change", "proof"),
    [
        (edit_a_step, "outdated"),
        (edit_an_answer, "not-proved"),
        (edit_an_output, "not-proved"),
        (change_the_data, "outdated"),
        (lambda notebook: notebook.cells.remove(cells(notebook, "step")[0]), "outdated"),
        (lambda notebook: notebook.cells.append(new_code_cell("x = 1")), "outdated"),
        (lambda notebook: cells(notebook, "answer")[0].outputs.clear(), "outdated"),
        (lambda notebook: notebook.metadata.update(papermill={"start_time": "2026-01-01"}), "not-proved"),
        (in_verdict(stale=True), "not-proved"),
        (in_verdict(covers="0" * 64), "not-proved"),
        (in_verdict(verdict="differs"), "failed"),
        (in_verdict(verdict="failed"), "failed"),
        (in_verdict(reason="A clean run gives the same result in 7 of 8 code cells; the others…"), "partly-proved"),
        (lambda notebook: notebook.cells.append(new_code_cell("")), "proved"),
        (lambda notebook: notebook.cells.append(new_markdown_cell("A remark.")), "proved"),
        (lambda notebook: Path("sales.csv").unlink(), "proved"),
    ],
)
def test_a_stored_verdict_counts_only_for_what_it_covers(asked, change, proof):
    with editing(asked) as notebook:
        change(notebook)
    assert modelnb.report(asked).proof == proof
    assert (GREEN in PAGE.read_text()) == (proof == "proved")


def test_a_run_by_plain_papermill_is_not_proved(asked):
    assert command(asked, "out.ipynb", "-k", "python3", "-p", "region", "APAC", program="papermill").returncode == 0
    assert modelnb.report("out.ipynb").proof == "not-proved"
    assert "region: APAC" in words(Path("out.html"))


def test_a_notebook_without_outputs_is_refused_with_the_fix(asked):
    with editing(asked) as notebook:
        for cell in notebook.cells:
            cell.update({"outputs": [], "execution_count": None} if cell.cell_type == "code" else {})
    done = command("report", asked, "--json")
    assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (2, "no-outputs")
    assert "modelnb record" in done.stderr and not PAGE.exists()


@pytest.mark.parametrize(
    ("name", "proof", "shown"),
    [
        ("asked", "proved", "How this was worked out"),
        ("tools", "proved", "the tool "),
        ("papermill", "not-proved", "papermill ran it"),
        ("recorded", "failed", "ValueError: expected"),
        ("answered-in-a-cell", "not-proved", "The area is 36."),
        ("unanswered", "proved", "3 questions have no answer"),
    ],
)
def test_format_1(project, name, proof, shown):
    shutil.copytree(FORMAT_1, project, dirs_exist_ok=True)
    notebook = file.read(Path(f"{name}.ipynb"))
    before = copy.deepcopy(notebook)
    page = reader.render(notebook, f"{name}.ipynb", project)
    assert page.standing.state == proof and shown in words(page.html)
    assert notebook == before


def test_an_ordinary_notebook(project):
    streams = [
        new_output("stream", name="stdout", text=f"read {project}/a.csv for /api/v1/users"),
        new_output("stream", name="stderr", text="/opt/lib/x.py: a warning"),
        new_output("error", ename="OSError", evalue="no /mnt/clients/acme/b.csv", traceback=["File /opt/lib/y.py"]),
    ]
    write_notebook(
        "report.ipynb",
        new_markdown_cell("# A *study*\n\nIts words."),
        new_code_cell("api_key = 'hush'\nurl = 'postgresql://me:hush@db/x'", metadata={"tags": ["parameters"]}),
        displaying({"image/png": png()}, source="draw()", tags=["remove-input"]),
        displaying({"text/plain": "unwanted"}, tags=["remove-cell"]),
        new_code_cell("load()", execution_count=2, outputs=streams),
    )
    assert modelnb.report("report.ipynb").errors == ["OSError: no …/b.csv"]
    text = words(PAGE)
    assert "<h1>A study</h1>" in PAGE.read_text() and png() in PAGE.read_text()
    assert "read …/a.csv for /api/v1/users" in text and "load()" in text
    assert not re.search(r"hush|draw\(|unwanted|/opt/lib|acme", text)


def test_no_file_is_lost(project):
    notebook = write_notebook("report.ipynb", displaying({"text/plain": "1"}))
    PAGE.write_text("my own")
    [note] = modelnb.report(notebook).notes
    assert Path(note.rpartition(" kept as ")[2]).read_text() == "my own"
    assert modelnb.report(notebook).notes == []
    Path("link.html").symlink_to("mine.txt")
    for name in ("report.ipynb", "report.docx", "missing/report.html", "link.html"):
        with pytest.raises(modelnb.InputError):
            modelnb.report(notebook, name)


def test_the_function_outlasts_an_import_of_the_subpackage():
    code = "import modelnb.report.html, modelnb; from modelnb import report; print(report.__module__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "modelnb.api\n"
