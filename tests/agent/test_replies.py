import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelnb.agent.replies import parse
from modelnb.turn.actions import Action
from modelnb.turn.rendering import as_markdown

CODE = Action("python", "x = 1")


@pytest.mark.parametrize(
    "reply",
    [
        "Sure!\n```py\nx = 1\n```\nThat will print 5.",
        "``` Python \nx = 1\n```",
        "~~~python3\nx = 1\n~~~",
        "````python title='a'\nx = 1\n`````",
        "```{python}\nx = 1\n```",
        "Plan\r\n```python\r\nx = 1\r\n```\r\n",
        "1. First:\n\n   ```python\n   x = 1\n   ```",
        "- a\n    - b\n      ```python\n      x = 1\n      ```",
        "> ```python\n> x = 1\n> ```",
        "<details>\n```python\nx = 1\n```\n</details>",
        "```python\n\n    x = 1\n\n```",
        "```text\n```python\n```\n```python\nx = 1\n```",
        "````markdown\n```python\nbad()\n```\n````\n```python\nx = 1\n```",
        "<think>\n```python\nbad()\n```\n</think>\n```python\nx = 1\n```",
        "<think>```python\nbad()</think>```python\nx = 1\n```",
        "Hm.\n```python\nbad()\n```\n</think>\n```python\nx = 1\n```",
        "```python\nx = 1\n```\n```answer\nIt is 1.\n```",
        "```python\nx = 1\n```\n```python\ncut off",
    ],
)
def test_only_the_code_is_the_action(reply):
    parsed = parse(reply)
    assert parsed.action == CODE and parsed.fault is None


@pytest.mark.parametrize(
    "code",
    [
        's = "```"\nprint(s)',
        's = """\n```\ninside\n```\n"""\nprint(s)',
        's = """\n```python\n</think>\n```\n"""\n!ls',
        'print("<think>", "</think>")',
    ],
)
def test_code_stays_intact_after_a_sample_table(code):
    parsed = parse(f"The table:\n```\n| a |\n```\n```python\n{code}\n```\nDone.")
    assert parsed.action == Action("python", code)
    assert parsed.prose == "The table:\n```\n| a |\n```" and "Done" not in parsed.said


@pytest.mark.parametrize(
    "reply", ["```python\nx = 1", "```python\nx = 1\n", "```python", "```parameters\na = 1", "- ```python\n  x\nno"]
)
def test_an_open_fence_is_cut_off(reply):
    assert parse(reply).fault == "cut-off" and parse(reply).action is None


def test_parameters_are_taken_out_of_the_plan():
    parsed = parse("Plan\n```params\na = 1\n```\nmore\n```SQL\nselect 1\n```")
    assert (parsed.prose, parsed.parameters, parsed.action) == ("Plan\nmore", "a = 1", Action("sql", "select 1"))


def test_an_answer_may_hold_a_fence():
    assert parse("```answer\nUse:\n```python\nf()\n```\nDone.\n```").action.text == "Use:\n```python\nf()\n```\nDone."


def test_prose_and_unfinished_thoughts_are_no_step():
    assert parse("Use `<think>`.\n```json\n{}\n```").action == Action("prose", "Use `<think>`.\n```json\n{}\n```")
    assert parse("<think>\n```python\nbad()\n```\n").said == ""
    assert parse("Values such as <thought> are fine.").action == Action("prose", "Values such as <thought> are fine.")


PIECES = ["```", "```python", "~~~", "```answer", "> ", "- ", "  ", "\n", "\n", "\r", "x = 1", '"""', "<b>", "é\0"]
markdown = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@given(markdown)
def test_what_was_said_parses_to_the_same_action(reply):
    parsed = parse("Plan\n" + reply)
    assert parse(parsed.said).action == parsed.action


THOUGHTS = [
    ("<think>", "</think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<seed:think>", "</seed:think>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
]


@given(st.sampled_from(THOUGHTS), markdown, markdown)
def test_a_thought_never_runs(tags, before, after):
    thought = f"{tags[0]}{before}\n```python\nbad()\n```\n{after}"
    assert parse(f"{thought}{tags[1]}\n```python\nx = 1\n```").action == CODE
    assert parse(thought).said == ""


@pytest.mark.parametrize(
    "reply", ["Here:\n```\ndf.sum()\n```", "```r\nsum(x)\n```", "```tool_code\nx = 1\n```", "total = df.amount.sum()"]
)
def test_code_that_is_no_action_is_never_the_answer(reply):
    assert (parse(reply).action, parse(reply).fault) == (None, "unlabelled")


@pytest.mark.parametrize("reply", ["mean=35.9", "EMEA", "Sales(EUR)", "It is:\n```text\na  1\n```"])
def test_a_short_answer_is_not_taken_for_code(reply):
    assert parse(reply).action == Action("prose", reply)


@given(st.lists(st.sampled_from([*PIECES, "<think>", "</think>", "```params", "```sql x"]) | st.text(max_size=3)))
def test_any_text_gives_an_action_or_none_but_never_half_of_one(pieces):
    parsed = parse("".join(pieces))
    assert not (parsed.fault == "cut-off" and (parsed.action or parsed.parameters))
    assert not {"\r", "\0"} & set(parsed.said + parsed.prose + (parsed.action.text if parsed.action else ""))
    as_markdown(parsed.prose)


STATEMENTS = ["x = 1", 's = "```"', "# </think>", "t = '<think>'", "if x:\n\ty = '\u2028é'", "!ls  # ~~~", "f(\n\n  1)"]
STRINGS = ['s = """\n```\n"""', "s = '''\n~~~\n```python\n'''"]
chatter = st.lists(st.sampled_from(["Plan.", "Use `x`.", "```json\n{}\n```", "# Title", "<details>"]), max_size=3)


@st.composite
def steps(draw, statements):
    """Some code, and a reply that ends with the marks that close its fence."""
    code = "\n".join(draw(st.lists(st.sampled_from(statements), min_size=1, max_size=4)))
    marks, name = draw(st.sampled_from(["```", "````", "~~~"])), draw(st.sampled_from(["python", "Py", " IPYTHON3 "]))
    lines = [*"\n\n".join(draw(chatter)).split("\n"), "", marks + name, *code.split("\n"), marks]
    return code, draw(st.sampled_from(["\n", "\r\n"])).join(lines)


@given(steps(STATEMENTS + STRINGS), markdown)
def test_code_comes_through_unchanged_whatever_stands_around_it(step, after):
    code, reply = step
    parsed = parse(f"{reply}\nGuess\n{after}")
    assert parsed.action == Action("python", code) and "Guess" not in parsed.said + parsed.prose


@given(steps(STATEMENTS), st.integers(1, 60))
def test_a_reply_that_is_cut_anywhere_runs_nothing(step, missing):
    action = parse(step[1][:-missing]).action
    assert action is None or action.kind == "prose"


def test_money_in_a_plan_is_not_a_formula():
    assert (
        as_markdown("From $5 to $6k, `$1 $2`, and $2x$.")
        == "From <span>\\$</span>5 to <span>\\$</span>6k, `$1 $2`, and $2x$."
    )


@pytest.mark.parametrize(
    "reply",
    [
        "Let me add it up:\ntotal = df.amount.sum()\nprint(total)",
        "Like this:\n\n    df['amount'].sum()",
        "```text\nimport pandas as pd\n```",
        "Run this:\nSELECT sum(amount)\nFROM df",
        "```\nselect 1\nfrom df\n```",
        "```\nhead -n 3 sales.csv\nwc -l sales.csv\n```",
        '<tool_call>\n{"name": "python", "arguments": {"code": "1"}}\n</tool_call>',
        '```json\n{"name": "python", "arguments": {"code": "1"}}\n```',
        "The total is {{ total:.2f }}.",
    ],
)
def test_code_among_prose_and_a_field_outside_an_answer_are_not_the_answer(reply):
    assert parse(reply).fault == "unlabelled"


@pytest.mark.parametrize(
    "reply",
    ["St. Louis (42)", "I used `df.amount.sum()`.", "By shop:\n```\nshop   total\nNorth   12.5\nSouth    7.0\n```"],
)
def test_names_quoted_code_and_a_table_in_a_plain_fence_are_prose(reply):
    assert parse(reply).action == Action("prose", reply)
