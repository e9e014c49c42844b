from pathlib import Path

import pytest

import modelnb
from kernels import kernel
from shortcuts import command_here
from support import all_ended, descendants, write_notebook
from sweeps import parameterised, sales_report


@pytest.mark.xdist_group("sales report")
def test_the_form_reruns_the_notebook_and_shows_its_answer_and_plot(sales, tmp_path):
    before, form = set(descendants()), modelnb.form(sales_report(tmp_path))
    assert {name: field.value for name, field in form.fields.items()} == {"data_path": "sales.csv", "region": "EMEA"}
    form.fields["region"].value = "APAC"
    form.button.click()
    plot, answer = (output["data"] for output in form.output.outputs)
    assert "image/png" in plot and answer["text/markdown"].startswith("Toys: 99")
    form.fields["data_path"].value = "<img src=x>"
    assert form.run().status == "failed" and not form.output.outputs
    assert "&lt;img src=x&gt;" in form.children[-2].children[1].value
    form.close()
    assert all_ended(set(descendants()) - before)


SHOW = "import modelnb\nform = modelnb.form('report.ipynb')\nform.fields['to'].value = 'bob'\n"
CLICK = "form.button.click()\nprint(form.result.error or form.output.outputs[0]['text'])"


def test_on_our_kernel_the_form_has_the_users_pins_grants_and_tools(project, tmp_path, tools, index):
    index.add("only-pinned", "2.0")
    (granted := tmp_path / "granted").mkdir()
    (granted / "note").write_text("granted")
    tools.configure('allow_writes = ["send"]')
    command_here("allow", "--read", granted)
    code = "import only_pinned, modelnb_tools as t\n"
    code += f"print(only_pinned.__version__, open('{granted}/note').read(), t.send(to))"
    parameterised("to = 'ann'", "%pip install only-pinned==2.0", code)
    (tmp_path / "canary").touch()
    with kernel(cwd=project) as client:
        assert client.run(SHOW + CLICK).text == "2.0 granted message 1"
        copied = "import shutil\nform = modelnb.form(shutil.copy('report.ipynb', 'outputs'))\n"
        assert "where code can't write" in client.run(copied + CLICK).text
        assert "allow --read" in client.run(f"form = modelnb.form('report.ipynb', data='../canary')\n{CLICK}").text
    assert [words[0] for words in tools.log("send")] == ["bob"]


def test_a_replay_does_not_repeat_the_run_of_a_form(project, tools):
    tools.configure('allow_writes = ["send"]')
    parameterised("to = 'ann'", "import modelnb_tools\nprint(modelnb_tools.send(to))")
    path = write_notebook("shows.ipynb", SHOW + CLICK)
    modelnb.record(path, in_place=True)
    assert "message 1" in Path(path).read_text()
    assert modelnb.replay(path, fresh_tools=True).verdict == "reproduced" and len(tools.log("send")) == 1
