from playwright.sync_api import expect

from doors import JOINED, ORDERS, TOTAL, replacing
from findings_notebooks import REASON, REPLIES, SENTENCE, SHOPS, write_tables
from support import answer, fence, python


def test_a_finding_stands_out_can_be_accepted_and_does_not_go_stale(lab, model, proving):
    write_tables(lab.folder)
    model.replies += REPLIES
    lab.open("%%ask --data orders.csv --data shops.csv\nWhat is the total?")
    lab.run(0)
    badge, cell = lab.page.locator(".modelnb-Badge"), lab.page.locator("[data-modelnb-role='findings']")
    expect(badge).to_have_text("Reproduced: see the audit")
    expect(cell).to_contain_text(SENTENCE)
    assert [role for role in lab.roles() if role][-2:] == ["findings", "answer"]

    group = lab.page.get_by_role("group", name="Findings of the audit")
    group.get_by_role("button", name="Accept: A join repeats rows", exact=True).press("Enter")
    undo = group.get_by_role("button", name="Undo Accept: A join repeats rows")
    expect(undo).to_be_focused()
    expect(cell).not_to_contain_text(SENTENCE)
    expect(badge).to_have_text("Reproduced")
    (entry,) = lab.cells("findings")[0].metadata.modelnb.findings
    assert lab.notebook().metadata.modelnb.accepted_findings == [entry.id]
    undo.press("Space")
    expect(cell).to_contain_text(SENTENCE)
    assert "accepted_findings" not in lab.notebook().metadata.modelnb

    place = lab.roles().index("parameters")
    before = lab.cells()[place].source
    lab.set_source(place, before.replace("least = 0", "least = 500"))
    expect(group).to_contain_text("those of an earlier run")
    lab.set_source(place, before)
    expect(group).not_to_contain_text("those of an earlier run")
    lab.set_source(place, before.replace("least = 0", "least = 500"))
    lab.command("notebook:run-all-cells")
    lab.command("modelnb:verify")
    expect(cell).to_contain_text("The total is 6,800 (not 8,600)")
    expect(cell).to_contain_text(REASON)
    expect(group).not_to_contain_text("those of an earlier run")

    lab.command("modelnb:audit", wait=False)
    expect(lab.page.get_by_role("dialog")).to_contain_text("`total` is 6,800, not 8,600")
    lab.page.get_by_role("button", name="Close", exact=True).click()
    lab.change_turn("undo", lab.roles().index("findings"))
    expect(cell).to_have_count(0)


def test_verify_audits_new_data_and_the_badge_shows_that_beside_another_warning(lab, model, proving):
    write_tables(lab.folder)
    (shops := lab.folder / "shops.csv").write_text(SHOPS.replace("3,Agra", "4,Agra"))
    model.replies += [REPLIES[0], answer("It is {{ total:, }}, {% claim total < 9000 %}within budget{% endclaim %}.")]
    lab.open("%%ask --data orders.csv --data shops.csv\nWhat is the total?")
    lab.run(0)
    badge, cell = lab.page.locator(".modelnb-Badge"), lab.page.locator("[data-modelnb-role='findings']")
    expect(badge).to_have_text("Reproduced")
    shops.write_text(SHOPS)
    lab.command("notebook:run-all-cells")
    lab.command("modelnb:verify")
    expect(badge).to_have_text("Reproduced: see the audit; a statement is false")
    expect(cell).to_contain_text("7,800")


def test_undoing_a_mend_brings_the_finding_back(lab, model, proving):
    model.replies += [python(f"{ORDERS}\n{JOINED}"), TOTAL, fence("intended", "Both count.")]
    lab.open("%%ask\nWhat is the total?")
    lab.run(0)
    badge, cell = lab.page.locator(".modelnb-Badge"), lab.page.locator("[data-modelnb-role='findings']")
    expect(badge).to_have_text("Reproduced: see the audit")
    mended = JOINED.replace("shops,", "shops.drop_duplicates('shop'),")
    model.replies += [replacing(-2, "python", f"{ORDERS}\n{mended}"), TOTAL]
    lab.add("%%ask\nCount each order once.")
    lab.answered(2)
    expect(cell).to_have_count(0)
    expect(badge).to_have_text("Reproduced")
    lab.change_turn("undo", len(lab.cells()) - 1 - lab.roles()[::-1].index("question"))
    expect(cell).to_contain_text("66 (not 87)")
    expect(badge).to_have_text("Reproduced: see the audit")
