import re

from playwright.sync_api import expect

import modelnb
from support import answer, python


def press_report(lab):
    lab.page.locator(".jp-NotebookPanel-toolbar [data-command='modelnb:report']").click()


def test_the_button_writes_and_shows_the_page_of_the_document_as_it_is(lab, model, proving):
    model.replies += [python("total = 6 * 7"), answer("It is {{ total }}.")]
    lab.open("%%ask\nWhat is the total?")
    press_report(lab)
    expect(lab.page.get_by_role("alert")).to_contain_text("No report was made")
    lab.command("apputils:dismiss-notification")
    lab.run(0)
    expect(lab.page.locator(".modelnb-Badge[data-state='fresh']")).to_have_text("Reproduced")

    (page := lab.folder / "report.html").write_text("The user's own page.")
    press_report(lab)
    frame = lab.page.locator(".jp-HTMLViewer iframe")
    expect(frame.content_frame.locator("body")).to_contain_text("It is 42.")
    expect(frame).to_have_attribute("sandbox", re.compile("^(?!.*allow-scripts)"))
    [kept] = lab.server.home.rglob("report.*.html")
    assert kept.read_text() == "The user's own page."
    with lab.page.expect_download() as download:
        lab.page.get_by_role("button", name="Download").click()
    assert download.value.path().read_bytes() == page.read_bytes()

    lab.show("report.ipynb")
    modelnb.report(lab.save(), output=lab.folder / "by-command.html")
    assert (lab.folder / "by-command.html").read_bytes() == page.read_bytes()

    lab.set_source(lab.roles().index("step"), "total = 6 * 8")
    lab.command("modelnb:report")
    expect(frame.content_frame.locator("body")).to_contain_text("The code has been edited")
    assert list(lab.server.home.rglob("report.*.html")) == [kept]

    page.unlink()
    page.mkdir()
    lab.show("report.ipynb")
    # Beside the longer badge, the button may have moved into the toolbar's overflow.
    lab.command("modelnb:report")
    expect(lab.page.get_by_role("alert").filter(has_text="No report was made")).to_contain_text("report.html")
    assert not lab.errors
