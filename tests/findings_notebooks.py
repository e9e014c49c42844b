"""A turn whose join repeats rows, and whose author says that this is intended."""

from support import answer, fence, python

ORDERS = "id,shop,amount\n" + "".join(f"{n},{n % 4},{100 * n}\n" for n in range(1, 13))
SHOPS = "shop,city\n0,Oslo\n1,Rome\n2,Lima\n3,Pune\n3,Agra\n"
REASON = "Shop 3 serves two cities."
REPLIES = [
    fence("parameters", "least = 0")
    + "\n"
    + python("joined = df.merge(df_shops, on='shop')\ntotal = joined.amount[joined.amount >= least].sum()"),
    answer("There are {{ len(df) }} orders. The **total** is {{ total:, }} euros."),
    fence("intended", REASON),
]
SENTENCE = "The total is 7,800 (not 9,900) euros."


def write_tables(folder):
    (folder / "orders.csv").write_text(ORDERS)
    (folder / "shops.csv").write_text(SHOPS)
    return ["orders.csv", "shops.csv"]
