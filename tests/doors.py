"""Scripted turns for every door, and what each must give."""

import re
from dataclasses import dataclass

from modelnb.notebook import findings
from support import answer, cells, fence, python, roles, shown

QUESTION = "What is the total?"
NUMBERS = "numbers = iter(range(10, 10 * count + 1, 10))"
UNSTEADY = "import os\ntotal = os.urandom(8).hex()\nprint(total)"
ORDERS = """import pandas as pd
orders = pd.DataFrame({'shop': [n % 4 for n in range(12)], 'amount': range(12)})
shops = pd.DataFrame({'shop': [0, 1, 2, 3, 3], 'city': ['Oslo', None, 'Lima', 'Pune', 'Agra']})"""
JOINED = "total = orders.merge(shops, on='shop').amount.sum()"
BY_CITY = "total = orders.merge({}, on='shop').groupby('city').amount.sum().sum()"
TOTAL = answer("It is {{ total }}.")


def replacing(place, kind, text):
    """A reply that revises the cell whose id the model was shown at this place."""

    def reply(request):
        shown = "\n".join(message["content"] or "" for message in request["messages"])
        return fence(f"{kind} replace={re.findall(r'(?m)^Cell ([0-9a-f]{8})[: ]', shown)[place]}", text)

    return reply


@dataclass(frozen=True)
class Case:
    replies: list
    roles: list
    steps: list
    answer: str
    # For each request after the first, words that its last message must hold.
    told: list
    verdict: str
    is_good: bool
    intended: str = ""


CASES = {
    "every check, and a proof that is repaired": Case(
        replies=[
            "My plan.\n" + fence("parameters", "count = 3") + "\n" + python(NUMBERS),
            python("next(numbers); 1 / 0"),
            fence("", "first = next(numbers)"),
            python("first = next(numbers)\nfirst"),
            python("total = 48213"),
            TOTAL,
            python(UNSTEADY),
            TOTAL,
            python("total = first + sum(numbers)"),
            TOTAL,
        ],
        roles=["plan", "step", "attempt", "step", "step", "attempt", "attempt", "step", "answer"],
        steps=[NUMBERS, "first = next(numbers)\nfirst", "total = 48213", "total = first + sum(numbers)"],
        answer="It is 60.",
        told=[
            "(no output)",
            "undone by running the earlier cells again",
            "no fence that names an action",
            "<output>\n10\n</output>",
            "(no output)",
            "numbers in your answer: 48213",
            "<output>",
            "nondeterminism",
            "(no output)",
        ],
        verdict="reproduced",
        is_good=True,
    ),
    "a step and a parameter that are revised": Case(
        replies=[
            fence("parameters", "count = 3") + "\n" + python("numbers = list(range(1, count + 1))"),
            python("numbers = [10 * each for each in numbers]"),
            python("total = sum(numbers)\ntotal"),
            replacing(1, "python", "numbers = None"),
            replacing(1, "python", "numbers = [100 * each for each in numbers]"),
            fence("parameters replace", "count = 4"),
            TOTAL,
        ],
        roles=["step", "attempt", "step", "step", "attempt", "answer"],
        steps=[
            "numbers = list(range(1, count + 1))",
            "numbers = [100 * each for each in numbers]",
            "total = sum(numbers)\ntotal",
        ],
        answer="It is 1000.",
        told=["(no output)", "(no output)", "\n60\n", "revision was undone", "\n600\n", "\n1000\n"],
        verdict="reproduced",
        is_good=True,
    ),
    "a finding that is mended, and one that is intended": Case(
        replies=[
            python(ORDERS),
            python(BY_CITY.format("shops")),
            TOTAL,
            fence("intended", "2: A shop without a city is closed."),
            replacing(-1, "python", BY_CITY.format("shops.drop_duplicates('shop')")),
            TOTAL,
        ],
        roles=["step", "attempt", "step", "attempt", "findings", "answer"],
        steps=[ORDERS, BY_CITY.format("shops.drop_duplicates('shop')")],
        answer="It is 51.",
        told=["(no output)", "(no output)", "`total` is 51, not 72", "Mend finding 1,", "is replaced"],
        intended="A shop without a city is closed.",
        verdict="reproduced",
        is_good=True,
    ),
    "a finding that is intended": Case(
        replies=[python(ORDERS), python(JOINED), TOTAL, fence("intended", "A shop in two cities counts for both.")],
        roles=["step", "step", "findings", "answer"],
        steps=[ORDERS, JOINED],
        answer="It is 87.",
        told=["(no output)", "(no output)", "`total` is 66, not 87"],
        intended="A shop in two cities counts for both.",
        verdict="reproduced",
        is_good=True,
    ),
    "a number that stays unsupported, and a repair that fails": Case(
        replies=[python(UNSTEADY), *[answer("It is 98765.")] * 2, python(UNSTEADY), answer("It is 98765.")],
        roles=["attempt", "attempt", "step", "plan", "answer"],
        steps=[UNSTEADY],
        answer="It is 98765.\n\nNot computed by this notebook: 98765",
        told=["<output>", "numbers in your answer: 98765", "nondeterminism", "<output>"],
        verdict="differs",
        is_good=False,
    ),
}


def check(case, notebook, verdict, model):
    check_notebook(case, notebook, verdict)
    assert notebook.metadata.modelnb.turns[0].usage.calls == len(case.replies)
    told = [request["messages"][-1]["content"] for request in model.requests[1:]]
    assert [words for words, text in zip(case.told, told, strict=True) if words not in text] == []


def check_notebook(case, notebook, verdict):
    assert [role for role in roles(notebook) if role] == ["header", "parameters", "question", *case.roles]
    assert [cell.source for cell in cells(notebook, "step")] == case.steps
    assert shown(cells(notebook, "answer")[0].outputs) == case.answer
    for cell in cells(notebook, "findings"):
        assert case.intended in cell.source and findings.is_current(notebook, cell)
    assert '"ipykernel==' in cells(notebook, "header")[0].source
    (turn,) = notebook.metadata.modelnb.turns
    assert (turn.status, turn.answer) == ("answered", case.answer)
    assert verdict == case.verdict
