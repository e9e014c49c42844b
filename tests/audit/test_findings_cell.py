"""The findings above an answer: what they say, what later runs make of them, and accepting them."""

import json
import random
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import modelnb
from findings_notebooks import REASON, REPLIES, SENTENCE, SHOPS, write_tables
from modelnb.audit import answers
from modelnb.notebook import edits, file, findings
from modelnb.notebook.finding_words import change
from modelnb.notebook.findings import Finding, Move
from modelnb.report import html
from modelnb.sweep.destination import Destination
from support import answer, ask, cells, command, editing, python, read, roles, write_notebook

PATH = Path("report.ipynb")
EARLIER = "In an earlier run, the audit had a finding that changed this answer."


@pytest.fixture(scope="module")
def made():
    return {}


@pytest.fixture
def found(project, made, tmp_path_factory):
    """The finding of report.ipynb, which is made once."""
    if not made:
        (made["finding"],) = ask(REPLIES, "What is the total?", data=write_tables(project))[0].findings
        made["folder"] = tmp_path_factory.mktemp("finding")
        shutil.copytree(project, made["folder"], dirs_exist_ok=True)
    shutil.copytree(made["folder"], project, dirs_exist_ok=True)
    return made["finding"]


def text(path=PATH):
    (cell,) = cells(read(path), "findings")
    return cell.source


def assert_is_of_an_earlier_run(path):
    (cell,) = cells(read(path), "findings")
    assert EARLIER in cell.source and "A join repeats rows" in cell.source
    assert not re.search(r"7,?800|9,?900|3 rows|Shop 3", json.dumps(cell))


def report(path=PATH):
    result = modelnb.report(path)
    return result, result.output.read_text()


def shown(*given):
    """Return the text of the cell for these findings."""
    notebook = file.read(PATH)
    edits.apply(notebook, findings.edits_for(notebook, notebook["cells"][-1]["id"], given))
    return "".join(cell["source"] for cell in findings.cells_of(notebook))


def test_a_finding_stands_above_its_answer_in_the_answers_words(found):
    assert roles(read(PATH))[-2:] == ["findings", "answer"]
    for part in (SENTENCE, "`joined = df.merge(", "For example: `3`", f"In its words: “{REASON}”", "`orders.csv`"):
        assert part in text()
    assert f"--accept {found.id}`" in text() and "There are" not in text()


def test_the_report_shows_it_and_is_not_green(found):
    result, page = report()
    assert (result.proof, result.findings) == ("partly-proved", ["A join repeats rows."])
    assert page.index("into doubt") < page.index("There are 12") < page.index(SENTENCE)
    assert "--accept" not in page and 'class="badge good"' not in page


def test_which_findings_are_shown(found):
    unchecked = replace(found, id="b", kind="a-new-kind", moves=[], checked=False)
    assert shown() == shown(replace(found, moves=[])) == ""
    assert "⚠" not in shown(unchecked) and "A new kind" in shown(unchecked) and "is not known" in shown(unchecked)
    both = shown(unchecked, found)
    assert both.index("A join repeats") < both.index("A new kind")


def test_a_result_without_a_sentence_is_named_by_its_code(found):
    last = found.moves[0].cell
    moves = [Move("n [2]", 1, float("nan"), last, ("1", "nan")), Move("table", "", "", last, ("a\nb", "a\nc"))]
    source = shown(replace(found, moves=moves))
    assert "`n [2]` is nan, not 1" in source and "`table` changes:\n\n```diff\n-b\n+c\n```" in source


def test_all_of_a_finding_stays_text(found):
    pieces = ["<b>", "<img src=x>", "![a](b)", "[a](http://a.b)", "http://a.b", "www.a.b", "`", "```", "~~~", "\n", " "]
    pieces += ["\n\n", "# ", "$x$", "\\", "<!--", "<script>", "[a]: b", "|", "x"]
    chance = random.Random(0)

    def noise():
        return "".join(chance.choices(pieces, k=chance.randint(1, 6)))

    notebook = file.read(PATH)
    for _ in range(300):
        move = Move(noise(), 1, 2, notebook["cells"][-1]["id"], (noise(), noise()))
        forged = Finding("a", noise(), "", noise(), {}, noise(), [], noise(), [move], True, noise())
        cell = findings.edits_for(notebook, move.cell, [forged])[0].cell
        page = html.markdown(cell["source"])
        assert set(re.findall(r"<(\w+)", page)) <= {
            "article",
            "div",
            "p",
            "strong",
            "code",
            "pre",
            "blockquote",
            "span",
        }, cell
        assert "<code>modelnb audit NOTEBOOK --accept a</code>" in page, cell


def test_the_same_run_changes_no_byte_and_tidy_keeps_the_numbers(found):
    before = PATH.read_bytes()
    modelnb.record(PATH, in_place=True)
    assert PATH.read_bytes() == before
    modelnb.tidy(PATH, output="tidy.ipynb")
    assert text("tidy.ipynb") == text()


def test_without_an_audit_other_data_takes_the_numbers_out_even_if_the_answer_stays(found, monkeypatch):
    monkeypatch.setenv("MODELNB_AUDIT", "false")
    Path("shops.csv").write_text(SHOPS.replace("Agra", "Bern"))
    recorded = modelnb.record(PATH, output="new.ipynb", accept=True, proof="always")
    assert recorded.findings is None and any("into doubt: A join repeats rows" in note for note in recorded.notes)
    assert_is_of_an_earlier_run("new.ipynb")
    result, page = report("new.ipynb")
    assert result.proof == "partly-proved" and EARLIER in page and "7,800" not in page


def test_a_replay_is_called_unaudited_only_if_it_is_not_the_audited_run(found):
    reminder = "An earlier audit has called an answer into doubt: A join repeats rows."
    assert reminder in modelnb.replay(PATH).notes
    Path("shops.csv").write_text(SHOPS.replace("Agra", "Bern"))
    assert f"{reminder} This run is not audited." in modelnb.replay(PATH).notes


def test_record_keeps_a_reason_only_for_the_same_finding(found):
    (same,) = modelnb.record(PATH, output="same.ipynb", parameters={"least": 500}).findings
    assert (same.id, same.intended) == (found.id, REASON)
    assert "The total is 6,800 (not 8,600)" in text("same.ipynb") and REASON in text("same.ipynb")
    Path("shops.csv").write_text(SHOPS.replace("3,Agra", "2,Agra"))
    (other,) = modelnb.record(PATH, in_place=True).findings
    assert other.id != found.id and other.intended == "" and REASON not in text()


def test_record_tries_no_accepted_finding(found):
    modelnb.audit(PATH, accept=found.id)
    before = PATH.read_bytes()
    assert modelnb.record(PATH, in_place=True).findings == [] and PATH.read_bytes() == before
    done = command("record", PATH, "-p", "least", "500", "--in-place", "--proof", "always")
    assert not re.search("reading|audit|finding", done.stderr) and report()[0].proof == "proved"


def test_a_cell_keeps_its_numbers_if_record_has_no_time_for_the_same_run(found, monkeypatch):
    monkeypatch.setattr(answers, "BASE_SECONDS", -1000)
    before = PATH.read_bytes()
    result = modelnb.record(PATH, in_place=True)
    assert any("not enough time" in note for note in result.notes) and PATH.read_bytes() == before


def test_the_engine_takes_them_out_for_other_parameters(found):
    done = command(PATH, "new.ipynb", "--engine", "modelnb", "-p", "least", "500", program="papermill")
    assert done.returncode == 0 and "into doubt: A join repeats rows" in done.stderr, done.stderr
    assert_is_of_an_earlier_run("new.ipynb")


def test_a_report_takes_them_out_if_another_program_has_edited_the_code(found):
    with editing(PATH) as notebook:
        cells(notebook, "step")[0].source += " + 1"
    page = report()[1]
    assert EARLIER in page and "7,800" not in page


def test_what_someone_wrote_in_the_cell_is_kept(found):
    with editing(PATH) as notebook:
        cells(notebook, "findings")[0].source += "\n\nAsk Ann."
    modelnb.audit(PATH, accept=found.id)
    assert text().startswith("*Accepted:*") and text().endswith("Ask Ann.")


def test_a_sweep_shows_each_runs_own_findings(found):
    options = ["batch", PATH, "-p", "least", "0", "500", "1200", "--report", "--json"]
    for folder, more in (("plain", []), ("audited", ["--audit"])):
        done = command(*options, "-o", folder, *more)
        assert ("This run is not audited" in done.stderr) != bool(more)
        runs = json.loads(done.stdout)["runs"]
        assert SENTENCE in text(runs[0]["notebook"])
        assert_is_of_an_earlier_run(runs[1]["notebook"])
        same, other, untouched = (Path(run["notebook"]).with_name("report.html").read_text() for run in runs)
        index = Path(folder, "index.html").read_text()
        assert SENTENCE in same and SENTENCE not in other
        if more:
            assert "The total is 6,800 (not 8,600)" in other and "A join repeats" not in untouched
            assert index.count("A join repeats rows.") == 2
        else:
            assert EARLIER in other and index.count("or did in an earlier run") == 2


def test_an_audited_sweep_makes_each_page_once(found, monkeypatch):
    pages, write = [], Destination.write_page
    monkeypatch.setattr(Destination, "write_page", lambda *given: pages.append(given[1]) or write(*given))
    modelnb.batch(PATH, {"least": [500]}, output="out", report=True, audit=True)
    assert len(pages) == len(set(pages)) == 2 and "6,800 (not 8,600)" in Path("out", pages[0]).read_text()


def test_a_later_turn_leaves_the_cell_and_under_schema_never_sees_it(found):
    before = text()
    step = "```parameters\nmost = 5\n```\n" + python("count = min(most, len(df_shops))")
    _, _, sent = ask([step, answer("{{ count }}")], "How many shops?", privacy="schema")
    assert text() == before and not re.search("7,800|Shop 3|A join repeats", str(sent))
    _, _, sent = ask([answer("{{ len(df) }}")], "How many orders?")
    assert SENTENCE in str(sent) and "--accept" not in str(sent)


def test_accepting_a_finding_of_the_cell_needs_no_run_and_can_be_taken_back(found):
    before = PATH.read_bytes()
    Path("orders.csv").rename("away.csv")
    done = command("audit", PATH, "--accept", found.id)
    assert done.returncode == 0 and f"Accepted {found.id}: A join repeats rows." in done.stdout
    assert text().startswith("*Accepted:* A join repeats rows.") and "7,800" not in text()
    Path("away.csv").rename("orders.csv")
    result, page = report()
    assert (result.proof, result.findings) == ("proved", []) and "has accepted 1 finding of the audit" in page
    assert SENTENCE not in page and shown(found) == text()
    (again,) = modelnb.audit(PATH, unaccept=found.id).findings
    assert (again.accepted, again.moves) == (False, found.moves) and PATH.read_bytes() == before


def test_a_finding_of_any_notebook_is_quiet_until_its_facts_change(project):
    Path("data.csv").write_text("n,weight\n" + "".join(f"{n},{n}\n" for n in range(1, 12)) + "12,-9999\n")
    path = write_notebook("theirs.ipynb", "import pandas as pd\nprint(pd.read_csv('data.csv').weight.mean())")
    document = json.loads(path.read_text()) | {"nbformat_minor": 2}
    del document["cells"][0]["id"]
    path.write_text(json.dumps(document))
    id = re.search(r", finding (\w+):", command("audit", path).stdout)[1]

    refused = command("audit", path, "--accept", id, "nothing")
    assert refused.returncode == 2 and "has no finding nothing, so nothing was accepted" in refused.stderr
    assert json.loads(path.read_text()) == document
    (accepted,) = modelnb.audit(path, accept=[id]).findings
    assert accepted.accepted and accepted.moves
    assert json.loads(path.read_text()) == document | {"metadata": {"modelnb": {"accepted_findings": [id]}}}
    done = command("audit", path)
    assert (done.returncode, done.stdout) == (0, "Findings: 1 accepted. `--all` shows them all.\n")

    with Path("data.csv").open("a") as data:
        data.write("13,-9999\n")
    assert command("audit", path).returncode == 1
    modelnb.audit(path, unaccept=id)
    assert json.loads(path.read_text()) == document
    with pytest.raises(modelnb.Error, match="is not an accepted finding"):
        modelnb.audit(path, unaccept=id)


def test_a_finding_stays_with_its_answer_if_a_merge_gives_two_turns_one_number(found):
    notebook = file.read(PATH)
    (cell,), own = findings.cells_of(notebook), notebook["cells"][-1]
    notebook["cells"].insert(-2, own | {"id": "theirs"})
    assert findings.answer_of(notebook, cell) is own
    assert findings.edits_for(notebook, "theirs", []) == []


def test_a_changed_table_shows_rows_of_both_sides_and_none_that_is_only_padded_otherwise():
    old = "\n".join(["      mean", *(f"{n}  -{n}000.5" for n in range(1, 9))])
    new = "\n".join(["  mean", *(f"{n}  {n}.5" for n in range(1, 9))])
    lines = change("`means`", old, new).split("\n")
    assert (lines[1], lines[7:9], len(lines)) == ("-1  -1000.5", ["…", "+1  1.5"], 15)
