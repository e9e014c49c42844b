from modelnb.notebook import answer
from modelnb.notebook.cells import new_cell, new_notebook
from modelnb.notebook.explain import explain

STEPS = [
    "import pandas as pd\ndf = pd.read_csv(path)\nrates = pd.read_csv('rates.csv')",
    "df.describe()",
    "chosen = df[df['region'] == region]\ntotal = chosen['amount'].sum()\ntop = rates.nlargest(count, 'rate')",
    "rows = []\nalias = rows",
    "alias.append(total)",
]


def explained(template, **options):
    notebook = new_notebook()
    cells = [new_cell("parameters", 1, 'path = "sales.csv"\nregion = "EMEA"\ncount = 2')]
    cells += [new_cell("step", 1, source) for source in STEPS]
    cells.append(new_cell("answer", 1, answer.source(template, written_for={"rows": "#1"}, **options)))
    notebook["cells"] = [cell | {"id": str(place)} for place, cell in enumerate(cells)]
    details = {"fields": {"total": "1.50", "rate [1]": "a", "rate [2]": "b"}, "numbers": {"total": "1.5"}}
    notebook["cells"][-1]["outputs"] = [{"output_type": "display_data", "data": {}, "metadata": {"modelnb": details}}]
    return explain(notebook)


def test_each_field_has_only_what_its_own_statements_use():
    result = explained("{{ total:.2f }} in {{ region }}: {% for rate in top['rate'] %}{{ rate }}{% endfor %}")
    assert [
        (each.key, each.value, each.cells, each.files, each.columns, each.parameters) for each in result.fields
    ] == [
        ("total", 1.5, ["0", "1", "3"], ["sales.csv"], ["region", "amount"], ["path", "region"]),
        ("region", None, ["0"], [], [], ["region"]),
        ("rate [1]", "a", ["0", "1", "3"], ["rates.csv"], ["rate"], ["count"]),
        ("rate [2]", "b", ["0", "1", "3"], ["rates.csv"], ["rate"], ["count"]),
    ]
    assert result.unused == ["2", "4", "5"]


def test_a_change_through_an_alias_is_behind_a_value():
    result = explained("{{ len(rows) }}")
    assert (result.fields[0].cells, result.unused) == (["0", "1", "3", "4", "5"], ["2"])


def test_a_condition_needs_its_steps_too():
    assert explained("{% if rows %}{{ region }}{% endif %}").unused == ["2"]


def test_typed_words_need_all_steps_of_their_turn():
    assert explained("It is rising.").unused == explained("Toys, with {{ total }}.", names=["Toys"]).unused == []
