import contextlib
import sqlite3
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelnb.tools.sqltext import normalised

# Upper-case words may change case, and `~` marks a gap that may be closed.
QUERIES = [
    "SELECT region ~ , ~ SUM( ~ amount ~ ) AS total FROM sales WHERE day ~ >= ~ $start GROUP BY region ORDER BY 2 DESC",
    "WITH a AS ~ ( ~ SELECT * FROM sales ~ ) ~ SELECT a.region FROM a LEFT JOIN b ON a.id ~ = ~ b.id LIMIT 5",
    "SELECT DISTINCT COUNT( ~ * ~ ) n FROM sales WHERE region IN :regions AND note IS NOT NULL",
    "SELECT CASE WHEN x ~ < ~ 1 THEN 'a--b' ELSE \"B\" END AS c ~ , ~ x ~ :: ~ INT AS d FROM t UNION SELECT p ~ , q",
]
GAPS = st.sampled_from([" ", "  ", "\n", "\t", "\r\n  ", " /* it's a note */ ", " -- it's; a note\n"])


@st.composite
def layouts(draw, query):
    parts, closable = [], True
    for word in query.split():
        if word != "~":
            cased = draw(st.sampled_from([word, word.lower(), word.title()])) if word.rstrip("(").isalpha() else word
            parts += [draw(GAPS | st.just("") if closable else GAPS), cased if word.isupper() else word]
        closable = word == "~"
    return "".join(parts) + draw(st.sampled_from(["", ";", " ;\n", "\n-- done"]))


@given(st.sampled_from(QUERIES).flatmap(lambda query: st.tuples(layouts(query), layouts(query))))
def test_layout_does_not_count(pair):
    assert normalised(pair[0]) == normalised(pair[1])
    assert normalised(normalised(pair[0])) == normalised(pair[0])


def result(query):
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript("create table t(a, Date, first); insert into t values (1, 'x y', 3), (2, 'X', null)")
        try:
            cursor = connection.execute(query)
            return [each[0] for each in cursor.description], cursor.fetchall()
        except sqlite3.Error:
            return None


ITEMS = ["a", "date", "t . a", "a + 1", "Sum ( a )", "max( a ) m", "a - - 1", "'x  y'", "1 as First", "Null", "x'41'"]
ITEMS += ["a is Not distinct From first", "( Select a + 1 )", "[a] || 'It''s'", "Cast ( a as Text )", "1e+2", "t . *"]
CONDITIONS = ["1", "date = 'x y'", "a <= 1 Or first Is null", "a in ( 1 , 3 )", "date like 'x' || '%'", "a - 1"]


@given(st.lists(st.sampled_from(ITEMS), min_size=1, max_size=3), st.sampled_from(CONDITIONS), st.data())
def test_the_normal_form_gives_the_same_names_and_rows(items, condition, data):
    words = f"select {' , '.join(items)} from t where {condition}".split(" ")
    query = "".join(word + data.draw(GAPS | st.just(" ") | st.just("")) for word in words)
    if (expected := result(query)) is not None:
        assert result(normalised(query)) == expected
    query = " ".join(words)
    assert result(normalised(query)) == result(query) is not None


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("select a from t where b = 'x  y'", "select a from t where b = 'x y'"),
        ("select a from t where b = 'X'", "select a from t where b = 'x'"),
        ("select a from Sales", "select a from sales"),
        ("select a as Date from t", "select a as date from t"),
        ("select First from t", "select first from t"),
        ("select sum(a) from t", "select SUM(a) from t"),
        ("select a+1 from t", "select a + 1 from t"),
        ("select a+1 /* note */ from t", "select a+1 from t"),
        ("select a from t where b = $Limit", "select a from t where b = $limit"),
        ("select a from t where b = 1--1", "select a from t where b = 1"),
        ("select a from t /*! where b */", "select a from t"),
        ("select /*+ no_merge */ a from t", "select a from t"),
        ("select a from t /* /* */ where b -- */", "select a from t where b"),
        ("select a from t # x\nwhere b", "select a from t # x where b"),
        ("select a from t -- x\rwhere b", "select a from t"),
        ("select $$a  b$$ as c", "select $$a b$$ as c"),
        ("select $x$ a  b $x$ as c", "select $x$ a b $x$ as c"),
        (r"select 'a\'  , b  \'' as c", r"select 'a\' , b \'' as c"),
        ("select [a  b] from t", "select [a b] from t"),
        ("select 'a'\n'b' as c", "select 'a' 'b' as c"),
        ("select a from t where b = x'41'", "select a from t where b = x '41'"),
        ("select count(*) as n from t", "select count (*) as n from t"),
        ("select a from t where b <-> c", "select a from t where b < -> c"),
        ("select a from t where v:Date = 1", "select a from t where v:date = 1"),
        ("select 1.0 as a", "select 1.00 as a"),
    ],
)
def test_what_some_dialect_tells_apart_stays_apart(one, other):
    assert normalised(one) != normalised(other)


@given(st.text())
def test_text_that_is_no_query_is_unchanged(text):
    assert normalised("?" + text) == "?" + text


def test_without_sqlglot_a_query_is_unchanged(monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    assert normalised("select  never_seen from t;") == "select  never_seen from t;"
