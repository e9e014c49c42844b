import pytest
from playwright.sync_api import expect

from doors import CASES, QUESTION, check
from support import read


@pytest.mark.parametrize("case", CASES)
def test_jupyterlab_gives_the_same_turn_as_every_other_door(lab, model, proving, case):
    model.replies += CASES[case].replies
    lab.open(f"%%ask\n{QUESTION}")
    lab.run(0)
    lab.until(lambda: lab.notebook().metadata.get("modelnb", {}).get("verdict"))
    expect(lab.page.locator(".modelnb-Badge")).to_have_attribute("data-verdict", CASES[case].verdict)
    notebook = read(lab.save())
    check(CASES[case], notebook, notebook.metadata.modelnb.verdict.verdict, model)
    assert not lab.errors
