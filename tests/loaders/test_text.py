import csv
import io

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from modelnb.loaders import text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_encodings(encoding):
    table = "name,amount\nCafé,12\nZürich,3\n"
    assert text.decode(table.encode(encoding))[1] == table


def test_binary_is_not_text_and_a_sample_may_end_within_a_character():
    assert text.decode(b"PK\x03\x04\0\0") is None
    assert text.decode("aé".encode()[:-1], complete=False) == ("utf-8", "a")


def test_rows_are_numbered_as_in_a_spreadsheet_and_padded_only_within_quotes():
    assert list(text.rows('a , " b\nc" \r\n,\rd,5" nail', ",")) == [(1, ["a", " b\nc"]), (3, ["d", '5" nail'])]


@seed(1)
@settings(database=None, deadline=None)
@given(st.lists(st.lists(st.text(min_size=1), min_size=1)), st.sampled_from(text.SEPARATORS))
def test_what_the_csv_module_writes_is_read_back(table, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator, quoting=csv.QUOTE_ALL).writerows(table)
    assert [cells for _, cells in text.rows(file.getvalue(), separator)] == table
