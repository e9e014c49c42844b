import re
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelnb import InputError
from modelnb.notebook import header, seeding
from modelnb.notebook.header import Header

texts = st.text(st.characters(max_codepoint=0x2100, exclude_characters="\x7f"), max_size=20)


@given(st.lists(texts, max_size=4), st.integers(0, 2**32 - 1))
def test_a_header_reads_back_and_its_pins_never_become_code(pins, seed):
    written = Header(tuple(pins), "==3.11.*", seed, 1)
    source = header.render(written, "")
    assert header.parse(source) == written
    assert [line for line in source.splitlines() if not line.startswith("#")] == seeding.statements(seed, "")[0].split(
        "\n"
    )


def test_the_block_is_what_pep_723_describes():
    source = header.render(Header(("a==1",), ">=3.11", 4), "")
    block = re.match(r"# /// script\n((?:#(?: .*)?\n)+?)# ///\n", source)[1]
    table = tomllib.loads("\n".join(line[2:] for line in block.splitlines()))
    assert table == {
        "requires-python": ">=3.11",
        "dependencies": ["a==1"],
        "tool": {"modelnb": {"format": 1, "seed": 4}},
    }


@pytest.mark.parametrize(
    "body", ["# dependencies = 1\n# ///", "# [\n# ///", "# a = 1", "# tool.modelnb.seed = 'x'\n# ///"]
)
def test_a_broken_block_is_named(body):
    with pytest.raises(InputError, match="block is not valid"):
        header.parse(f"# /// script\n{body}")


def test_a_block_inside_code_is_no_header():
    assert header.parse("%%writefile a.py\n# /// script\n# dependencies = []\n# ///") is None


def test_slow_libraries_are_seeded_only_when_used():
    assert "polars" not in header.render(Header(seed=0), "import pandas")
    assert "set_random_seed(0)" in header.render(Header(seed=0), "import os, polars as pl")
