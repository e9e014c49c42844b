from hypothesis import given
from hypothesis import strategies as st

from modelnb.notebook.questions import escaped, unescaped

PIECES = [*"$*_~\\<>#-=&;[]():` \nab1", "&lt;", "<span>", "</span>"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_a_question_comes_back_from_its_markdown_as_typed(text):
    assert unescaped(escaped(text)) == text


def test_only_what_would_be_markup_is_escaped():
    for plain in ("Is unit_price * 2 < $5 in df[0]?", "What is `a*b*c`?", "Fix\n\n```python\n# x*y*z\n```"):
        assert escaped(plain) == plain
    assert escaped("qty*price*2") == r"qty\*price\*2"
