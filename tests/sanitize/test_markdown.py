import pytest
from hypothesis import given
from markdown_it import MarkdownIt

from modelnb.sanitize import clean_markdown, markdown, notes
from modelnb.sanitize.tex import JOINER
from sanitize.hostile import MARKDOWN, RUN, URL, tangles, threats

RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
RENDERER.validateLink = lambda url: True


@pytest.mark.parametrize(
    "text",
    [
        "If a < b and b > c, then a<b. Wow! [1]: see **this** & that.",
        r'Since $a<b$ and "x" is $\frac{1}{2} > 0$, see [docs](https://example.org/a?b=1).',
        "$$\n\\begin{aligned} a &< b \\\\&= c \\end{aligned}\n$$",
        "| a | b |\n|---|--:|\n| x<br>y | $1 < 2$ |\n",
        "<https://example.org> [a](#top) [b](outputs/a.csv) [c](mailto:a@example.org)",
        "![plot](data:image/png;base64,AAAA)",
        "Use `<script>` or `![a](b)` here.",
        "Plan:\n\n```html\n<img src=a>\n\n![a](b) $ \\href{a}{b}\n```\n\nThen `<b x>`.",
        "1. Do:\n   ```python\n   if x[0]:\n       try:\n           fs[0](a<b)\n   ```",
        "<details><summary>Failed</summary>\n\n```python\n1 / 0\n```\n\n</details>",
        "",
    ],
)
def test_honest_markdown_is_unchanged(text):
    assert clean_markdown(text) == text


@pytest.mark.parametrize("text", MARKDOWN)
def test_hostile_markdown_is_made_harmless(text):
    assert not threats(RENDERER.render(clean_markdown(text)))


@given(tangles)
def test_any_markdown_is_made_harmless_in_one_go(text):
    cleaned = clean_markdown(text)
    assert not threats(RENDERER.render(cleaned))
    assert clean_markdown(cleaned) == cleaned


@pytest.mark.parametrize(
    "text",
    [
        f"$ ` $ <img src={URL}> `",
        f"~~`<img src={URL}>`",
        f"http://localhost/`a <img src={URL}>`",
        f"$\n```\n$\n<img src={URL}>\n```",
        f"```\n\\begin{{a}}\n```\n\\end{{a}}\n\n```\n<img src={URL}>\n```",
    ],
)
def test_code_that_jupyterlab_reads_as_prose_is_defused_but_looks_the_same(text):
    assert clean_markdown(text) == text.replace("<img", f"<{JOINER}img")


@pytest.mark.parametrize(
    "place", ['[a](x "{}")', "http://localhost/{}", 'www.a.b/<b>[a](x "{}")', '[a](x "\\@\\@0\\@\\@") {}']
)
def test_math_cannot_carry_a_quote_into_an_attribute(place):
    assert '"' not in clean_markdown(place.format(f'$"onclick="{RUN}"$')).split("$")[1]


def test_a_remote_image_becomes_a_link():
    assert '<a href="https://example.org/a.png">' in RENDERER.render(clean_markdown("![a](https://example.org/a.png)"))


def test_a_diagram_becomes_code():
    assert clean_markdown("```mermaid\nA\n```") == f"```{JOINER}mermaid\nA\n```"


def test_markdown_over_the_limit_becomes_a_note():
    assert clean_markdown("a" * (markdown.MAX_LENGTH + 1)) == notes.UNCHECKED
