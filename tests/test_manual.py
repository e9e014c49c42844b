"""Every code block of the manual is run here, or listed with the reason why not. Links and names must exist."""

import argparse
import ast
import functools
import json
import os
import re
import runpy
import shutil
import socket
import subprocess
import sys
import textwrap
import threading
import tomllib
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import nbformat
import openpyxl
import pandas
import pytest

import modelnb
import postgres
from kernels import kernel
from loading import load
from manual import PAGES, ROOT, block, blocks, code_in, inline, shell, tokens
from modelnb.cli.arguments import parser
from modelnb.config import config_file
from modelnb.config.settings import SETTINGS, variable_of
from modelnb.notebook.helpers.expectations import expect_table
from scripted import ScriptedModel
from shortcuts import new_cache
from support import BIN, answer, ask, cells, fence, python, read, roles, shown, synchronous, write_notebook

# One worker, so that the first report is made once.
pytestmark = pytest.mark.xdist_group("manual")

ALL_PAGES = [*PAGES, "notebooks/README.md", "CHANGELOG.md"]

# A block is known by its page and its first words.
NOT_RUN = {
    ("README.md", "make demo"): "it would run the tests again, and download a model",
    ("docs/architecture.md", "JupyterLab, other clients"): "a diagram",
    ("docs/architecture.md", "while not turn.ended"): "an excerpt, which is compared with the source",
    ("docs/batch.md", "dask scheduler"): "for several machines; tests/sweep/test_cluster.py starts a local cluster",
    ("docs/comparison.md", '{"shown"'): "abridged; tests/proof/compare/test_outputs.py has whole digests",
    ("docs/documents.md", "[fetch]\nprivate_hosts"): "it needs an intranet's name server",
    ("docs/environments.md", "# /// script"): "it downloads an old pandas; tests/pins builds from an index of its own",
    ("docs/install.md", "pip install"): "it takes minutes; tests/packaging installs the package",
    ("docs/jupyterlab.md", "modelnb lab"): "it takes a fixed port and opens a browser; see tests/cli/test_lab.py",
    ("docs/measurements.md", "make "): "these take minutes to hours",
    **{
        ("docs/monthly.md", opening): "tests/test_monthly.py runs it"
        for opening in ("report.ipynb", "#!/bin/sh", "modelnb record", "MAILTO", "name: Monthly")
    },
    ("docs/sharing.md", "docker build"): "it needs Docker and a registry",
}
RUN = []

BEST = [
    fence("parameters", 'region = "EMEA"')
    + "\n"
    + python("totals = df[df.region == region].groupby('category').revenue.sum()"),
    answer("{{ totals.idxmax() }} in {{ region }}."),
]


def runs(page, *openings):
    """The test gets these blocks as `given`."""
    RUN.extend((page, opening) for opening in openings)
    return pytest.mark.parametrize("given", [(page, openings)], indirect=True, ids=[Path(page).stem])


@pytest.fixture
def given(request, project):
    page, openings = request.param
    shutil.copy(ROOT / "notebooks/sales.csv", project)
    return [block(page, opening) for opening in openings]


@pytest.fixture
def model(monkeypatch):
    with ScriptedModel() as model:
        monkeypatch.setenv("MODELNB_MODEL", "openai/scripted")
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        monkeypatch.setenv("OPENAI_API_KEY", "a-made-up-key")
        yield model
        assert not model.replies, "some replies were never asked for"


@pytest.fixture(scope="module")
def first_report(tmp_path_factory):
    return tmp_path_factory.mktemp("first")


@pytest.fixture
def report(given, first_report, monkeypatch):
    """The manual's report.ipynb, with its trace."""
    monkeypatch.setenv("XDG_STATE_HOME", str(first_report))
    if not (kept := first_report / "report.ipynb").exists():
        ask(BEST, "Which category sold best in EMEA?", data="sales.csv", proof="always")
        shutil.copy("report.ipynb", kept)
    shutil.copy(kept, "report.ipynb")


def filled(text, **stand_ins):
    """Each keyword is a pair: what the manual says, and the test's own thing in its place."""
    for said, own in stand_ins.values():
        assert said in text
        text = text.replace(said, own)
    return text


def configure(text):
    config_file().parent.mkdir(parents=True, exist_ok=True)
    config_file().write_text(text)


def as_cells(*sources):
    """What each source shows as a notebook's cell."""
    modelnb.record(write_notebook("mine.ipynb", *sources), in_place=True)
    return [shown(cell.outputs).strip() for cell in cells(read("mine.ipynb"), None)]


def answer_in(path):
    return shown(cells(read(path), "answer")[-1].outputs)


@runs("README.md", "modelnb ask")
def test_the_first_commands(given, model):
    model.replies += BEST
    asked, replayed, *_ = shell(*given)
    assert "Garden in EMEA." in asked and "reproduced" in replayed
    assert "Garden in EMEA." in Path("report.html").read_text()
    assert "Electronics in APAC." in Path("out/summary.csv").read_text()
    assert "Garden" in answer_in("out.ipynb")


@runs("docs/install.md", "modelnb doctor")
def test_doctor(given):
    assert re.search(r"ok +sandbox", *shell(*given))


@runs("docs/commands.md", "modelnb ask", "modelnb replay", "import modelnb")
def test_commands_and_functions(given, model, capsys):
    asking, replaying, functions = given
    model.replies += [*BEST, answer("{{ df[df.region == 'APAC'].groupby('category').revenue.sum().idxmax() }}")]
    shell(asking + replaying)
    assert [turn.answer for turn in read("report.ipynb").metadata.modelnb.turns] == ["Garden in EMEA.", "Electronics"]
    assert "reproduced" in Path("replay.html").read_text()

    Path("report.ipynb").unlink()
    model.replies += BEST
    exec(functions, {})
    assert capsys.readouterr().out == "Garden in EMEA. reproduced\n"


@runs("docs/agents.md", "modelnb skill", "modelnb turn", "import modelnb")
def test_a_coding_agents_turn(given, project, capsys):
    installing, commands, program = given
    shell(installing.replace("~", str(project)))
    assert len(list(project.glob(".*/skills/modelnb/SKILL.md"))) == 2
    assert re.match(r"Electronics sold best.\n(.*\n)*reproduced", shell(commands)[-1])
    exec(program, {})
    assert capsys.readouterr().out == "ok reproduced\n"


@runs("docs/replay.md", "modelnb record report.ipynb -p")
def test_one_run_with_other_parameters(given, report):
    shell(*given)
    assert "Electronics in APAC." in answer_in("apac.ipynb")


@runs("docs/replay.md", "modelnb record report.ipynb --in-place --proof")
def test_recording_with_a_proof(given, report):
    Path("sales.csv").write_text(Path("sales.csv").read_text() + "\n")
    assert modelnb.report("report.ipynb").proof == "outdated"
    shell(*given)
    assert modelnb.report("report.ipynb").proof == "proved"


@runs("docs/diff.md", "modelnb record", "differs:")
def test_diff(given, report):
    commands, printed = given
    assert shell(commands)[-1].startswith(printed)
    assert "Electronics" in Path("changes.html").read_text()


@runs("docs/asking.md", "modelnb ask")
def test_modes(given, model):
    model.replies += [python("df['zone']"), "Use the column region.", python("best = df.region.max()")]
    model.replies += [answer("{{ best }}"), "OK"]
    shell(*given)
    assert roles(read("growth.ipynb"))[-3:] == ["attempt", "step", "answer"]


@runs("docs/data.md", "import pandas")
def test_the_loader_is_as_shown(given):
    Path("export.csv").write_text("Visits\n\nzip;day;visits\n00501;01/02/2025;3\n10115;03/04/2025;4\n")
    _, notebook, _ = ask(["Done."], data="export.csv")
    assert [f"{cell.source}\n" for cell in cells(notebook, "loader")] == given


@runs("docs/kernel.md", "%%ask", "modelnb expand")
def test_a_question_in_the_kernel(given, model, project, monkeypatch):
    question, commands = given
    model.replies += BEST
    monkeypatch.setenv("MODELNB_PROOF", "never")
    with kernel(cwd=project) as started:
        displays = started.run(question).of("display_data", "update_display_data")
    latest = {each.get("transient", {}).get("display_id", id(each)): each for each in displays}
    outputs = [
        nbformat.v4.new_output("display_data", each["data"], metadata=each["metadata"]) for each in latest.values()
    ]
    write_notebook("report.ipynb", nbformat.v4.new_code_cell(question, outputs=outputs, execution_count=1))
    shell(commands)
    assert "Garden" in answer_in("report.ipynb")


@runs("docs/replay.md", "modelnb record couriers")
def test_record_and_replay(given):
    # A small stand-in, since the real one is replayed with the examples.
    write_notebook("couriers.ipynb", "import random\nrandom.choice(open('sales.csv').readlines())")
    assert "recorded.ipynb: reproduced" in shell(*given)[-1]


@runs("docs/batch.md", "modelnb batch", "out/summary.csv", "import modelnb", "modelnb cache")
def test_batch(given, report, tmp_path, monkeypatch, capsys):
    commands, layout, function, cache = given
    # A copy, since pruning all would also empty what the tests share.
    monkeypatch.setenv("XDG_CACHE_HOME", str(shutil.copytree(new_cache(tmp_path / "new"), tmp_path / "cache")))
    shell(commands)
    assert re.findall(r"(?m)^(\w+),ok,True", Path("out/summary.csv").read_text()) == ["EMEA", "APAC"]
    for line in layout.splitlines():
        assert list(Path().glob(re.sub(r"-\w{8}/", "-????????/", line.split()[0]))), line
    exec(function, {})
    assert "Electronics in APAC." in capsys.readouterr().out
    before, after = shell(cache)
    assert re.search(r"Cached runs: +3 ", before) and re.search(r"Cached runs: +0 ", after)


@runs("docs/papermill.md", "papermill")
def test_papermill(given, report):
    listing, *reruns = given[0].splitlines()
    assert "region" in shell(listing)[0]
    for line in reruns:
        shell(line)
        assert "Electronics in APAC." in answer_in("out.ipynb")
        Path("out.ipynb").unlink()


@runs("docs/sharing.md", "modelnb export", "pytest")
def test_sharing(given, report):
    *_, replayed, tested = shell("".join(given))
    assert "pandas==" in Path("requirements.txt").read_text() and "pandas==" in Path("Dockerfile").read_text()
    assert "reproduced" in replayed and "1 passed" in tested


@runs("docs/graph.md", "modelnb explain")
def test_explain_and_tidy(given, report):
    shell(*given)
    assert modelnb.replay("final.ipynb").verdict == "reproduced"


@runs("docs/audit.md", "modelnb audit", "Cell 1")
def test_audit(given):
    code = """import pandas as pd
orders = pd.DataFrame({"shop": [1, 1, 2, 2, 3, 3], "amount": [10, 20, 30, 40, 50, 60]})
joined = orders.merge(pd.DataFrame({"shop": [1, 2, 3, 3]}))
print(joined.amount.sum())"""
    write_notebook("orders.ipynb", code)
    printed = re.sub(r"\(\w+, `", "(`", *shell(given[0]))
    assert re.sub(r"finding \w+:", "finding 5c1e07ab:", printed).startswith(given[1])


@runs("docs/reports.md", "modelnb report")
def test_reports(given, report):
    shell(*given)
    assert "Garden in EMEA." in Path("report.html").read_text() and Path("report.pdf").read_bytes().startswith(b"%PDF")
    assert "Electronics in APAC." in Path("out/index.html").read_text()


@runs("docs/trace.md", "modelnb trace", "modelnb export")
def test_the_trace(given, report):
    latest, turn, full, as_json, _ = shell("".join(given))
    assert latest == turn and "You are a data analyst" in full and "You are a data analyst" not in turn
    assert {"trace", "totals", "events"} <= set(json.loads(as_json))
    assert json.loads(Path("turns.jsonl").read_text())["messages"][-1]["weight"] == 1


@runs("docs/expectations.md", "with expect_table", "UnexpectedTable", "modelnb record")
def test_expectations(given, report):
    Path("check.py").write_text(given[0])
    table = pandas.DataFrame({"region": ["AMER", "APAC", "EMEA", "EMEA"] * 50, "order": range(200)})
    with pytest.raises(ValueError, match="march") as refused:
        runpy.run_path("check.py", {"expect_table": expect_table, "df": table, "data_path": "march.csv"})
    assert f"UnexpectedTable: {refused.value}\n" == given[1]
    Path("sales.csv").write_text("".join(Path("sales.csv").read_text().splitlines(keepends=True)[:12]))
    shell(given[2])
    assert "expect.rows(11)" in cells(read("report.ipynb"), "expectations")[0].source


@runs("docs/settings.md", "modelnb config")
def test_settings(given):
    shell(*given, stdin="a-made-up-key\n")
    assert tomllib.loads(config_file().read_text()) == {"api_key": "a-made-up-key"}


@runs("docs/tools.md", "# shop.py", "modelnb config", "from modelnb_tools")
def test_a_tool_of_ones_own(given):
    module, commands, call = given
    Path("shop.py").write_text(module)
    assert "Today's price of an item." in shell(commands)[-1]
    assert as_cells(call) == ["2.5"]


@pytest.mark.skipif(not postgres.PROGRAMS, reason=postgres.MISSING)
@runs("docs/databases.md", "# config.toml", "from modelnb_tools")
def test_a_database(given, monkeypatch):
    config, query = given
    monkeypatch.setenv("WAREHOUSE_PASSWORD", postgres.PASSWORD)
    with postgres.Postgres() as server:
        server.run("create table orders (id int, day date, region text)")
        server.run("insert into orders values (1, '2023-05-01', 'EMEA'), (2, '2024-05-01', 'APAC')")
        configure(filled(config, address=("db.example.com/sales", f"127.0.0.1:{server.port}/postgres")))
        [table] = as_cells(query)
    assert "APAC" in table and "EMEA" not in table


@runs("docs/documents.md", "# config.toml", "from modelnb_tools")
def test_search_and_fetch(given, tmp_path):
    config, calls = given
    (folder := tmp_path / "handbook").mkdir()
    (folder / "policy.md").write_text("# Policy\n\nWe ship daily.\n\n## Refunds\n\nA refund is paid\nwithin a week.\n")
    (folder / "rates.csv").write_text("day,rate\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        configure(filled(config, folder=("~/handbook", str(folder)), host=("data.example.org", host)))
        calls = filled(calls, host=("https://data.example.org", f"http://{host}"))
        # Each call is followed by its result, as a comment in which "…" stands for more text.
        parts = re.split(r"(?m)^# (.*)\n", calls)
        try:
            results = as_cells(*parts[:-1:2])
        finally:
            server.shutdown()
    for result, promised in zip(results, parts[1::2], strict=True):
        assert re.fullmatch(re.escape(promised).replace("…", ".*"), json.dumps(ast.literal_eval(result)))


@runs("docs/mcp.md", '{"mcpServers"')
@synchronous
async def test_serving_mcp(given, project):
    from mcp import Client, StdioServerParameters

    entry = json.loads(filled(*given, folder=("/path/to/project", str(project))))["mcpServers"]["modelnb"]
    own = {name: value for name, value in os.environ.items() if name.startswith("XDG_")}
    async with Client(StdioServerParameters(**entry, env=own | {"PATH": f"{BIN}:{os.defpath}"})) as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
    assert names == {"open", "step", "answer", "undo", "wait", "close", "ask", "record", "replay", "batch", "audit"}


WIKI = """
import socket, sys, uvicorn
from mcp_sdk_server import MCPServer, guarded

wiki = MCPServer("wiki")
wiki.tool("search")(lambda query: query)
wiki.tool("get-page")(lambda title: f"All about {title}")
listener = socket.socket(fileno=int(sys.argv[1]))
uvicorn.Server(uvicorn.Config(guarded(wiki.streamable_http_app()), log_level="error")).run([listener])
"""


@runs("docs/workbooks.md", "df = read_sheet_table(")
def test_the_loader_of_a_workbook_is_as_shown(given, tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Jan"
    for row in [["Sales"], [], ["region", "zip", "amount", "share"], ["EMEA", 501, 1.5, 0.2], ["APAC", 10001, 2, 0.8]]:
        sheet.append(row)
    for row in (4, 5):
        sheet[f"B{row}"].number_format, sheet[f"D{row}"].number_format = "00000", "0%"
    book.save(tmp_path / "sales.xlsx")
    assert given[0].strip() in load(tmp_path / "sales.xlsx").source


@runs("docs/mcp.md", "[mcp.shop]", "from modelnb_tools")
def test_other_servers_tools(given, monkeypatch):
    config, call = given
    for name in ("SHOP_KEY", "WIKI_TOKEN", "TOKEN"):
        monkeypatch.setenv(name, "a-made-up-token")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        number = listener.fileno()
        with subprocess.Popen([sys.executable, "-c", WIKI, str(number)], cwd=ROOT / "tests", pass_fds=[number]) as wiki:
            try:
                shop = "/path/to/shop_server.py", str(ROOT / "tests/mcp_sdk_server.py")
                address = "https://wiki.example.com", f"http://127.0.0.1:{listener.getsockname()[1]}"
                configure(filled(config, python=('"python"', json.dumps(sys.executable)), shop=shop, wiki=address))
                assert as_cells(call, "wiki_get_page(title='tea')") == ["5.0", "'All about tea'"]
            finally:
                wiki.kill()


@pytest.mark.parametrize("page", PAGES)
def test_each_block_is_run_or_has_a_reason(page):
    openings = tuple(opening for own, opening in (*RUN, *NOT_RUN) if own == page)
    assert [text for text in blocks(page) if not text.startswith(openings)] == []
    assert [each for each in openings if not any(text.startswith(each) for text in blocks(page))] == []


def anchors(page):
    found = tokens(page)
    titles = [found[index + 1].content for index, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """Each one's file and anchor."""
    targets = [each.attrs.get("href") or each.attrs["src"] for each in inline(page, "link_open", "image")]
    parts = [target.partition("#") for target in targets if "://" not in target]
    return [(((ROOT / page).parent / path).resolve() if path else ROOT / page, anchor) for path, _, anchor in parts]


@pytest.mark.parametrize("page", ALL_PAGES)
def test_links_lead_somewhere(page):
    assert [
        (path, name) for path, name in links(page) if not path.exists() or (name and name not in anchors(path))
    ] == []


def test_the_readme_lists_every_page():
    assert {ROOT / page for page in ALL_PAGES[1:]} <= {path for path, _ in links("README.md")}


def commands_of(command):
    actions = [each for each in command._actions if isinstance(each, argparse._SubParsersAction)]
    return actions[0].choices if actions else {}


def flags_of(command):
    own = {flag for action in command._actions for flag in action.option_strings}
    return own.union(*map(flags_of, commands_of(command).values()))


@pytest.mark.parametrize("page", ALL_PAGES)
def test_what_a_page_names_exists(page):
    flags = {name: flags_of(command) for name, command in commands_of(parser()).items()}
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    targets = re.findall(r"(?m)^(\w+):", (ROOT / "Makefile").read_text())
    for code in code_in(page):
        words = code.partition(" #")[0].split()
        match words:
            case ["modelnb", name, *rest] if name.isalpha():
                assert {word for word in rest if re.fullmatch(r"--?[a-z][a-z-]*", word)} <= flags[name], code
            case ["make", target, *_]:
                assert target in targets, code
            case [path] if re.match(r"(tests|kernel|docs|binder|extension|\.ci)/", path):
                assert (ROOT / path).exists(), code
        assert set(",".join(re.findall(r'"\.\[(.+?)\]"', code)).split(",")) <= {"", *extras}, code
        assert set(re.findall(r"\bMODELNB_[A-Z_]*[A-Z]\b", code)) <= set(map(variable_of, SETTINGS)), code


def test_the_manual_names_every_command_flag_setting_and_extra():
    code = "\n".join(each for page in PAGES for each in code_in(page))
    assert [name for name in commands_of(parser()) if f"modelnb {name}" not in code] == []
    assert {flag for flag in flags_of(parser()) if flag.startswith("--")} <= set(re.findall(r"--[a-z-]+", code))
    assert set(SETTINGS) <= set(code_in("docs/settings.md"))
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(extras) <= set(code_in("docs/install.md"))


def test_the_architecture_names_real_code():
    package = ROOT / "kernel/modelnb"
    nodes = [node for path in package.rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    names = {node.name for node in nodes if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef)}
    classes = (node for node in nodes if isinstance(node, ast.ClassDef))
    names |= {f"{each.name}.{member.name}" for each in classes for member in each.body if hasattr(member, "name")}
    for code in (each.content for each in inline("docs/architecture.md", "code_inline")):
        if re.fullmatch(r"[\w/]+(/|\.py)", code):
            assert (package / code).exists() or (ROOT / code).exists(), code
        elif re.fullmatch(r"[A-Z]\w+(\.\w+)?|[a-z]+(_[a-z]+)+", code) and code != "real_model":
            assert code in names, code
    loop = textwrap.indent(block("docs/architecture.md", "while not"), " " * 8)
    assert loop in (package / "agent/loop.py").read_text()
