import html
import re
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from modelnb.notebook import answer, helper_source, table_notes
from modelnb.notebook.helpers.answers import show_answer
from modelnb.notebook.table_notes import TableNotes
from modelnb.sanitize import clean_markdown

REPORT = '_helpers_notes["report"]'


def outputs_of(*cells, **variables):
    """Run cells below the header's helper, and return what they display."""
    exec(helper_source.definition("notes"), variables)
    variables["show_answer"] = show_answer
    variables["Note"], shell = variables["_helpers_notes"]["Note"], mock.Mock(execution_count=0)
    with (
        mock.patch("IPython.display.display") as display,
        mock.patch("IPython.core.getipython.get_ipython", lambda: shell),
    ):
        for shell.execution_count, cell in enumerate(cells):
            exec(cell, variables)
    return [{"data": call.args[0], "metadata": call.kwargs["metadata"]} for call in display.call_args_list]


def answer_using(*columns):
    return answer.with_table_notes(answer.source("It is {{ 6 * 7 }}."), columns)


def test_an_answer_shows_the_changes_and_the_doubts_that_concern_it():
    loader = f"""
{REPORT}("left_out", "a.csv", [Note("row 41 is a total")])
{REPORT}("doubts", "a.csv", [Note("no header"), Note("day first?", "day"), Note("decimal comma?", "amount")])"""
    expectations = f'{REPORT}("input_changes", "a.csv", [Note("Toys is gone", "category")])'
    outputs = outputs_of(loader, expectations, answer_using("amount"))
    lines = ["Input changed: Toys is gone", "In doubt: no header", "In doubt: decimal comma?"]
    assert outputs[-1]["data"]["text/plain"].splitlines() == lines
    assert answer.text_in(outputs) == "It is 42." and answer.fields_in(outputs) == {"6 * 7": 42}
    assert table_notes.as_text(table_notes.in_outputs(outputs)) == lines
    assert table_notes.in_outputs(outputs[:3]).doubts == ["no header", "day first?", "decimal comma?"]


def test_a_doubt_on_an_unused_column_stays_with_the_loader():
    outputs = outputs_of(f'{REPORT}("doubts", "a.csv", [Note("day first?", "day")])', answer_using("amount"))
    assert len(outputs) == 2 and table_notes.in_outputs(outputs) == TableNotes()


def test_a_column_that_a_parameter_names_in_this_run_is_used():
    loader = f'{REPORT}("doubts", "a.csv", [Note("decimal comma?", "cost")])'
    assert table_notes.in_outputs(outputs_of(loader, answer_using("amount"), measure="cost")).doubts


def test_a_cell_that_runs_again_on_another_file_drops_the_notes_on_the_earlier_one():
    loader = f'for sheet in "AB": {REPORT}("doubts", f"{{path}} {{sheet}}", [Note(f"{{path}} {{sheet}}")])'
    other = f'{REPORT}("doubts", "other", [Note("other")])'
    outputs = outputs_of("path = 'jan'", loader, other, "path = 'feb'", loader, answer_using())
    assert table_notes.in_outputs(outputs).doubts == ["other", "feb A", "feb B"]


PIECES = [*"\\`*_[]()<>&|~$!#-:@\n ", "a", "1.", "<img src=x>", "&lt;", "http://a.b", "www.a.b", "<b>"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_a_line_stays_text_in_markdown(text):
    outputs = outputs_of(f'{REPORT}("doubts", "a", [Note(text)])', "show_table_notes([])", text=f"x{text}")
    markdown = outputs[-1]["data"]["text/markdown"]
    page = re.sub("</?span>", "", MarkdownIt().render(clean_markdown(markdown)))
    shown = re.fullmatch(r"<blockquote>\n<p><strong>In doubt:</strong> ([^<]*)</p>\n</blockquote>\n", page)
    # The filter puts an invisible word joiner after a backslash.
    assert html.unescape(shown[1]).replace("\u2060", "") == " ".join(f"x{text}".split())
    assert "$" not in markdown and "://" not in markdown


@pytest.mark.parametrize("forged", [None, 3, "text", ["doubts"], {"doubts": "text"}, {"doubts": [1, None, [], " "]}])
def test_forged_lines_are_ignored(forged):
    assert table_notes.in_outputs([{"metadata": {"modelnb": forged}}]) == TableNotes()


def test_lines_are_bounded_and_have_no_control_codes():
    forged = [f"\x1b[2J\n{number}" + "x" * 5000 for number in range(500)]
    *lines, last = table_notes.in_outputs([{"metadata": {"modelnb": {"input_changes": forged}}}]).input_changes
    assert len(lines) == 100 and all(len(line) <= 1000 and line.isprintable() for line in lines)
    assert last == "The notebook shows 400 more."
