"""What version 0.1.0 wrote. When a test here fails, mend the product: the files never change.

They are replayed on the current packages, so no index is needed, and no pin has to stay installable.
"""

import hashlib
import json
import shutil
from pathlib import Path
from unittest import mock

import pytest

import modelnb
from modelnb.config import config_file, file, state_folder
from modelnb.config.settings import unknown_keys
from modelnb.notebook import answer as answer_cell
from modelnb.notebook import file as notebook_file
from modelnb.notebook import format1_answers
from modelnb.notebook.edits import Replace
from modelnb.notebook.helpers.answers import show_answer
from modelnb.proof.baseline import covered
from modelnb.tools.sources import databases, fetch
from modelnb.tools.sources.documents.collection import collections_of
from modelnb.tools.sources.mcp.config import read_server
from modelnb.tools.tool import Limits
from support import answer, ask, cells, editing, read, roles, shown

DIGEST = "cd2c996d1680f05ec33e023f503f4cfaff32a13a78f2cf6c8cb2716aac75db04"


def replay(path, **options):
    return modelnb.replay(path, current_env=True, **options)


def assert_reproduced(path, unchecked=0):
    result = replay(path)
    assert result.verdict == "reproduced", result.describe()
    assert result.cells and sum(cell.status != "same" for cell in result.cells) == unchecked


def strip(path):
    """As nbstripout does, so that only the digests are left to compare with."""
    with editing(path) as notebook:
        for number, cell in enumerate(notebook.cells):
            cell.id = str(number)
            if cell.cell_type == "code":
                cell.outputs, cell.execution_count = [], None


def install(source, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if source.is_dir() else shutil.copy)(source, destination)


def test_the_files_are_those_that_were_released(released):
    paths = sorted(path for path in released.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    content = b"".join(f"{path.relative_to(released)}\0".encode() + path.read_bytes() for path in paths)
    assert hashlib.sha256(content).hexdigest() == DIGEST


def test_turns_with_every_kind_of_cell_replay(shop):
    with editing("asked.ipynb") as notebook:
        assert set(roles(notebook)) == {
            "header",
            "parameters",
            "loader",
            "question",
            "plan",
            "attempt",
            "step",
            "answer",
        }
        # How a table is drawn is for pandas to change.
        (query,) = (cell for cell in cells(notebook, "step") if "duckdb" in cell.source)
        query.metadata.tags = ["unchecked"]
    assert_reproduced("asked.ipynb", unchecked=1)


def test_its_pins_and_hashes_are_exported(shop, cli):
    text = cli("export", "asked.ipynb")["text"]
    hashes = read("asked.ipynb").metadata.modelnb.hashes
    assert len(hashes) > 20 and all(pin in text and all(each in text for each in hashes[pin]) for pin in hashes)


def test_it_takes_another_turn_with_the_projects_notes_and_memory(released, shop, monkeypatch):
    monkeypatch.setenv("MODELNB_MEMORY", "true")
    place = hashlib.sha256(json.dumps(str(shop)).encode()).hexdigest()[:8]
    install(released / "memory", config_file().parent / "memory" / f"{shop.name}-{place}")
    drop_pins("square.ipynb")
    result, notebook, sent = ask([answer("Still {{ area }}.")], "How many sales were large?", "square.ipynb")
    assert result.answer == "Still 36." and [turn.turn for turn in notebook.metadata.modelnb.turns] == [1, 2]
    for words in ("Amounts are in euros.", "large = int(", "area of a square of width 6"):
        assert words in "".join(sent)


def drop_pins(path):
    """For commands that would build the pinned environment."""
    with editing(path) as notebook:
        lines = notebook.cells[0].source.splitlines()
        notebook.cells[0].source = "\n".join(line for line in lines if not line.startswith(('#     "', "# requires")))


@pytest.mark.parametrize("stripped", [False, True])
def test_a_recording_gives_its_random_numbers_files_and_error(shop, stripped):
    if stripped:
        strip("recorded.ipynb")
    assert_reproduced("recorded.ipynb")


def test_a_recording_still_knows_its_data(shop):
    Path("sales.csv").write_text(Path("sales.csv").read_text().upper())
    result = replay("recorded.ipynb")
    assert result.verdict == "differs" and "data" in result.causes


def test_turns_without_an_answer_replay(shop):
    statuses = [turn.status for turn in read("unanswered.ipynb").metadata.modelnb.turns]
    assert statuses == ["needs-input", "unanswerable", "limit"]
    assert_reproduced("unanswered.ipynb")


def test_an_open_question_stays_open_and_an_answered_one_expands(shop, cli):
    assert cli("expand", "open-question.ipynb", code=1)["open"] == [1]
    assert cli("expand", "answered-in-a-cell.ipynb")["turns"] == 1
    assert "The area is 36." in shown(cells(read("answered-in-a-cell.ipynb"), "answer")[0].outputs)
    assert_reproduced("answered-in-a-cell.ipynb")


@pytest.mark.parametrize("pattern", ["papermill.ipynb", "saved/engine.ipynb", "sweep/2-*/square.ipynb"])
def test_a_run_with_other_parameters_replays(shop, pattern):
    (path,) = shop.glob(pattern)
    assert_reproduced(path)


def test_a_sweep_reads_its_parameters_and_answer(shop):
    drop_pins("square.ipynb")
    (run,) = modelnb.batch("square.ipynb", {"width": [5]}, output="more", cache=False).runs
    assert run.fields == {"area": 25} and "written for width = 6" in run.answer


def test_a_bundle_brings_the_results_that_its_notebook_lacks(released, shop, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    with pytest.raises(modelnb.UnavailableError, match="bundle"):
        replay("tools.ipynb")
    assert_reproduced(released / "bundle.zip")
    strip("tools.ipynb")
    assert_reproduced("tools.ipynb")


def test_a_module_of_tools_loads(released, project, cli, monkeypatch):
    monkeypatch.setenv("MODELNB_TOOLS_MODULES", str(shutil.copy(released / "shop.py", project.parent)))
    effects = {tool["name"]: tool["effect"] for tool in cli("tools")["tools"]}
    assert effects == {"price": "read", "stock": "read", "order": "irreversible"}


def test_a_trace_is_read(released, shop, cli):
    install(released / "traces", state_folder() / "traces")
    trace = cli("trace", "asked.ipynb", "--turn", "1", "--full")
    assert (trace["totals"]["calls"], trace["totals"]["prompt_tokens"]) == (3, 30)
    calls = [event for event in trace["events"] if event["kind"] == "call"]
    # The file holds a repeated message only once.
    assert calls[2]["request"]["messages"][:2] == calls[0]["request"]["messages"]
    assert "Which category sold best in EMEA?" in calls[2]["request"]["messages"][1]["content"]
    assert "sold best in {{ region }}" in calls[2]["reply"]


def test_each_setting_keeps_its_meaning(released, project, cli, monkeypatch):
    monkeypatch.delenv("MODELNB_REPLY_CACHE")
    install(released / "config.toml", config_file())
    now, then = cli("config"), json.loads((released / "config-values.json").read_text())
    assert {key: now[key] for key in then} == {key: {"value": then[key], "source": str(config_file())} for key in then}
    assert unknown_keys() == []


def test_grants_keep_their_meaning(released, project, cli):
    table = (released / "config.toml").read_text().partition("[allow]")[2].partition("[tools]")[0]
    config_file().parent.mkdir()
    config_file().write_text(table.replace("/tmp/user/shop", str(project)))
    granted = {"read": ["/usr/share"], "write": ["/var/tmp"], "env": ["SHOP_KEY"], "network": True}
    assert granted.items() <= cli("allow").items()


def test_the_sources_of_tools_are_understood(released, monkeypatch):
    """Nothing here connects to them."""
    install(released / "config.toml", config_file())
    monkeypatch.setenv("SHOP_REGION", "EMEA")
    monkeypatch.setenv("WIKI_TOKEN", "not-a-token")
    config, limits = file.read(), Limits(120, 10**6)
    (sql,) = databases.load(config["databases"], limits)
    assert sql.name == "sql" and 20 <= sql.seconds < 120
    (get,) = fetch.load(config["fetch"], limits)
    assert "*.example.com" in get.context() and "wiki.corp.example:8443" in get.context()
    (handbook,) = collections_of(config["documents"])
    assert (handbook.folder, handbook.rerank_model) == (Path("/srv/handbook"), "publisher/reranker")
    shop, wiki = (read_server(*each) for each in config["mcp"].items())
    assert shop.place.command == ["python", "/srv/shop_server.py"] and shop.effects == {"price": "read"}
    assert {"SHOP_MODE": "test", "SHOP_REGION": "EMEA"}.items() <= shop.place.env.items()
    assert (wiki.place.token, wiki.only) == ("not-a-token", ["search"])


def test_a_notebook_becomes_format_2_when_it_is_written_and_keeps_its_digests(shop):
    strip("recorded.ipynb")
    notebook_file.write(Path("recorded.ipynb"), notebook_file.read(Path("recorded.ipynb")))
    notebook = read("recorded.ipynb")
    assert notebook.metadata.modelnb.format == 2 and "\n# format = 2\n" in notebook.cells[0].source
    assert notebook.metadata.modelnb.verdict.covers == covered(notebook)
    assert_reproduced("recorded.ipynb")


def test_its_answers_get_their_markdown_and_show_what_they_showed(shop):
    notebook = notebook_file.read(Path("asked.ipynb"))
    old = [cell for cell in notebook["cells"] if "_show_answer" in cell["source"]]
    old[-1]["source"] += "\n# Mine."
    changes = [each for each in format1_answers.upgrade_edits(notebook) if isinstance(each, Replace)]
    assert changes and [each.id for each in changes] == [cell["id"] for cell in old[:-1]]
    assert "sold best in {{ region }}" in answer_cell.template_in(changes[0].source)

    drop_pins("square.ipynb")
    (before,) = cells(read("square.ipynb"), "answer")
    (run,) = modelnb.batch("square.ipynb", {"width": [6]}, output="same", cache=False).runs
    (after,) = cells(read(run.notebook), "answer")
    assert answer_cell.template_in(after.source) and after.outputs == before.outputs
    with mock.patch("IPython.display.display") as display:
        exec(after.source, {"show_answer": show_answer, "width": 6, "area": 500 / 11})
    assert display.call_args.args[0]["text/plain"] == "The area is 45.4545454545."
