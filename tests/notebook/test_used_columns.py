import pytest

from modelnb.notebook import answer, used_columns
from modelnb.notebook.cells import new_cell, new_notebook

COLUMNS = ["region", "amount", "unit price", "count"]
ALL = " ".join(COLUMNS)


def usage(*sources, parameters="", answer_text=""):
    cells = [new_cell("parameters", 1, parameters), new_cell("loader", 1, 'df = read(data_path, numbers=["count"])')]
    cells += [new_cell("step", 1, source) for source in sources]
    reply = answer.source(answer_text, written_for={"column": "'count'"}) if answer_text else ""
    return used_columns.find(new_notebook() | {"cells": cells}, "df", frozenset(["data_path"]), reply)


def used(*sources, **options):
    return " ".join(filter(usage(*sources, **options).includes, COLUMNS))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('df.groupby("region")["amount"].sum()', "region amount"),
        ("df.amount.count()", "amount"),
        ('df.query("`unit price` > 3").amount.sum()', "amount unit price"),
        ('duckdb.execute("SELECT sum(AMOUNT) FROM df").df()', "amount"),
        ('duckdb.sql("SELECT * FROM df WHERE amount > 1").df().sum()', ALL),
        ('part = df[df.region == "x"].sort_values("amount")\npart.iloc[0]["amount"]', "region amount"),
        ('df.loc[df["amount"].idxmax(), "region"]', "region amount"),
        ('df.groupby("region").agg(top=("amount", "max"))', "region amount"),
        ('df.apply(lambda row: row["amount"] * 2, axis=1)', "amount"),
        ('for name, part in df.groupby("region"):\n    print(name, part.amount.sum())', "region amount"),
        ('names = ["amount"]\ndf[names].mean()', "amount"),
        ('df = df[["amount"]]\ndf.sum()', "amount"),
        ('df.plot.bar(x="region", y="amount", title="count")', "region amount"),
        ('print("The count:", len(df))', ""),
        ('df.dropna(subset=["amount"]).shape[0]', "amount"),
        ("%time df.amount.sum()", "amount"),
        ("df.describe()", ALL),
        ('df.groupby("region").sum()', ALL),
        ("copy = df.copy()\ncopy.corr()", ALL),
        ("for name in df.columns:\n    print(df[name].mean())", ALL),
        ('model.fit(df.drop(columns="amount"), df.amount)', ALL),
        ("df.iloc[:, 2].sum()", ALL),
        ('df[f"unit {x}"].sum()', ALL),
        ("len(df.dropna())", ALL),
        ('df.to_csv("outputs/all.csv")', ALL),
        ('df.nlargest(3, f"unit {x}")["region"]', "region unit price"),
        ('df.sort_values("unit " + x)["region"]', "region unit price"),
        ('df.query("amo{} > 3".format(x))["region"]', "region amount"),
        ('duckdb.sql(f"SELECT {y}, sum(amo{x}) FROM df")', "amount"),
        ('df.merge(other, on="region")["amount_x"].sum()', "region amount"),
        ('pd.merge(df, other, on="region", suffixes=("_new", "_old")).amount_new.sum()', "region amount"),
        ('df.merge(other)["amount"].sum()', ALL),
        ('duckdb.sql("SELECT sum(amount) FROM df NATURAL JOIN other")', ALL),
        ('df.rename(columns={"amount": "total"}).total.sum()', "amount"),
        ("df.rename(columns=snake_case).unit_price.sum()", ALL),
        ("sum(row[2] for row in df.itertuples())", ALL),
        ("sum(row._3 for row in df.itertuples())", ALL),
        ('df.set_index("region").T["North"].sum()', ALL),
        ('df.groupby("region").agg(func="sum")', ALL),
        ('sns.barplot(df, x="region", y="amount")', "region amount"),
        ("model.fit(df, y=labels)", ALL),
        ("df = pd.read_csv(data_path)\ndf.describe()", ALL),
        ('duckdb.table("df").describe()', ALL),
        ('Big = df[df.amount > 1]\nduckdb.sql("SELECT * FROM Big")', ALL),
        ("keep = []\nkeep.extend(flags)\ndf[keep].sum()", ALL),
        ('%%bash\nwc -l < "$data_path"', ""),
    ],
)
def test_a_column_is_used_if_it_is_named_or_the_table_is_used_whole(code, expected):
    assert used("df.head()", code) == expected and usage(code).is_used


@pytest.mark.parametrize("code", ["df.head()", "print(df.shape, list(df.columns))", "df.info()", 'other["amount"]'])
def test_a_look_at_a_table_is_no_use_of_it(code):
    assert not usage(code).is_used and used(code) == ""


def test_a_parameter_names_a_column_only_if_it_is_read():
    assert used("df[column].sum()", parameters='column = "amount"\nother = "region"') == "amount"
    assert usage('df.nlargest(3, str(year))["region"]', parameters="year = 2024").includes("2024")


def test_the_fields_of_an_answer_count_and_its_wording_does_not():
    assert used(parameters='column = "count"', answer_text="Each region has {{ df.amount.sum() }}.") == "amount"
    assert used(answer_text="{{ df.head() }}") == ALL
