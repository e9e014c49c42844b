import itertools
import json
from pathlib import Path

import pytest

import modelnb
from modelnb.config.settings import load_settings, tightened
from scripted import ScriptedModel, Status
from support import answer, ask, command, editing, fence, python, write_notebook

SUM = python("total = df.amount.sum()")
TOTAL = answer("{{ total }}")


def asked(model, question="Total?", output="report.ipynb", **options):
    return modelnb.ask(question, output=output, model="m", base_url=model.url, **{"proof": "never", **options})


def test_a_hundred_steps_stay_within_the_window_with_a_stable_prefix(shared):
    steps = [python(f"v{n} = {n} + 1\nprint('row ' * 150)") for n in range(100)]
    assert shared.ask([*steps, answer("{{ v0 + v99 }}")], max_steps=100, context_window=8000)[0].answer == "101"
    sent = [request["messages"] for request in shared.requests]
    assert max(len(json.dumps(each)) for each in sent) < 3 * 8000
    assert all(each[:2] == sent[0] for each in sent) and "Set v8" in sent[-1][3]["content"]
    assert 0 < sum(later[: len(earlier)] != earlier for earlier, later in itertools.pairwise(sent)) <= 12


def test_a_window_that_is_smaller_than_the_setting_is_found_out(shared):
    steps = [python(f"print('row {n} ' * 600)") for n in range(6)]
    assert shared.ask([*steps, Status(400, message="maximum context length exceeded"), "Done."])[0].answer == "Done."
    assert len(json.dumps(shared.requests[-1])) < len(json.dumps(shared.requests[-2])) * 0.7


def test_five_thousand_columns_and_a_cell_of_ten_megabytes_fit(shared):
    names = ",".join(f"column_{n}" for n in range(5000))
    Path("wide.csv").write_text(f"{names}\n{'x' * 10**7}{',1' * 4999}\ny{',2' * 4999}\n")
    _, _, told = shared.ask([python("print(df.iloc[0, 0])"), "Seen."], "The mean of column_4321?", data="wide.csv")
    assert "'column_4321' (int64): 1 to 2" in told[1] and sum(map(len, told)) < 30_000


def test_the_same_question_on_the_same_data_is_free_unless_asked_again(sales, monkeypatch, tmp_path):
    monkeypatch.setenv("MODELNB_REPLY_CACHE", "true")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with ScriptedModel([SUM, TOTAL] * 3) as model:
        assert [asked(model, data=sales, output=f"{n}.ipynb").usage.calls for n in "ab"] == [2, 0]
        assert asked(model, data=sales, output="c.ipynb", fresh=True).usage.calls == 2
        Path(sales).write_text(Path(sales).read_text().replace("99", "199"))
        result = asked(model, data=sales, output="d.ipynb")
    assert (result.answer, result.usage.calls) == ("243.5", 2)


def test_notes_are_sent_and_memory_only_when_it_is_on(sales, project, monkeypatch, tmp_path):
    Path("MODELNB.md").write_text("Amounts are in euros.")
    assert "in euros" in ask([SUM, TOTAL], "What is the total amount?", data=sales, proof="auto")[2][1]
    assert json.loads(command("notes", "--json").stdout)["kept"] == []
    monkeypatch.setenv("MODELNB_MEMORY", "true")
    replies = [python("df.nope"), "Use amount.", SUM, TOTAL]
    ask(replies, "What is the total amount?", "b.ipynb", "auto", data=sales, mode="lessons")
    opening = ask(["No."], "What is the total amount in APAC?", "c.ipynb", "never")[2][1]
    assert "- Use amount." in opening and "total = df.amount.sum()" in opening
    assert (
        "lessons.md" in command("notes").stdout
        and "lessons.md" not in command("notes", "--forget", "lessons.md").stdout
    )
    command("notes", "--forget-all")
    (tmp_path / "secret").write_text("canary")
    Path("MODELNB.md").unlink()
    Path("MODELNB.md").symlink_to(tmp_path / "secret")
    opening = ask(["No."], "What is the total amount in APAC?", "d.ipynb", "never")[2][1]
    assert "df.amount.sum" not in opening and "canary" not in opening


@pytest.mark.parametrize(("limit", "calls"), [({"max_tokens": 100}, 0), ({"max_time": 2}, 1), ({"max_cost": 4.5}, 1)])
def test_budgets_are_checked_before_each_call(shared, monkeypatch, limit, calls):
    monkeypatch.setenv("MODELNB_PRICE_IN", "0")
    monkeypatch.setenv("MODELNB_PRICE_OUT", "1e6")
    result, _, _ = shared.ask([python(f"import time; time.sleep({limit.get('max_time', 0)})")][:calls], **limit)
    assert (result.status, len(shared.requests)) == ("limit", calls)
    assert f"--{next(iter(limit)).replace('_', '-')}" in result.reason


def test_a_limit_on_cost_needs_prices(project):
    with ScriptedModel() as model, pytest.raises(modelnb.InputError, match="price_in"):
        asked(model, max_cost=1)


def test_with_schema_privacy_no_value_leaves_by_any_route(project, monkeypatch):
    Path("t.csv").write_text("who,pay\nZelda,98765\nYorick,43210\n")
    first = [fence("parameters", "name = 'Zelda'") + "\n" + python("wide = df.set_index('who').T\nprint(df)")]
    write_notebook("report.ipynb", "mine = 'Zelda'\nmine")
    ask([*first, answer("{{ df.who[0] }} earns 98765")], data="t.csv", proof="never")
    with editing("report.ipynb") as notebook:
        notebook.cells.append({"cell_type": "markdown", "id": "m", "metadata": {}, "source": "About Yorick."})
    monkeypatch.setenv("MODELNB_PRIVACY", "schema")
    replies = [
        python("print(df); df.plot(); top = df.who.max(); globals()[top] = kinds = df.who.astype('category')\ndf"),
        python("int(df.who[0])"),
        "A lesson.",
        python("!exit 3 # {top}"),
        "A lesson.",
        python("open(f'/{top}')"),
        python("raise type(top, (Exception,), {})()"),
        "A lesson.",
        python("import os; print(top, os.urandom(8).hex())"),
        answer("{{ top }} earns {{ df.pay.max() }}"),
        "Verdict: correct",
        python("top = df.who.max()"),
        answer("{{ top }} earns {{ df.pay.max() }}"),
    ]
    with ScriptedModel(replies) as model:
        result = asked(model, "Who earns most?", mode=["vision", "review", "lessons"], proof="auto")
    sent = json.dumps(model.requests)
    assert (result.answer, result.verdict) == ("Zelda earns 98765", "reproduced") and not model.replies
    assert not [value for value in ("Zelda", "Yorick", "98765", "43210", "base64") if value in sent]
    assert "'pay' (int64)" in sent and "line 1: int(df.who[0])\\nValueError" in sent


def test_a_cell_can_tighten_privacy_and_budgets_but_not_loosen_them():
    own = load_settings(privacy="schema", max_tokens=100, max_time=9)
    found = tightened(own, {"privacy": "values", "max_tokens": "999", "max_time": "3"})
    assert (found.privacy, found.max_tokens, found.max_time, found.max_cost) == ("schema", 100, 3, None)
    assert tightened(load_settings(), {"privacy": "schema"}).privacy == "schema"
