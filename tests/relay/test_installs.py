import importlib.util

import pytest

import modelnb
from kernels import kernel
from modelnb.sandbox import find_project
from modelnb.subkernel.installs import Install, requested
from support import answer, python, write_notebook


def test_pip_installs_into_our_layer_and_lasts_over_a_restart(project, index, each_tier):
    index.add("tiny", "1.0", requires=["tinier"])
    index.add("tinier", "2.0")
    with kernel() as client:
        assert "%pip install tiny" in client.run("import tiny").text
        done = client.run("%pip install -q tiny\nimport tiny, tinier\nprint('there')")
        assert "tinier==2.0, tiny==1.0" in done.text and done.text.endswith("there")
        assert importlib.util.find_spec("tiny") is None
        assert "missing" in client.run("!pip install missing\nran = 1").text and client.run("ran").status == "error"
    index.down = True
    with kernel() as client:
        assert client.run("import tiny").status == "ok"


def test_a_headless_run_installs_only_pins_and_the_record_pins_them(project, index):
    index.add("tiny", "1.0")
    with kernel() as client:
        assert "installs only pins" in client.run("%pip install tiny", allow_stdin=False).text and not index.requests
        assert client.run("%pip install tiny==1.0 pandas\nimport tiny", allow_stdin=False).status == "ok"
    path = write_notebook("a.ipynb", "%pip install tiny==1.0")
    assert "tiny==1.0" in modelnb.record(path, in_place=True).pins


def test_running_code_cannot_ask_for_a_package(project, index):
    with kernel() as client:
        client.run("get_ipython().run_line_magic('pip', 'install ' + 'canary')")
    assert not index.requests


def test_the_models_install_needs_approval_and_is_pinned_at_the_proof(model, index):
    index.add("tiny", "1.0")
    model.replies += [
        python("%pip install refused"),
        python("%pip install tiny\nimport tiny"),
        answer("{{ tiny.__name__ }}"),
    ]
    with kernel() as client:
        question = client.send("%%ask --proof auto\nGo.")
        for name, reply in (("refused", "n"), ("tiny", "yes")):
            assert f"This installs {name}" in client.prompt() and not index.requests
            client.client.input(reply)
        assert client.finish(question).status == "ok"
        proved = client.wait_for(lambda message: "A clean run" in str(message["content"].get("data")))
        assert "reproduced" in proved["content"]["data"]["text/plain"] and "tiny==1.0" in str(proved["content"])


def test_the_usual_spellings_are_read(project):
    (project / "needs.txt").write_text("\ufeffa>=1  # why\r\n\r\nb\r\n")
    source = "%pip install -qU 'a>=1' \\\n b  # why\n  !python -m pip install -r needs.txt\n'''\n%pip install text\n'''"
    assert requested(source, find_project(project)) == [Install(("a>=1", "b"), True), Install(("a>=1", "b"))]
    for tail in ("> /dev/null", "2>&1 | tail -1", "| grep -v x"):
        assert requested(f"!pip install a>=1 {tail}", find_project(project)) == [Install(("a>=1",))]
    assert requested("%%writefile a.sh\n!pip install a", find_project(project)) == []


@pytest.mark.parametrize(
    "line", ["--index-url http://127.0.0.1:1 a", "-e .", "-r ../outside.txt", "--no-binary a a", "", "'a"]
)
def test_a_notebook_names_no_index_path_or_build(project, tmp_path, line):
    (tmp_path / "outside.txt").write_text("a")
    with pytest.raises(modelnb.InputError):
        requested(f"%pip install {line}", find_project(project))
