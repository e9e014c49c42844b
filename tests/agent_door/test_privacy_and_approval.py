"""The user's settings bind the agent from its next command on, and no argument approves anything."""

import json
from pathlib import Path

import modelnb
from agent_turns import NOTEBOOK, cell_with, kill_process, ok, send, sending
from modelnb.agent_door import places
from modelnb.agent_door.client import Call
from support import editing, wait_until


def test_no_value_reaches_the_agent_under_the_users_setting(project, monkeypatch):
    monkeypatch.setenv("MODELNB_PRIVACY", "schema")
    Path("people.csv").write_text("name,pay\nZebulon,987654\nQuirina,123987\n")
    seen = []

    def call(command, **arguments):
        try:
            seen.append(Call(NOTEBOOK, command, arguments, on_progress=seen.append).result())
        except modelnb.Error as error:
            seen.append({"status": error.code, "message": error.message})
        return seen[-1]

    assert "pay" in call("open", question="Who?", data=[str(project / "people.csv")], privacy="values")["output"]
    step = call("step", code="top = df.name[0]\nprint(df)\ndf.plot.bar(x='name')\nopen(f'outputs/{top}', 'w').close()")
    assert (step["status"], step["figures"]) == ("ok", [])
    assert call("step", code="df", scratch=True)["status"] == "ok"
    assert call("step", code="int(top)")["status"] == "failed"
    assert call("step", code="cat people.csv; exit 1", kind="bash")["status"] == "failed"
    assert call("step", code="top = float(df.name[1])", replace=step["cell"])["status"] == "failed"
    other = call("step", code="other = 1")["cell"]
    kill_process()
    with editing(NOTEBOOK) as notebook:
        cell_with(notebook, other).source = "other = 'Quirina'\nint(top)"
    assert call("step", code="top", scratch=True)["status"] == "ok"
    done = call("answer", text="{{ top }} gets {{ df.pay[0] }}.")
    assert (done["status"], done["answer"], done["verdict"]) == ("answered", None, "failed")
    Path("people.csv").write_text("name,pay\nZebulon,Quirina\nQuirina,Zebulon\n")
    assert "withheld" in call("open", question="And now?", data=[])["message"]
    for secret in ("Zebulon", "Quirina", "987654", "123987"):
        assert secret not in json.dumps(seen)
    assert not (places.folder_of(NOTEBOOK) / "figures").exists()


def test_a_new_setting_hides_an_unread_result_and_the_flag_lasts_for_its_turn(turn, monkeypatch):
    Path("n.txt").write_text("987654")
    assert turn.step("import time\ntime.sleep(0.2)\ntext = open('n.txt').read()\ntext", wait=0).status == "running"
    wait_until((places.folder_of(NOTEBOOK) / "unread.json").exists)
    monkeypatch.setenv("MODELNB_PRIVACY", "schema")
    assert "987654" not in repr([turn.wait(), ok(turn.step("print(text)"))])
    monkeypatch.delenv("MODELNB_PRIVACY")
    opened = turn.open("In private?", privacy="schema")
    turn.close()
    assert "987654" not in repr([opened, ok(turn.step("print(text, 1)")), ok(turn.undo())])


def test_a_write_needs_the_user_and_a_revoked_grant_holds_at_once(project, tools):
    send("open", "Send it.")
    code, refused = send("step", sending("ann"))
    assert (code, refused["status"]) == (1, "failed")
    assert "tools.allow_writes" in refused["notes"][-1]
    asked = []
    ok(modelnb.turn(NOTEBOOK, approve=lambda code: asked.append(code) or True).step(sending("bob")))
    assert "bob" in asked[0]
    assert modelnb.turn(NOTEBOOK, approve=lambda code: False).step(sending("cy")).status == "failed"
    tools.configure('allow_writes = ["send"]')
    assert send("step", sending("ann"))[0] == 0
    tools.configure()
    assert send("step", sending("dee"))[0] == 1
    assert [each[0] for each in tools.log("send")] == ["bob", "ann"]


def test_a_package_needs_the_users_setting(project, index, monkeypatch):
    index.add("tiny", "1.0")
    code = "%pip install tiny\nimport tiny"
    turn = modelnb.turn(NOTEBOOK)
    turn.open("Use it.")
    refused = turn.step(code)
    assert refused.status == "refused"
    assert "approved_packages" in refused.notes[-1]
    monkeypatch.setenv("MODELNB_APPROVED_PACKAGES", "tiny")
    ok(turn.step(code))
