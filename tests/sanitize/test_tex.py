import pytest

from modelnb.sanitize import clean_bundle
from modelnb.sanitize.tex import JOINER

TYPES = ["text/latex", "text/html", "text/markdown"]


@pytest.mark.parametrize("mime", TYPES)
@pytest.mark.parametrize(
    "command",
    [
        *(r"\href{a}{b}", r"\require{html}", r"\style {a}{b}", r"\class{a}{b}", r"\cssId{a}{b}"),
        *(r"\unicode[a;b]{65}", r"\mmlToken{mglyph}[src=a]{}", r"\bbox[a:b]{c}", r"\def\a#1{#1code}"),
    ],
)
def test_commands_that_reach_beyond_the_formula_are_defused(mime, command):
    assert clean_bundle({mime: f"${command}$"}) == {mime: f"$\\{JOINER}{command[1:]}$"}


@pytest.mark.parametrize("mime", TYPES[1:])
@pytest.mark.parametrize("command", ["&#92;href", "&bsol;href", r"\hr&#101;f", r"\hr<!-- -->ef", r"\h</b>ref"])
def test_markup_cannot_disguise_a_command(mime, command):
    assert JOINER in clean_bundle({mime: f"${command}{{a}}{{b}}$"})[mime]


@pytest.mark.parametrize("mime", TYPES)
def test_ordinary_math_is_unchanged(mime):
    bundle = {mime: r"$\displaystyle \left(\frac{a}{b}\right) \le \unicode{x41} \bbox[red]{\delta}$"}
    assert clean_bundle(bundle) == bundle
