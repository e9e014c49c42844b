import contextlib
import datetime as dt
import json
import socket
import sqlite3
import subprocess
import sys
import time
import traceback
from decimal import Decimal
from urllib.parse import quote

import psutil
import pyarrow as pa
import pytest
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from modelnb.errors import InputError, UnavailableError
from modelnb.tools.sources.databases import load
from modelnb.tools.sources.databases.statement import prepare
from modelnb.tools.tool import Limits, ToolError
from postgres import MISSING, PASSWORD, PROGRAMS, Postgres, free_port
from support import wait_until

pytestmark = pytest.mark.xdist_group("databases")
LIMITS = Limits(seconds=20, size=20_000_000)
TABLES = """
create table regions (name text primary key);
create table sales (id integer primary key, region text references regions(name), day date, amount numeric(10, 2),
    paid boolean);
create view big_sales as select id, amount from sales where amount > 20;
insert into regions values ('EMEA'), ('APAC');
insert into sales values (1, 'EMEA', '2024-01-05', 10.5, true), (2, 'EMEA', '2024-02-01', 30, false),
    (3, 'APAC', '2024-03-01', 99, null);
"""
EXTRAS = """
create sequence counter; grant all on counter to analyst;
create extension dblink; create extension tablefunc;
create type mood as enum ('glad', 'sad');
create schema other; create table other."Odd Name" (feeling mood, at timestamptz);
create function wipe() returns int language sql security definer as 'delete from sales returning 1';
create function twice(n int) returns int language plpgsql as 'begin return 2 * n; end';
create function peek(path text) returns text language sql as 'select pg_read_file(path)';
create function linger() returns text language sql
    as $$select pg_advisory_lock(7); select set_config('app.left', 'behind', false)$$;
"""


def tool_for(url, **settings):
    (tool,) = load({"shop": {"url": url, **settings}}, LIMITS)
    return tool


def asker(url, **settings):
    tool = tool_for(url, **settings)
    return lambda query, **values: tool.run(
        tool.check({"database": "shop", "query": query, "parameters": values}), None
    )


def refusal(ask, query, **values):
    with pytest.raises(ToolError) as caught:
        ask(query, **values)
    return str(caught.value)


def first(table):
    return table.column(0).to_pylist()


@pytest.fixture(scope="module")
def server():
    if not PROGRAMS:
        pytest.skip(MISSING)
    with Postgres() as server:
        server.run(TABLES + EXTRAS)
        yield server


@pytest.fixture(scope="module")
def postgres(server):
    return asker(server.url())


@pytest.fixture
def file(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "my shop.db")) as connection:
        connection.executescript(TABLES)
    return tmp_path / "my shop.db"


@pytest.fixture(params=["postgresql", "sqlite"])
def url(request):
    if request.param == "sqlite":
        return f"sqlite:///{request.getfixturevalue('file')}"
    return request.getfixturevalue("server").url()


def test_the_tool_reads_and_outlasts_the_longest_timeout(file):
    (tool,) = load({"a": {"url": f"sqlite:///{file}"}, "b": {"url": f"sqlite:///{file}", "timeout": 90}}, LIMITS)
    assert (tool.name, tool.effect, tool.seconds) == ("sql", "read", 100)
    assert list(tool.schema["properties"]) == ["database", "query", "parameters"]
    with pytest.raises(ToolError, match="Use one of: a, b"):
        tool.run({"database": "c", "query": "select 1"}, None)
    assert load({}, LIMITS) == []


def test_columns_keep_their_types_with_and_without_rows(url):
    ask = asker(url)
    table = ask("select * from sales order by id; -- all")
    assert table.schema.types == [pa.int64(), pa.string(), pa.date32(), pa.float64(), pa.bool_()]
    assert table.to_pylist()[0] == {"id": 1, "region": "EMEA", "day": dt.date(2024, 1, 5), "amount": 10.5, "paid": True}
    assert ask("select * from sales where id = 3").schema == table.schema
    assert ask("select * from sales where id = $id", id=0).schema == table.schema
    assert ask("select id, id, 1 as id_2 from sales").column_names == ["id", "id_3", "id_2"]


@pytest.mark.parametrize(
    ("expression", "kind", "value"),
    [
        ("1::smallint", pa.int64(), 1),
        ("0.1::float8 + 0.2", pa.float64(), 0.1 + 0.2),
        ("'2024-01-05 10:00:00.5'::timestamp", pa.timestamp("us"), dt.datetime(2024, 1, 5, 10, 0, 0, 500000)),
        ("'2024-01-05 10:00+02'::timestamptz", pa.timestamp("us", "UTC"), dt.datetime(2024, 1, 5, 8, tzinfo=dt.UTC)),
        ("'10:30'::time", pa.time64("us"), dt.time(10, 30)),
        ("'1 day 2 hours'::interval", pa.duration("us"), dt.timedelta(hours=26)),
        ("100 / 3.0", pa.float64(), 100 / 3),
        ("'Infinity'::numeric", pa.float64(), float("inf")),
        ("1.5::numeric(38, 18)", pa.float64(), 1.5),
        ("12345678901234567890.12", pa.decimal128(38, 2), Decimal("12345678901234567890.12")),
        ("0.123456789012345678::numeric(30, 18)", pa.decimal128(38, 18), Decimal("0.123456789012345678")),
        ("repeat('7', 50)::numeric", pa.decimal256(76, 0), Decimal("7" * 50)),
        ("repeat('7', 400)::numeric", pa.string(), "7" * 400),
        ("'Zoë ☃'", pa.string(), "Zoë ☃"),
        ("md5('')::uuid", pa.string(), "d41d8cd9-8f00-b204-e980-0998ecf8427e"),
        ("""'{"a":[1]}'::jsonb""", pa.string(), '{"a": [1]}'),
        ("'glad'::mood", pa.string(), "glad"),
        ("row(1, 'a')", pa.string(), "(1,a)"),
        (r"'\x00ff'::bytea", pa.binary(), b"\0\xff"),
        ("array[1, null]", pa.list_(pa.int64()), [1, None]),
        ("array[1.5]", pa.list_(pa.float64()), [1.5]),
        ("array['a,b']", pa.list_(pa.string()), ["a,b"]),
        ("array[[1], [2]]", pa.list_(pa.list_(pa.int64())), [[1], [2]]),
        ("null::date", pa.date32(), None),
    ],
)
def test_postgresql_types(postgres, expression, kind, value):
    table = postgres(f"select v from (values (1), (2)) t(n) left join (select {expression} v) s on n = 1 order by n")
    assert (table.schema.types, first(table)) == ([kind], [value, None])


def test_a_date_beyond_python_is_an_error_with_a_way_out(postgres):
    assert "Cast its column to text" in refusal(postgres, "select 'infinity'::date")


def test_sqlite_columns_of_mixed_values_lose_none(file):
    rows = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 9000) "
    table = asker(f"sqlite:///{file}")(
        rows + "select iif(i < 9000, i, 0.5), iif(i < 9000, i, 'x'), nullif(i / 9000, 0) from n"
    )
    assert [column.to_pylist()[-2:] for column in table.columns] == [[8999.0, 0.5], ["8999", "x"], [None, 1]]


def test_equal_results_are_equal_bytes(url):
    def stream(query):
        table, sink = asker(url)(query), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return sink.getvalue().to_pybytes()

    rows = "with recursive n(i) as (select 0 union all select i + 1 from n where i < 20000) "
    query = rows + "select i, s.* from n left join sales s on id = i % 5 order by i"
    assert stream(query) == stream(query + " limit 30000")


@pytest.mark.parametrize(
    ("condition", "values", "ids"),
    [
        ("day >= $start and region = :region", {"start": "2024-02-01", "region": "EMEA"}, [2]),
        ("region = $r", {"r": "x' or '1' = '1"}, []),
        ("id in ($a,$b)", {"a": 1, "b": 3, "unused": 0}, [1, 3]),
        ("id in $ids", {"ids": [1, 3]}, [1, 3]),
        ("id in $ids", {"ids": 2}, [2]),
        ("day in (:days)", {"days": ["2024-02-01"]}, [2]),
        ("region not in ($r)", {"r": ["EMEA", 'a"\\,}']}, [3]),
        ("id in $ids", {"ids": []}, []),
        ("id not in $ids", {"ids": []}, [1, 2, 3]),
        ("($r is null or region = $r)", {"r": None}, [1, 2, 3]),
        ("($d is null or day = $d)", {"d": "2024-03-01"}, [3]),
        ("paid = $paid and round(amount * $rate, 1) > $low", {"paid": True, "rate": 1.5, "low": 15}, [1]),
        ("region like 'E%' and id % 2 = $odd /* $no */ and ':no $no' <> '' -- :no", {"odd": 1}, [1]),
    ],
)
def test_values_are_bound(url, condition, values, ids):
    assert first(asker(url)(f"select id from sales where {condition}\norder by id", **values)) == ids


def test_postgresql_syntax_is_not_taken_for_placeholders(postgres):
    query = r"select $$ :a $b; $$, $t$ $$ $t$, E'\' :a', $n::text, (array[1,2,3])[id:id] /* /* :a */ :b */ from sales"
    assert [each[0].as_py() for each in postgres(query, n=5).columns] == [" :a $b; ", " $$ ", "' :a", "5", [1]]
    grouped = "select date_trunc($unit, day)::date, count(*) from sales group by date_trunc($unit, day)"
    assert first(postgres(grouped, unit="year")) == [dt.date(2024, 1, 1)]
    assert first(postgres("select count(*) from sales where id in $ids", ids=list(range(70_000)))) == [3]
    assert first(postgres("select twice(2) where random() < 2")) == [4]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        (" ; ", "empty"),
        ("select $region", "$region has no value"),
        ("select $1", "write $name"),
        ("select 'open", "never closed"),
        ("select regoin from sales", "regoin"),
        ("select from where", "syntax error"),
        ("select 1\0", "NUL"),
    ],
)
def test_a_faulty_query_is_explained(url, query, words):
    assert words in refusal(asker(url), query)


ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n) "


def test_limits_are_errors(url):
    assert asker(url, max_rows=3)("select * from sales").num_rows == 3
    assert "more than 2 rows" in refusal(asker(url, max_rows=2), "select * from sales")
    assert "more than 1,000 rows" in refusal(asker(url, max_rows=1000), ENDLESS + "select i from n")
    assert "more than 0.2 s" in refusal(asker(url, timeout=0.2), ENDLESS + "select count(*) from n")


def test_a_huge_result_is_refused_before_it_is_loaded(url):
    ask, sizes, me = asker(url), [], psutil.Process()
    ask("select 1")
    before = me.memory_info().rss
    with pytest.raises(ToolError, match="larger than 20,000,000 bytes"), pytest.MonkeyPatch.context() as patch:
        convert = pa.array
        patch.setattr(pa, "array", lambda *given: sizes.append(me.memory_info().rss) or convert(*given))
        ask(ENDLESS + "select case when i > 100 then $wide end from n", wide="x" * 100_000)
    assert max(sizes) - before < 200_000_000


def test_a_killed_client_leaves_no_query_running(server):
    code = "import json, sys; from modelnb.tools.sources.databases import *; "
    code += (
        "load(json.load(sys.stdin), Limits(200, 1000))[0].run({'database': 'a', 'query': 'select pg_sleep(99)'}, None)"
    )
    running = "select 1 from pg_stat_activity where query like '(select pg_sleep(99)%'"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, text=True) as client:
        client.stdin.write(json.dumps({"a": {"url": server.url()}}))
        client.stdin.close()
        try:
            wait_until(lambda: server.run(running))
        finally:
            client.kill()
    assert wait_until(lambda: not server.run(running), seconds=10)


@pytest.fixture
def without_text_checks(monkeypatch):
    monkeypatch.setattr("modelnb.tools.sources.databases.statement.check", lambda *_: None)


@pytest.mark.parametrize("user", ["analyst", "admin"])
@pytest.mark.parametrize("checked", [True, False], ids=["both checks", "the server's alone"])
def test_hidden_writes_change_nothing_in_postgresql(server, user, checked, request):
    if not checked:
        request.getfixturevalue("without_text_checks")
    ask, made, canary = asker(server.url(user)), server.folder / "made", server.folder / "canary"
    canary.write_text("feathers")
    state = "select (select count(*) from sales), (select count(*) from pg_class), is_called from counter"
    before = server.run(state)
    with server.connect("analyst") as bystander:
        for query in [
            "delete from sales",
            "with gone as (delete from sales returning id) select * from gone",
            "select wipe()",
            "select 1; commit; delete from sales",
            "select 1); commit; delete from sales; (select 1",
            "select * into copied from sales",
            "select * from sales for update",
            f"copy sales to '{made}'",
            f"copy sales to program 'touch {made}'",
            "do $$ begin delete from sales; end $$",
            "explain analyze delete from sales",
            "set transaction read write",
            "select set_config('transaction_read_only', 'off', true), wipe()",
            "select nextval('counter')",
            "select setval('counter', 5)",
            f"select lo_export(lo_from_bytea(0, 'x'), '{made}')",
            f"select lo_import('{canary}')",
            f"select pg_catalog.\"pg_read_file\" /* */ ('{canary}')",
            f"select ('{canary}'::text).pg_read_file",
            f"select U&\"pg_read_fil\\0065\"('{canary}')",
            f"select E'a'\n'\\'', pg_read_file('{canary}') --'",
            f"select peek('{canary}')",
            f"select query_to_xml('select pg_read_file(''{canary}'')', true, true, '')",
            "select * from crosstab('select ''a'', ''b'', pg_advisory_lock(1)::text') as t(a text, b text)",
            f"select PG_TERMINATE_BACKEND({bystander.info.backend_pid})",
            f"select dblink_exec($${server.url()}$$, 'delete from sales')",
            "select pg_advisory_lock(1)",
        ]:
            assert "feathers" not in refusal(ask, query), query
        assert bystander.execute("select 1").fetchone() == (1,)
    assert server.run(state) == before
    assert not made.exists()


def test_stored_passwords_are_not_read(server):
    assert "refused" in refusal(asker(server.url("admin")), "select * from pg_shadow")


def test_one_query_leaves_nothing_for_the_next(server, postgres):
    assert first(postgres("select linger()")) == ["behind"]
    assert first(postgres("select current_setting('app.left', true)")) == [None]
    assert wait_until(lambda: not server.run("select 1 from pg_locks where locktype = 'advisory'"))


@pytest.mark.parametrize("checked", [True, False], ids=["both checks", "SQLite's alone"])
def test_hidden_writes_change_nothing_in_sqlite(file, checked, request):
    if not checked:
        request.getfixturevalue("without_text_checks")
    ask, made, before = asker(f"sqlite:///{file}"), file.with_name("made"), file.read_bytes()
    for query in [
        "with a as (select 1) delete from sales",
        "select 1; delete from sales",
        f"attach '{made}' as other",
        f"vacuum into '{made}'",
        "pragma query_only = off",
        "select * from pragma_database_list",
        "create temp table t as select 1",
        f"select load_extension('{made}')",
    ]:
        assert refusal(ask, query), query
    assert (file.read_bytes(), list(file.parent.iterdir())) == (before, [file])
    assert first(
        ask("select value from json_each('[1]') union all select count(*) from pragma_table_info('sales')")
    ) == [1, 5]


def test_a_missing_sqlite_file_is_not_created(tmp_path):
    assert "can't be reached" in refusal(asker(f"sqlite:///{tmp_path}/none.db"), "select 1")
    assert not (tmp_path / "none.db").exists()


@pytest.mark.parametrize(
    "query",
    [
        "select 1 into outfile 'made'",
        "select 1.into outfile 'made'",
        "select 1 /*! into outfile 'made' */",
        "select 1 --1 into outfile 'made'",
        r"select 'a\'', load_file('canary') -- '",
        "select `load_file`('canary')",
        "select /*+ max_execution_time(0) */ 1",
    ],
)
def test_mysql_text_that_hides_something_is_refused(query):
    with pytest.raises(ToolError, match="refused"):
        prepare(query, {}, "mysql")


@pytest.mark.parametrize(
    ("style", "text", "values"),
    [("format", "select %s %% 2, %s", [7, 7]), ("pyformat", "select %(p1)s %% 2, %(p1)s", [7])],
)
def test_other_drivers_get_their_own_placeholders(style, text, values):
    assert prepare("select $n % 2, :n", {"n": 7}, "mysql").bound(style) == (text, values)


class Unguarded(SQLiteDialect_pysqlite):
    supports_statement_cache = False


def test_another_dialect_needs_the_users_word_and_a_query_that_sqlglot_understands(file):
    registry.impls["unguarded"] = lambda: Unguarded
    with pytest.raises(InputError, match="read_only_role = true"):
        tool_for(f"unguarded:///{file}")
    ask = asker(f"unguarded:///{file}", read_only_role=True)
    assert first(ask("select id from sales where region = $r", r="APAC")) == [3]
    assert "would write" in refusal(ask, "with a as (select 1) delete from sales")
    assert "could not be checked" in refusal(ask, "select 1 from from")
    assert "install its SQLAlchemy driver" in refusal(asker("nosuch:///x", read_only_role=True), "select 1")


def test_the_schema_has_names_types_and_keys_but_no_values(url):
    text = tool_for(url, description="Sales by day").context()
    assert text.startswith(f"Database shop ({url.split(':')[0]}): Sales by day\n")
    assert (
        "sales(id integer, region text, day date, amount numeric(10, 2), paid boolean); "
        "primary key (id); (region) references regions(name)"
    ) in text
    assert "view big_sales(id integer" in text
    assert "EMEA" not in text


def test_schemas_chooses_what_is_shown(server):
    line = 'other."Odd Name"(feeling mood, at timestamptz)'
    assert line in tool_for(server.url()).context()
    assert tool_for(server.url(), schemas=["other"]).context().splitlines()[1:] == [line]


def test_a_large_schema_is_bounded_and_a_broken_view_hides_nothing(file):
    with contextlib.closing(sqlite3.connect(file)) as connection:
        tables = "".join(f"create table wide_{n}(first_column text, second_column int);" for n in range(500))
        connection.executescript(f"begin; {tables} create view broken as select * from gone; commit")
    (tool,) = load({name: {"url": f"sqlite:///{file}"} for name in "ab"}, LIMITS)
    text = tool.context()
    assert 5000 < len(text) <= 6000
    assert text.count("regions(name text)") == text.count("To see more: select name, sql from sqlite_master") == 2


def test_a_database_that_is_down_or_silent_takes_one_line(file, monkeypatch):
    monkeypatch.setattr("modelnb.tools.sources.databases.schema._SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ports = {"down": free_port(), "silent": silent.getsockname()[1]}
        config = {name: {"url": f"postgres://me@127.0.0.1:{port}/x"} for name, port in ports.items()}
        (tool,) = load(config | {"shop": {"url": f"sqlite:///{file}"}}, LIMITS)
        started = time.monotonic()
        down, late, shop = tool.context().split("\n\n")
    assert time.monotonic() - started < 3
    assert "can't be reached" in down and "within 1 s" in late and "\n" not in down + late
    assert "sales(" in shop


@pytest.mark.parametrize("place", ["url", "query", "variable"])
def test_the_password_works_from_each_place_and_is_never_shown(server, place, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)
    settings = {"password_env": "SHOP_PASSWORD"} if place == "variable" else {}
    url = server.url() if place == "url" else server.url(password=None)
    url += f"?password={quote(PASSWORD, safe='')}" * (place == "query")
    assert first(asker(url, **settings)("select 1")) == [1]
    shown = []
    for broken in (url, url.replace("analyst", "nobody"), url.replace(str(server.port), str(free_port()))):
        tool = tool_for(broken, description=f"Log in with {PASSWORD}", **settings)
        shown += [repr(tool), tool.context()]
        for value in (PASSWORD, quote(PASSWORD), "x" * 1455 + PASSWORD):
            with pytest.raises(ToolError) as caught:
                tool.run({"database": "shop", "query": "select $p::int", "parameters": {"p": value}}, None)
            assert caught.value.__context__ is None
            shown += traceback.format_exception(caught.value)
    assert "password authentication failed" in str(shown)
    assert "tr0u" not in str(shown) and "zebra" not in str(shown)


def test_an_unset_password_variable_is_explained(server):
    assert "is not set" in refusal(asker(server.url(password=None), password_env="NEVER_SET"), "select 1")


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("postgresql://me:zebra@localhost/x", "must be a table"),
        ({}, "url ="),
        ({"url": "me:zebra@localhost"}, "SQLAlchemy URL"),
        ({"url": "postgresql://me:zebra"}, "SQLAlchemy URL"),
        ({"url": "postgresql://me:a@zebra@localhost/x"}, "%40"),
        ({"url": "sqlite:///shop.db"}, "absolute path"),
        ({"url": "duckdb:////shop.duckdb", "read_only_role": True}, "outside the sandbox"),
        ({"password": "zebra"}, "password is not a setting. Use url, password_env"),
        ({"password_env": "zebra!"}, "name of an environment variable"),
        ({"timeout": 0}, "seconds above 0"),
        ({"timeout": 1e9}, "at most"),
        ({"max_rows": "many"}, "whole number"),
        ({"schemas": "public"}, "list of names"),
    ],
)
def test_bad_config_names_the_fix_and_no_value(table, words):
    with pytest.raises(InputError) as caught:
        load({"shop": {"url": "sqlite:////shop.db"} | table if table and isinstance(table, dict) else table}, LIMITS)
    assert caught.value.code == "config-invalid"
    assert "[databases.shop]" in caught.value.message and words in caught.value.message
    assert "zebra" not in caught.value.message


@pytest.mark.parametrize(("module", "extra"), [("sqlalchemy", "databases"), ("psycopg", "postgres")])
def test_a_missing_library_names_its_extra(module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UnavailableError, match=rf"{module}.*\[{extra}\]"):
        tool_for("postgresql://me@127.0.0.1/x")
