import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelnb.sanitize import clean_terminal


@pytest.mark.parametrize(
    "noise",
    ["\x1b[1;31m", "\x9b2J", "\x1b]52;c;AAAA\x07", "\x1bPq\x1b\\", "\x1bc", "\r\x08\x7f", "\u202e", "\ud800"],
    ids=ascii,
)
def test_sequences_go_and_text_stays(noise):
    assert clean_terminal(f"é\t{noise}b\n") == "é\tb\n"


@given(st.text("\x1b\x9b\x9d\x07[]\\0;ma\n\r"))
def test_no_control_character_is_left(text):
    cleaned = clean_terminal(text)
    assert all(unicodedata.category(character) != "Cc" for character in cleaned.replace("\n", ""))
    assert clean_terminal(cleaned) == cleaned
