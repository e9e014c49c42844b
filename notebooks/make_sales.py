"""Make sales.csv and sales.ipynb anew, with scripted replies: PYTHONPATH=tests python notebooks/make_sales.py"""

import contextlib
from pathlib import Path

import nbformat
import sample_sales

import modelnb
from scripted import ScriptedModel

NOTE = """\
# Sales by category

An example that needs no key. **The model's replies were scripted**, and the sales are made up. All else is as
`modelnb ask` wrote it. Run all cells, or press **Verify**; then change `region` and run them again."""
QUESTION = "Which category sold best in EMEA, by revenue?"
REPLIES = [
    """\
I'll add up the region's revenue by category, and plot the totals.

```parameters
region = "EMEA"
```

```python
revenue = df[df["region"] == region].groupby("category")["revenue"].sum().sort_values()
revenue.plot.barh(figsize=(6, 1.8), title=f"Revenue in {region}", ylabel="");
```""",
    """\
```answer
**{{ revenue.idxmax() }}** sold best in {{ region }}, with a revenue of {{ revenue.max():,.2f }}. \
That is {{ revenue.max() / revenue.sum():.0% }} of the region's total.
```""",
]


def main() -> None:
    print(sample_sales.write(Path("sales.csv")))
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(NOTE)]), "sales.ipynb")
    with ScriptedModel(REPLIES) as model:
        result = modelnb.ask(QUESTION, data=["sales.csv"], output="sales.ipynb", model="scripted", base_url=model.url)
    print(result.answer, result.verdict)


if __name__ == "__main__":
    with contextlib.chdir(Path(__file__).parent):
        main()
