"""The tool `audit` of `modelnb mcp`."""

import json
from pathlib import Path

import pytest

from findings_notebooks import REASON, REPLIES, write_tables
from mcp_client import call, code_of, served
from support import ask, synchronous, write_notebook


@pytest.fixture
def notebook(project):
    Path("pay.csv").write_text("name,pay\n" + "".join(f"p{n},{700 + n}\n" for n in range(11)) + "Zebulon,-9999\n")
    load = "import pandas as pd\ndf = pd.read_csv('pay.csv')"
    write_notebook("a.ipynb", load, "top = df.name[df.pay.idxmin()]\ndf.to_csv(f'outputs/{top}.csv')", "print(top)")


@synchronous
async def test_a_client_gets_the_findings_and_cannot_accept_one(notebook):
    async with served() as client:
        (finding,) = (await call(client, "audit", notebook="a.ipynb"))["findings"]
        assert await code_of(client, "audit", notebook="a.ipynb", accept=finding["id"]) == "usage"
        assert await code_of(client, "audit", notebook="../a.ipynb") == "outside-folder"
    assert (finding["kind"], finding["moves"][-1]["old"], finding["moves"][-1]["new"]) == (
        "placeholder",
        "Zebulon",
        "p0",
    )


@synchronous
async def test_under_schema_it_gives_no_value(notebook):
    write_notebook("fails.ipynb", "int(open('pay.csv').readlines()[-1])")
    seen = []
    async with served(MODELNB_PRIVACY="schema") as client:
        result = await call(client, "audit", seen, notebook="a.ipynb")
        failed = await call(client, "audit", seen, notebook="fails.ipynb")
    (finding,) = result["findings"]
    assert (finding["kind"], finding["moves"][-1]["expression"]) == ("placeholder", "print(top)")
    assert failed["error"]["code"] == "cell-failed" and "cell 1 " in failed["error"]["message"]
    assert not [value for value in ("Zebulon", "9999", "p0") if value in json.dumps([result, failed, seen])]


@synchronous
async def test_record_gives_its_findings_and_under_schema_none_of_their_values(project):
    ask(REPLIES, "What is the total?", data=write_tables(project))
    async with served(MODELNB_PRIVACY="schema") as client:
        result = await call(client, "record", notebook="report.ipynb", output="new.ipynb")
    (finding,) = result["findings"]
    assert (finding["kind"], finding["moves"][0]["expression"]) == ("join-repeats", "total")
    assert not [value for value in ("7800", "7,800", "3 rows", REASON) if value in json.dumps(result)]
