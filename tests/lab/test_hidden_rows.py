from playwright.sync_api import expect

TABLE = """import os, pandas as pd
frame = pd.DataFrame({"a": range(1000)})
frame.loc[500, "a"] = int(os.urandom(6).hex(), 16)
frame"""


def test_verify_compares_the_rows_that_a_table_leaves_out(lab):
    lab.open(TABLE)
    lab.run(0)
    expect(lab.page.locator("table.dataframe")).to_be_visible()
    lab.command("modelnb:verify")
    expect(lab.page.locator(".modelnb-Badge[data-verdict='differs']")).to_be_visible()
