import re
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelnb import InputError
from modelnb.notebook import edits, header, seeding
from modelnb.notebook.cells import new_cell, new_notebook
from modelnb.notebook.header import Header

texts = st.lists(st.characters(codec="utf-8") | st.sampled_from([*'\r\n"\\\x7f\u2028', "# ///"]), max_size=9).map(
    "".join
)
seeds = st.integers(0, 2**32 - 1)
libraries = st.lists(st.sampled_from(["import polars", "import torch", "import duckdb", "svg", "'outputs/'"]))


@given(st.lists(texts, max_size=4), seeds)
def test_a_header_reads_back_and_its_pins_never_become_code(pins, seed):
    written = Header(tuple(pins), "==3.11.*", seed, 2)
    source = header.render(written, "")
    assert header.parse(source) == written
    assert [line for line in source.splitlines() if not line.startswith("#")] == seeding.statements(seed, "")[0].split(
        "\n"
    )


TOML = ["dependencies = ", "requires-python = ", "tool = ", "tool.modelnb.seed = ", "[tool.modelnb]", "format = "]
VALUES = ["", "1", "-1", "true", "'a'", "['a']", "[1]", "[", "{}", "1979-05-27", "9" * 5000, "[" * 2000, "///"]


@given(st.lists(st.tuples(st.sampled_from(TOML), st.sampled_from(VALUES)), max_size=3))
def test_any_block_is_refused_by_name_or_can_be_written_again(lines):
    try:
        found = header.parse("\n# ".join(["# /// script", *map("".join, lines), "///"]))
    except InputError as error:
        assert error.code == "header-invalid"
    else:
        seeded = Header(found.pins, found.python, found.seed or 0, 2)
        assert header.parse(header.render(seeded, "")) == seeded


@st.composite
def saved_headers(draw):
    """As an editor may leave one: other line ends, spaces after the block, and a line of the user's."""
    source = header.render(Header(("a==1",), None, draw(seeds)), "\n".join(draw(libraries))) + "\n\nmine = 1"
    source = source.replace("# ///\n", "# ///" + draw(st.sampled_from(["", " ", "\t"])) + "\n")
    return draw(st.sampled_from(["", "\n", "# A title\n"])) + source.replace(
        "\n", draw(st.sampled_from(["\n", "\r\n"]))
    )


def code_in(source):
    return [line for line in source.splitlines() if line.strip() and not line.startswith("#")]


@given(saved_headers(), st.lists(texts, max_size=2))
def test_new_pins_leave_the_statements_as_they_are(source, pins):
    pinned = Header(tuple(pins), None, header.parse(source).seed, 2)
    rewritten = header.with_block(source, pinned)
    assert header.parse(rewritten) == pinned and code_in(rewritten) == code_in(source)


@given(saved_headers(), seeds, libraries)
def test_an_update_keeps_the_seed_the_pins_and_the_users_line_and_then_rests(source, seed, code):
    notebook = new_notebook() | {"cells": [new_cell("header", 1, source), new_cell("step", 1, "\n".join(code))]}
    edits.apply(notebook, [header.edit_for(notebook, seed)])
    fresh = header.render(header.parse(source), "\n".join(code))
    assert notebook["cells"][0]["source"] == f"{fresh}\n\nmine = 1" == header.edit_for(notebook, seed).source


def test_the_block_is_what_pep_723_describes():
    source = header.render(Header(("a==1",), ">=3.11", 4), "")
    block = re.match(r"# /// script\n((?:#(?: .*)?\n)+?)# ///\n", source)[1]
    table = tomllib.loads("\n".join(line[2:] for line in block.splitlines()))
    assert table == {
        "requires-python": ">=3.11",
        "dependencies": ["a==1"],
        "tool": {"modelnb": {"format": 2, "seed": 4}},
    }


@pytest.mark.parametrize(
    "body", ["# dependencies = 1\n# ///", "# [\n# ///", "# a = 1", "# tool.modelnb.seed = 'x'\n# ///"]
)
def test_a_broken_block_is_named(body):
    with pytest.raises(InputError, match="block is not valid"):
        header.parse(f"# /// script\n{body}")


@pytest.mark.parametrize(
    ("above", "is_header"),
    [
        ("%%writefile a.py", False),
        ("script = '''", False),
        ('"""a"""; script = """', False),
        ("import os", True),
        ("%%time\n!ls", True),
        ('"""A title."""', True),
        ("quotes = \"'''\"  # '''", True),
    ],
)
def test_a_block_counts_below_code_but_not_inside_a_string_or_a_files_text(above, is_header):
    found = header.parse(f"{above}\n# /// script\n# dependencies = ['a']\n# ///")
    assert found == (Header(("a",)) if is_header else None)


def test_code_above_our_block_is_kept():
    source = "import os\n" + header.render(Header(seed=0))
    assert sorted(code_in(header.with_block(source, Header(("a==1",), seed=0)))) == sorted(code_in(source))


def test_slow_libraries_are_seeded_only_when_used():
    assert "polars" not in header.render(Header(seed=0), "import pandas")
    assert "set_random_seed(0)" in header.render(Header(seed=0), "import os, polars as pl")
