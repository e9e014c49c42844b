import json

import pytest

from modelnb.cli import main
from scripted import ScriptedModel
from support import write_notebook


def test_a_turn_is_shown(project, start, ask, capsys):
    first, last = start(), start()
    with ScriptedModel(["fine"]) as server:
        ask(server, first, "odd \x1b[31m words")
    last.add("refusal", "network", why="No sockets.")
    write_notebook("n.ipynb", modelnb={"turns": [{"turn": 1, "trace": first.id}, {"turn": 2, "trace": last.id}]})

    def shown(*words):
        assert main(["trace", *words]) == 0
        return capsys.readouterr().out

    assert "No sockets." in shown() and shown() == shown("n.ipynb")
    brief, full = shown("n.ipynb", "--turn", "1"), shown("n.ipynb", "--turn", "1", "--full")
    assert "step, 10 + 5 tokens, on this machine" in brief and "odd" not in brief
    assert json.loads(full[full.index("{") : full.rindex("}") + 1])["request"] == server.requests[0]
    result = json.loads(shown("n.ipynb", "--turn", "1", "--json", "--full"))
    assert result["events"][1]["request"] == server.requests[0] and result["totals"]["prompt_tokens"] == 10


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "no trace yet"),
        (["--turn", "1"], "Name the notebook"),
        (["n.ipynb"], "has no trace here"),
        (["n.ipynb", "--turn", "7"], "Choose one of: 1"),
    ],
)
def test_no_trace(words, message, project, capsys):
    write_notebook("n.ipynb", modelnb={"turns": [{"turn": 1, "trace": ["../x"]}]})
    assert main(["trace", *words]) == 2
    assert message in capsys.readouterr().err
