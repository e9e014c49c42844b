import csv
import io

from hypothesis import given, seed, settings
from hypothesis import strategies as st

from modelnb.loaders import csv_rows


def rows(text, separator):
    return list(csv_rows.split(csv_rows.unpadded(text, separator), separator, strict=True))


def test_padding_is_kept_only_within_quotes():
    assert rows('a , " b\nc" \r\n,\r d e,5" nail ', ",") == [["a", " b\nc"], ["", ""], ["d e", '5" nail']]


@seed(1)
@settings(database=None, deadline=None)
@given(st.lists(st.lists(st.text(min_size=1), min_size=1)), st.sampled_from(csv_rows.SEPARATORS))
def test_what_the_csv_module_writes_is_read_back(table, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator, quoting=csv.QUOTE_ALL).writerows(table)
    assert rows(file.getvalue(), separator) == table
