import asyncio
import contextlib
import json
import random
import re
import shutil
import sqlite3
from pathlib import Path

import nbformat
import pandas as pd
import pytest

import modelnb
from modelnb.config import load_settings
from modelnb.guest.profiles import profile
from modelnb.notebook import edits, expectation_cells, expectations, profiles, questions
from modelnb.notebook.cells import role_of
from modelnb.notebook.expand import expand_cells
from modelnb.notebook.helpers import expectations as helper
from modelnb.proof.record import record
from modelnb.turn.actions import Action, Proposal
from modelnb.turn.door import Door, Request
from modelnb.turn.turn import Author, Turn
from shortcuts import made_once
from support import answer, ask, cells, command, editing, fence, python, read, roles, shown

STEP = python('total = df[df["region"] == region]["amount"].sum()\ndf["units"] *= 1000\ndel df["secret"]')
REPLIES = [fence("parameters", 'region = "EMEA"') + "\n" + STEP, answer("{{ total }}")]


def write_sales(rows=300, scale=1, regions=("EMEA", "APAC"), path="sales.csv"):
    chance = random.Random(rows)
    lines = (
        f"{regions[row % len(regions)]},{chance.randint(4000, 8000) * scale / 100},{chance.randint(10, 30)},"
        f"{chance.choice(['Toys', 'Books'])},x{row}\n"
        for row in range(rows)
    )
    Path(path).write_text("region,amount,units,category,secret\n" + "".join(lines))


def _first_report():
    write_sales()
    step = python('total = df[df["region"] == region]["amount"].sum()\ndf = df.iloc[:50]')
    ask([fence("parameters", 'region = "EMEA"') + "\n" + step, answer("{{ total }}")], data="sales.csv")


@pytest.fixture
def report(project, tmp_path):
    made_once(_first_report, tmp_path)
    return Path("report.ipynb")


async def ask_in(door, text, data=(), **settings):
    """Return what the author is told of the variables and the data."""
    request = Request("And then?", load_settings(proof="never", **settings), [Path(each) for each in data])
    async with Turn(request, door, Author("test")) as turn:
        opening = await turn.begin()
        told = "\n".join([turn.view.variables(opening.variables), *opening.data_notes])
        await turn.submit(Proposal(Action("answer", text)))
    return told


def follow_up(shared, text, **options):
    return shared.run(ask_in(Door(shared.live, shared.door.notebook, shared.door.ran), text, **options))


def lines_in(notebook):
    found = (line.strip() for cell in cells(notebook, "expectations") for line in cell.source.splitlines())
    return [line for line in found if line.startswith("expect.")]


def test_lines_come_from_the_table_as_it_was_loaded(shared):
    write_sales()
    _, notebook, told = shared.ask(REPLIES, data="sales.csv")
    assert roles(notebook)[2:5] == ["loader", "expectations", "question"]
    assert "expect.rows(300)" in lines_in(notebook)
    assert 'expect.numbers("units", usual=(1' in "".join(lines_in(notebook))
    assert 'expect.text("secret")' in lines_in(notebook)
    assert "category" not in cells(notebook, "expectations")[0].source + json.dumps(notebook.metadata)
    assert "expect" not in told[1]


def test_a_table_that_is_only_looked_at_has_no_lines(shared):
    write_sales()
    write_sales(path="other.csv")
    replies = [python("df_other.head()"), answer("{{ len(df) }}")]
    _, notebook, _ = shared.ask(replies, data=["sales.csv", "other.csv"])
    assert roles(notebook)[2:6] == ["loader", "expectations"] * 2
    assert ["expect.rows" in cell.source for cell in cells(notebook, "expectations")] == [True, False]


def test_a_turn_that_is_cut_short_keeps_lines_for_its_steps(shared):
    write_sales()
    with shared.turn(data="sales.csv") as submit:
        submit("python", "total = df.amount.sum()")
        submit("python", "df.units.sum() / missing")
    assert [line[:23] for line in lines_in(shared.notebook) if '"' in line] == ['expect.numbers("amount"']


def test_undoing_takes_out_what_nothing_uses_any_more(shared):
    write_sales()
    shared.ask([python("df.groupby('region').amount.sum()"), answer("{{ df.units.sum() }}")], data="sales.csv")
    document = shared.door.notebook

    def remove(role):
        document["cells"] = [cell for cell in document["cells"] if role_of(cell) != role]
        edits.apply(document, expectations.without_unused(document))
        return "".join(lines_in(shared.notebook))

    left = remove("answer")
    assert 'expect.each("region", has=["amount"])' in left and "units" not in left + json.dumps(document["metadata"])
    assert remove("step") == "" and "pass" in cells(shared.notebook, "expectations")[0].source
    remove("loader")
    assert "expectations" not in [*roles(shared.notebook), *document["metadata"]["modelnb"]]


def test_each_table_of_a_file_is_named_and_one_without_a_total_must_stay_so(shared):
    with contextlib.closing(sqlite3.connect("shop.db")) as database, database:
        for table in ("costs", "sales"):
            database.execute(f"create table {table} (item text, amount real)")
            database.executemany(f"insert into {table} values (?, ?)", zip("abcd", (3, 5, 8, 13), strict=True))
    _, notebook, _ = shared.ask([answer("{{ df_sales.amount.sum() }}")], data="shop.db")
    with contextlib.closing(sqlite3.connect("shop.db")) as database, database:
        database.execute("delete from costs")
        database.execute("insert into sales values ('Total', 29)")
    code = [*cells(notebook, "loader"), *cells(notebook, "expectations")]
    _, unused, used = (shared.run(shared.live.kernel.run(cell.source)) for cell in code)
    assert unused.status == "ok" and len(used.outputs[-1]["traceback"]) == 1
    assert "shop.db, table 'sales' is not what this notebook was written for.\n- Row 5 is a total" in shown(
        used.outputs
    )


def test_a_turn_is_expanded_with_the_lines_that_it_added_to_an_earlier_one(shared):
    write_sales()
    shared.ask([answer("{{ df.amount.sum() }}")], data="sales.csv")
    document, asked = shared.door.notebook, []

    def keep_as_output(own):
        data = {questions.TURN_TYPE: json.loads(json.dumps(questions.as_data("%%ask", document, own)))}
        asked.append(nbformat.v4.new_code_cell("%%ask", outputs=[nbformat.v4.new_output("display_data", data)]))

    keep_as_output(document["cells"][2:])
    count = len(document["cells"])
    shared.run(ask_in(Door(shared.live, document, shared.door.ran), "{{ df.units.sum() }}"))
    keep_as_output(document["cells"][count:])
    expanded = nbformat.v4.new_notebook(cells=asked)
    assert expand_cells(expanded, ()) == (2, {})
    expanded = nbformat.from_dict(expanded)
    assert roles(expanded) == roles(shared.notebook) and lines_in(expanded) == lines_in(shared.notebook)
    assert "units" in expanded.metadata.modelnb.expectations.df.columns


def test_a_column_far_out_in_a_wide_table_gets_its_line(shared):
    rows = [[f"c{column}x" for column in range(320)], *([str(row)] * 320 for row in (11, 17, 13))]
    Path("wide.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    _, notebook, _ = shared.ask([answer("{{ df.c315x.sum() }}")], data="wide.csv")
    assert lines_in(notebook)[-1].startswith('expect.numbers("c315x"')


def test_a_table_does_not_take_the_variable_of_one_that_was_deleted(shared):
    write_sales()
    write_sales(path="other.csv", rows=40)
    shared.ask([python("n = len(df)\ndel df"), answer("{{ n }}")], data="sales.csv")
    follow_up(shared, "{{ len(df_other) }}", data=["other.csv"])
    assert {"expect.rows(300)", "expect.rows(40)"} <= set(lines_in(shared.notebook))


def test_an_answer_on_a_whole_table_shows_the_doubts_of_columns_that_come_later(shared):
    write_sales()
    _, notebook, _ = shared.ask([answer("{{ df.isna().sum().sum() }}")], data="sales.csv")
    assert cells(notebook, "answer")[0].source.endswith("\nshow_table_notes()")


def test_under_schema_an_earlier_loader_gives_away_no_doubtful_header(shared):
    Path("people.csv").write_text("Ann Lee,Rome\nBob Ray,Oslo\nCy Young,Bern\n")
    shared.ask([python("copy = df.copy()"), answer("{{ len(copy) }}")], data="people.csv")
    assert "Ann Lee" in follow_up(shared, "{{ len(df) }}", data=["people.csv"])
    told = follow_up(shared, "{{ len(df) }}", data=["people.csv"], privacy="schema")
    assert "`df` is a DataFrame" in told and "Ann Lee" not in told


def test_under_schema_an_earlier_loader_gives_its_notes_and_no_comment_of_the_users(shared):
    Path("rates.csv").write_text("item,rate\na,5%\nb,7%\nc,9%\n")
    shared.ask([answer("{{ len(df) }}")], data="rates.csv")
    assert "Percentages" in follow_up(shared, "{{ len(df) }}", data=["rates.csv"], privacy="schema")
    next(cell for cell in shared.door.notebook["cells"] if role_of(cell) == "loader")["source"] += "\n# Ann has 7%."
    assert "Ann" not in follow_up(shared, "{{ len(df) }}", data=["rates.csv"], privacy="schema")


@pytest.mark.parametrize("indent", ["    ", "\t"])
def test_accepting_keeps_our_line_beside_one_that_the_user_has_added(shared, indent):
    write_sales()
    shared.ask([answer("{{ df.groupby('region').amount.sum().max() }}")], data="sales.csv")
    document, before = shared.door.notebook, lines_in(shared.notebook)
    mine = ['expect.column("amount")', 'expect.each("region", has=["units"])']
    (block,) = expectation_cells.blocks_of(document)
    block.cell["source"] = "\n    ".join([block.cell["source"], *mine]).replace("    ", indent)
    document["cells"].append(dict(nbformat.v4.new_code_cell("df.category.nunique()")))
    (table,) = expectation_cells.tables_of(document, expectation_cells.loaders_of(document)[0])
    found = profiles.read(profile(pd.read_csv("sales.csv"), vars(helper), totals=False))
    edits.apply(document, expectations.accepted(document, table, found, (), ""))
    (block,) = expectation_cells.blocks_of(document)
    assert len(block.lines) > len(before + mine) and lines_in(shared.notebook)[: len(before + mine)] == before + mine


def test_accepting_says_so_if_it_cannot_rewrite_a_cell(report):
    with editing(report) as notebook:
        cell = cells(notebook, "expectations")[0]
        cell.source = cell.source.replace("expect_table(df,", "expect_table(df.dropna(),")
    write_sales(scale=100)
    result = modelnb.record(report, in_place=True, accept=True)
    assert result.input_changes and cells(read(report), "expectations")[0].source == cell.source
    assert "Nothing was accepted in" in "".join(result.notes) and "Accepted:" not in "".join(result.notes)


def test_once_a_format_1_notebook_is_accepted_its_answers_show_changes(project):
    for name in ("asked.ipynb", "sales.csv"):
        shutil.copy(Path(__file__).parents[1] / "released/format-1/project" / name, name)
    modelnb.record("asked.ipynb", in_place=True, accept=True)
    sales = pd.read_csv("sales.csv")
    sales.assign(amount=sales.amount * 1000).to_csv("sales.csv", index=False)
    assert "the values of 'amount'" in modelnb.record("asked.ipynb", in_place=True).input_changes[0]
    assert ["Input changed" in shown(cell.outputs) for cell in cells(read("asked.ipynb"), "answer")] == [True, True]


def test_a_later_question_adds_lines_for_its_columns_only(report):
    before = lines_in(read(report))
    write_sales(rows=400, regions=["EMEA", "AMER"])
    result, notebook, told = ask([answer("{{ df.units.sum() }} in 300 rows")] * 2, privacy="schema")
    assert result.verdict == "reproduced" and result.unsupported_numbers == ["300"]
    assert len(cells(notebook, "expectations")) == 1 and lines_in(notebook)[: len(before)] == before
    assert [line[:22] for line in lines_in(notebook)[len(before) :]] == [
        'expect.numbers("units"',
        'expect.each("region", ',
    ]
    assert "no longer has 'APAC'" in shown(cells(notebook, "expectations")[0].outputs)
    assert "APAC" not in "".join(told) and "expect" not in "".join(told)


def test_an_edited_cell_stays_as_it_is_and_a_deleted_line_stays_out(report):
    with editing(report) as notebook:
        cell = cells(notebook, "expectations")[0]
        cell.source = "\n".join(line for line in cell.source.splitlines() if '"amount"' not in line)
    replies = [python("import uuid\nn = uuid.uuid4().int * df.category.nunique()\nn"), answer("{{ n }}")]
    result, notebook, _ = ask([*replies, answer("{{ (df.units * df.amount).sum() }}")])
    first, second = cells(notebook, "expectations")
    assert result.verdict == "reproduced" and first.source == cell.source
    assert roles(notebook)[2:5] == ["loader", "expectations", "expectations"]
    assert '"units"' in second.source and '"amount"' not in second.source and "category" not in second.source


def test_a_damaged_table_stops_any_kernel_until_it_is_accepted(report):
    with editing(report) as notebook:
        cell = cells(notebook, "expectations")[0]
        cell.source = re.sub(r".*no_copies.*\n", "", cell.source).replace("rows(300)", "rows(290)")
        cell.source += '\n    expect.column("units")  # mine\n    assert len(df.columns) == 5'
        cells(notebook, "parameters")[0].source += '\nregion = "APAC"'
    write_sales(rows=30, scale=100)
    stock = command("execute", "--kernel_name=python3", report, program="jupyter")
    assert "It has 30 rows, where it had 290. See line 3: expect.rows(290)" in stock.stderr
    refused = command("record", report, "--in-place")
    assert refused.returncode == 1 and "sales.csv is not what" in refused.stderr and "--accept" in refused.stderr
    done = command("record", report, "--in-place", "--accept", "--json")
    assert done.returncode == 0 and json.loads(done.stdout)["input_changes"] == []
    assert "Accepted: sales.csv: the values of 'amount'" in done.stdout
    source = cells(read(report), "expectations")[0].source
    assert "    # Before --accept: expect.rows(290)\n    expect.rows(30)\n" in source and "no_copies" not in source
    assert source.endswith('expect.column("units")  # mine\n    assert len(df.columns) == 5')
    assert "'APAC'" in cells(read(report), "answer")[0].source


def test_a_loader_without_expectations_gets_them_only_by_accept(report):
    before = lines_in(read(report))
    with editing(report) as notebook:
        notebook.cells.remove(cells(notebook, "expectations")[0])
    asyncio.run(record(report, Path("deleted.ipynb"), load_settings(), accept=True))
    assert not cells(read("deleted.ipynb"), "expectations")
    with editing(report) as notebook:
        del notebook.metadata.modelnb["expectations"]
    asyncio.run(record(report, report, load_settings(), accept=True))
    assert lines_in(read(report)) == before and modelnb.replay(report).verdict == "reproduced"
