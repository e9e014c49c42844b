import re
import tomllib

from playwright.sync_api import expect

from scripted import COMPLETION_TOKENS, PROMPT_TOKENS, ScriptedModel
from support import answer, command, python, shown

KEY = "sk-canary-0123456789"
NOTE_RESTART = """() => {
    const session = jupyterapp.shell.currentWidget.sessionContext;
    session.statusChanged.connect((_, status) => { window.hasRestarted ||= status === 'restarting' });
}"""


def output_of(lab, index):
    return shown(lab.cells()[index].outputs)


def test_the_first_question_asks_for_a_model_whose_key_stays_out_of_the_notebook(lab):
    lab.open("%%ask\nWhat is set?")
    status, dialog = lab.page.locator(".modelnb-Status"), lab.page.locator(".jp-Dialog")
    expect(status).to_have_text(re.compile(r"(bubblewrap|landlock) · no model · 0 tokens"))
    with ScriptedModel([python("import os\nprint(*os.environ.values())"), answer("That is all.")]) as model:
        lab.run(0)
        expect(dialog).to_contain_text("is sent your question")
        for label, text in (("Model", "scripted"), ("API key", KEY), ("Base URL", model.url)):
            dialog.get_by_label(label, exact=True).fill(text)
        lab.page.keyboard.press("Enter")
        lab.answered()
    expect(status).to_contain_text(f"scripted · {2 * (PROMPT_TOKENS + COMPLETION_TOKENS)} tokens")
    assert model.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert "/bin" in shown(lab.cells("step")[0].outputs)
    assert KEY not in lab.save().read_text() + lab.server.log.read_text() + lab.page.content()

    def choose(name, url):
        dialog.get_by_label("Model", exact=True).fill(name)
        dialog.get_by_label("Base URL", exact=True).fill(url)
        lab.page.keyboard.press("Enter")
        expect(status).to_contain_text(name)
        return tomllib.loads((lab.server.home / ".config/modelnb/config.toml").read_text())

    status.click()
    for label, text in (("Model", "scripted"), ("API key", ""), ("Base URL", model.url)):
        expect(dialog.get_by_label(label, exact=True)).to_have_value(text)
    expect(dialog.get_by_label("API key")).to_have_attribute("placeholder", re.compile("keep the saved key"))
    assert choose("larger", model.url) == {"model": "larger", "base_url": model.url, "api_key": KEY}
    status.click()
    assert choose("ollama/another", "") == {"model": "ollama/another"}


def test_a_refusal_offers_a_grant_that_only_the_user_can_accept(lab, tmp_path):
    (canary := tmp_path / "canary.txt").write_text("let in")
    lab.open(f"print(open({str(canary)!r}).read())")
    dialog, settings = lab.page.locator(".jp-Dialog"), lab.server.home / ".config/modelnb"

    def offered():
        lab.run(0)
        lab.page.get_by_role("button", name="Allow…").click()
        expect(dialog).to_contain_text(f"Let all notebooks in {lab.folder} read {canary}")

    def granted():
        return any(str(canary) in path.read_text() for path in settings.glob("*.*"))

    offered()
    lab.page.keyboard.press("Enter")
    expect(dialog).to_be_hidden()
    expect(lab.page.get_by_role("button", name="Allow…")).to_be_hidden()
    offered()
    assert not granted()
    dialog.get_by_role("button", name="Allow").click()
    lab.until(granted)

    lab.page.evaluate(NOTE_RESTART)
    lab.page.get_by_role("button", name="Restart", exact=True).click()
    lab.page.wait_for_function("window.hasRestarted")
    lab.ready()
    lab.run(0)
    lab.until(lambda: output_of(lab, 0).strip() == "let in")


def test_a_mismatch_with_the_pins_offers_the_switch(lab, monkeypatch):
    lab.write('# /// script\n# dependencies = ["six==1.16.0"]\n# ///', "import six\nprint(six.__version__)")
    # The server is offline, and finds the environment in the cache that it shares with this process.
    monkeypatch.delenv("UV_OFFLINE")
    assert command("env", "build", lab.folder / "report.ipynb").returncode == 0
    lab.open()
    lab.run(0)
    offer = lab.page.locator(".jp-toast-message", has_text="six is pinned to 1.16.0")
    expect(offer).to_be_visible()
    lab.page.get_by_role("button", name="Switch", exact=True).click()
    lab.run(1)
    assert lab.until(lambda: output_of(lab, 1).strip()) == "1.16.0"
