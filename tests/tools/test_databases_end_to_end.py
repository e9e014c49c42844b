"""A question answered from a real PostgreSQL, through the sandbox."""

import json
import os
from pathlib import Path

import pytest

import modelnb
from postgres import MISSING, PROGRAMS, Postgres
from shortcuts import command_here
from support import answer, ask, cells, editing, fence, python, read, shown, write_notebook

pytestmark = pytest.mark.xdist_group("warehouse")
QUERY = "select sum(amount) as total from sales where region = $region"
STEP = fence("parameters", "region = 'EMEA'") + "\n" + fence("sql warehouse", QUERY)
ANSWER = answer("{{ region }} sold {{ result.total[0] }}.")
TABLE = """
drop table if exists sales;
create table sales (region text, amount numeric(10, 2), day date, units int, paid bool);
insert into sales values ('EMEA', 10.5, '2024-01-05', 1, true), ('EMEA', 30, '2024-02-01', null, null),
    ('APAC', 99, '2024-03-01', 3, false);
"""


@pytest.fixture(scope="module")
def server():
    if not PROGRAMS:
        pytest.skip(MISSING)
    with Postgres() as server:
        server.run("alter role analyst set log_statement = 'all'")
        yield server


@pytest.fixture
def config(server, project, isolated_user):
    if not server.process:
        server.start()
    server.run(TABLE)
    path = Path(os.environ["XDG_CONFIG_HOME"], "modelnb", "config.toml")
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'[databases.warehouse]\nurl = "{server.url()}"\n')
    return path


def replayed(*options):
    return json.loads(command_here("replay", "report.ipynb", "--json", *options).stdout)


def test_an_answer_replays_without_the_server_or_the_config_and_in_another_layout(server, config):
    result, _, messages = ask([STEP, ANSWER], proof="always")
    assert (result.answer, result.verdict) == ("EMEA sold 40.5.", "reproduced")
    assert "sales(region text, amount numeric(10, 2)" in "".join(messages)
    server.stop()
    assert modelnb.replay("report.ipynb").verdict == "reproduced"
    config.unlink()
    with editing("report.ipynb") as notebook:
        (step,) = cells(notebook, "step")
        assert QUERY in step.source
        step.source = step.source.replace(QUERY, "SELECT SUM( amount ) AS total  FROM sales WHERE region=$region;")
    server.start()
    server.run("delete from sales")
    result = modelnb.replay("report.ipynb")
    assert result.verdict == "reproduced", result.describe()


def test_a_changed_table_shows_in_a_sweep_and_as_cause_data(server, config):
    ask([python('from modelnb_tools import sql\nsql("warehouse", "select 1 as same_for_all")'), STEP, ANSWER])
    assert replayed("--fresh-tools")["verdict"] == "reproduced"
    server.run("update sales set amount = amount + 1")
    changed = replayed("--fresh-tools")
    assert (changed["verdict"], changed["causes"]) == ("differs", ["data"])

    log = server.folder / "log"
    before = log.read_text().count("same_for_all")
    swept = modelnb.batch("report.ipynb", {"region": ["EMEA", "APAC"]}, output="out", jobs=2)
    assert [run.answer.splitlines()[0] for run in swept.runs] == ["EMEA sold 42.5.", "APAC sold 100.0."]
    assert log.read_text().count("same_for_all") == before + 1


def test_types_reach_pandas_and_a_refused_write_leaves_the_kernel_alive(server, config):
    write_notebook(
        "own.ipynb",
        "from modelnb_tools import sql\nsql('warehouse', 'with a as (delete from sales returning 1) select 1')",
        "import datetime\nday = datetime.date(2024, 1, 1)\n"
        "frame = sql('warehouse', 'select * from sales where day > $day', {'day': day})\n"
        "print(len(frame), frame.day.dt.month.max(), *frame.dtypes[['amount', 'units', 'paid']])",
    )
    modelnb.record("own.ipynb", in_place=True, allow_errors=True)
    refused, typed = read("own.ipynb").cells[-2:]
    assert "only reads" in refused.outputs[0].evalue
    assert shown(typed.outputs).split() == ["3", "3", "float64", "Int64", "boolean"]


def test_the_password_is_in_no_notebook_prompt_trace_or_error(server, config, project, monkeypatch):
    monkeypatch.setenv("WRONG_PASSWORD", "zebra-crossing")
    with config.open("a") as file:
        file.write(f'[databases.locked]\nurl = "{server.url(password=None)}"\npassword_env = "WRONG_PASSWORD"\n')
    steps = [fence("sql locked", "select 1"), python("import os\nprint(dict(os.environ))"), STEP]
    _, _, messages = ask([*steps, ANSWER])
    trace = command_here("trace", "report.ipynb", "--full", "--json").stdout
    assert "password authentication failed" in "".join(messages) and "password authentication failed" in trace
    folders = [project, Path(os.environ["XDG_STATE_HOME"]), Path(os.environ["XDG_CACHE_HOME"], "modelnb", "store")]
    files = [path.read_bytes().decode("latin-1") for top in folders for path in top.rglob("*") if path.is_file()]
    assert not [text for text in [*messages, trace, *files] if "zebra" in text or "tr0ub4dor" in text]
