import json
from pathlib import Path

import pytest

import modelnb
from modelnb import trace
from modelnb.notebook.record import calls as recorded_calls
from modelnb.tools.calls import CallRecord, of_cells
from shortcuts import command_here, new_cache
from support import answer, ask, command, editing, python, read, write_notebook
from sweeps import parameterised, printed, sweep

PRICE = python("from modelnb_tools import price\ncost = price('tea')\ncost")


def test_only_the_proof_and_replay_use_recorded_results(project, tools):
    result, notebook, sent = ask([PRICE, answer("{{ cost }}")], proof="always")
    assert (result.answer, result.verdict, tools.log("price")) == ("2.5", "reproduced", [["tea"]])
    assert "- price(item: str) [read]: Today's price." in sent[0]
    events = trace.read(notebook.metadata.modelnb.turns[0].trace)
    assert [(each["tool"], each["arguments"], each["outcome"]) for each in events if each["kind"] == "tool"] == [
        ("price", ["tea"], "ok")
    ]
    assert modelnb.replay("report.ipynb", fresh_tools=True).verdict == "reproduced"

    tools.prices(tea=3.5)
    changed = json.loads(command_here("replay", "report.ipynb", "--fresh-tools", "--json").stdout)
    assert (changed["verdict"], changed["causes"]) == ("differs", ["data"])
    done = command("report.ipynb", "out.ipynb", "--no-progress-bar", program="papermill")
    assert done.returncode == 0 and "3.5" in str(read("out.ipynb").cells[-1].outputs), done.stderr
    assert "Calls to tools in" in command_here("trace").stdout

    tools.remove()
    assert modelnb.replay("report.ipynb").verdict == "reproduced"


def test_a_bundle_carries_the_results(project, tools, monkeypatch, tmp_path):
    caught = "import modelnb_tools as t\ntry:\n    t.price('gold')\nexcept t.ToolError as error:\n    print(error)"
    write_notebook("a.ipynb", caught, "t.table(2), t.price('tea')")
    modelnb.record("a.ipynb", in_place=True)
    assert command_here("export", "a.ipynb", "--bundle").returncode == 0
    tools.remove()
    monkeypatch.setenv("XDG_CACHE_HOME", new_cache(tmp_path / "other"))
    with pytest.raises(modelnb.UnavailableError, match=r"not in this machine's store.*--fresh-tools"):
        modelnb.replay("a.ipynb")
    assert modelnb.replay("a.zip").verdict == "reproduced"


def test_a_replay_calls_nothing_that_was_not_recorded(project, tools):
    ask([PRICE, answer("{{ cost }}")])
    assert modelnb.replay("report.ipynb").verdict == "reproduced"
    with editing("report.ipynb") as notebook:
        notebook.cells[-2].source = notebook.cells[-2].source.replace("tea", "rice")
    result = modelnb.replay("report.ipynb")
    assert (result.verdict, result.causes, tools.log("price")) == ("failed", ["code"], [["tea"]])
    assert "--fresh-tools" in result.describe()


def test_the_proof_gets_what_the_step_got_and_not_what_an_attempt_got(project, tools):
    def retry(request):
        tools.prices(tea=9)
        return PRICE

    failing = python("from modelnb_tools import price\nprice('tea') / 0")
    result, notebook, _ = ask([failing, retry, answer("{{ cost }}")], proof="always")
    assert (result.answer, result.verdict, len(recorded_calls(notebook))) == ("9", "reproduced", 1)


def test_a_sweep_calls_afresh_once_for_equal_arguments(project, tools):
    parameterised("item = 'tea'\ncount = 1", "from modelnb_tools import price\nprint(count * price(item))")
    grid = {"item": ["tea", "rice"], "count": [1, 2]}
    assert printed(sweep(grid, jobs=2)) == ["2.5", "5.0", "4", "8"]
    assert sorted(tools.log("price")) == [["rice"], ["tea"]]
    tools.prices(tea=1, rice=10)
    again = sweep(grid)
    assert printed(again) == ["1", "2", "10", "20"] and "not cached" in " ".join(again.notes)
    with pytest.raises(modelnb.InputError, match="only on this machine"):
        sweep(grid, scheduler="tcp://127.0.0.1:1")
    tools.remove()
    assert modelnb.replay(Path(again.runs[3].notebook)).verdict == "reproduced"


def test_each_cell_gets_its_latest_run_or_else_its_record():
    def entry(source, run, size):
        return CallRecord("f", "read", "k", "k", source, size, "", run=run)

    live = [entry("a", "1", 1), entry("a", "2", 2), entry("a", "3", 3), entry("a", "3", 4), entry("gone", "4", 5)]
    recorded = [entry("a", "", 6), entry("b", "", 7)]
    assert [each.size for each in of_cells(["a", "b", "a", "c"], live, recorded)] == [2, 7, 3, 4]


def test_a_result_that_cannot_be_stored_is_named(project, tools, monkeypatch):
    monkeypatch.setattr("modelnb.store.MAX_BLOB_BYTES", 5000)
    write_notebook("a.ipynb", "import modelnb_tools as t\nlen(t.table(1234)), t.price('tea')")
    assert any("A result of table is not recorded" in note for note in modelnb.record("a.ipynb", in_place=True).notes)
