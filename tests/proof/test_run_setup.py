"""Pinned environments, built from the real package index."""

import json
import sys

import pandas
import pytest
import xlrd

import modelnb
from kernels import kernel
from modelnb import pins
from modelnb.config import load_settings
from modelnb.notebook.record import hash_lines, hashes
from modelnb.proof.run_setup import as_recorded
from modelnb.subkernel.setup import Setup
from scripted import ScriptedModel
from shortcuts import command_here
from support import answer, ask, command, editing, flags, python, read, shown, write_notebook
from wheels import Venv

TYPED = '# /// script\n# dependencies = ["pandas==2.2.3"]\n# ///'
SHOW = "import pandas as pd\nprint(pd.__version__, pd.Series(['a']).dtype)"

# These share one build.
pytestmark = pytest.mark.xdist_group("pandas 2")


@pytest.fixture(autouse=True)
def online(isolated_user, monkeypatch):
    monkeypatch.delenv("UV_OFFLINE")


def test_a_notebook_pinned_to_pandas_2_replays_from_pandas_3(project, monkeypatch):
    assert pandas.__version__.startswith("3")
    path = write_notebook("a.ipynb", TYPED, SHOW)
    result = modelnb.record(path, in_place=True)
    assert "pandas==2.2.3" in result.pins and any(pin.startswith("pytz==") for pin in result.pins)
    assert shown(read(path).cells[-1].outputs) == "2.2.3 object" and "http" not in path.read_text()
    assert modelnb.replay(path).verdict == "reproduced"

    monkeypatch.setenv("UV_OFFLINE", "1")
    assert modelnb.replay(path).verdict == "reproduced"
    here = modelnb.replay(path, current_env=True)
    assert (here.verdict, here.causes) == ("differs", ["environment"])
    assert any("pandas was 2.2.3" in line for line in here.evidence)

    monkeypatch.delenv("UV_OFFLINE")
    with editing(path) as notebook:
        notebook.metadata.modelnb.hashes = hash_lines(hashes(notebook) | {"pandas==2.2.3": ["0" * 64]})
    with pytest.raises(modelnb.UnavailableError, match="pandas"):
        modelnb.replay(path)


def test_typed_pins_work_under_plain_papermill(project):
    write_notebook("a.ipynb", TYPED, SHOW + "\nprint(word)", language_info={"name": "python"})
    assert command("a.ipynb", "b.ipynb", "-k", "modelnb", "-p", "word", "kept", program="papermill").returncode == 0
    assert shown(read("b.ipynb").cells[-1].outputs) == "2.2.3 object\nkept"


def test_an_interactive_kernel_warns_and_switches_when_asked(project):
    with kernel() as client:
        assert "nothing to switch to" in client.run("%modelnb switch").text
        assert "pandas is pinned to 2.2.3" in client.run(TYPED).text and client.run(SHOW).text.startswith("3")
        assert "variables were lost" in client.run("%modelnb switch").text
        assert client.run(TYPED).text == "" and client.run(SHOW).text == "2.2.3 object"
        client.run("import os; os._exit(1)")
        assert client.run(SHOW).text == "2.2.3 object"


def test_a_failed_step_is_undone_on_pandas_2(project):
    write_notebook("report.ipynb", TYPED, "import pandas as pd\ndf = alias = pd.DataFrame({'a': [1, 2]})")
    failing = python("df.loc[0, 'a'] = 9; df['a'].values[1] = 8; df['b'] = 1; 1 / 0")
    result, _, _ = ask([failing, answer("{{ pd.__version__ }} {{ alias.to_dict('list') }}")], proof="auto")
    assert (result.answer, result.verdict) == ("2.2.3 {'a': [1, 2]}", "reproduced")


@pytest.mark.parametrize(
    ("pin", "code"), [("pandas==0.0.77", 3), ("pandas>=9999", 3), ("a @ http://127.0.0.1:1/a.whl", 2)]
)
def test_a_pin_that_cannot_be_installed_is_named(project, pin, code):
    done = command_here("replay", write_notebook("a.ipynb", TYPED.replace("pandas==2.2.3", pin), "1"), "--json")
    assert done.returncode == code and pin[:4] in json.loads(done.stdout)["error"]["message"]


def test_an_editable_package_is_reported_for_what_it_is(project, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    venv = Venv(tmp_path / "venv")
    (venv.site / "borrowed.pth").write_text(next(path for path in sys.path if path.endswith("site-packages")))
    origin = {"url": (tmp_path / "source").as_uri(), "dir_info": {"editable": True}}
    (venv.install("mine") / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setenv("MODELNB_PYTHON", str(venv.python))
    path = write_notebook("a.ipynb", "import mine")
    assert any("editable" in note and "mine" in note for note in modelnb.record(path, in_place=True).notes)
    monkeypatch.delenv("MODELNB_PYTHON")
    result = modelnb.replay(path)
    assert (result.verdict, result.causes) == ("failed", ["environment"]) and "editable" in " ".join(result.notes)


def test_a_package_that_the_user_has_and_the_pins_lack_is_offered_or_approved_in_advance(project):
    write_notebook("report.ipynb", TYPED)
    step, version = python("import xlrd"), answer("{{ xlrd.__version__ }}")
    with ScriptedModel([step, "No xlrd."]) as model:
        done = command("ask", "?", "-o", "report.ipynb", "--proof", "never", *flags(model))
    assert "--install xlrd" in done.stderr and "ModuleNotFoundError" in done.stderr

    offers = []
    result, _, _ = ask(
        [step, version], output=write_notebook("b.ipynb", TYPED), approve=lambda code: not offers.append(code)
    )
    assert offers == [f"%pip install xlrd=={xlrd.__version__}"]
    assert (result.answer, result.verdict) == (xlrd.__version__, "reproduced")

    with ScriptedModel([python("%pip install xlrd\nimport xlrd"), version]) as model:
        path = write_notebook("c.ipynb", TYPED)
        done = command("ask", "?", "-o", path, "--install", "xlrd", "--proof", "never", *flags(model))
    assert done.returncode == 0 and '"xlrd==' in read(path).cells[0].source


def test_an_old_pandas_gets_a_numpy_that_it_works_with(project):
    path = write_notebook("a.ipynb", TYPED.replace("2.2.3", "1.5.3"), SHOW)
    assert any(pin.startswith("numpy==1.") for pin in modelnb.record(path, in_place=True).pins)
    assert shown(read(path).cells[-1].outputs) == "1.5.3 object"
    built, progress = len(pins.list_built()), []
    as_recorded(Setup.for_folder(project, load_settings()), read(path), progress.append)
    assert (len(pins.list_built()), progress) == (built, [])


def test_a_typed_range_below_an_import_is_pinned_and_honoured_also_when_it_changes(project, index):
    block = 'import os\n\n# /// script\n# dependencies = ["packaging>=20", "xlrd"]\n# ///'
    path = write_notebook("a.ipynb", block)
    assert f"xlrd=={xlrd.__version__}" in modelnb.record(path, in_place=True).pins
    with editing(path) as notebook:
        notebook.cells[1].source = block.replace("xlrd", "xlrd<0.1")
    assert "To use xlrd<0.1, run `modelnb record`" in command_here("replay", path).stderr
    with pytest.raises(modelnb.UnavailableError, match="Can't install"):
        modelnb.record(path, in_place=True)


def test_the_advice_for_a_missing_package_works(project, index):
    index.add("tiny")
    path = write_notebook("a.ipynb", "import tiny")
    with pytest.raises(modelnb.Error, match="%pip install tiny"):
        modelnb.record(path, in_place=True)
    write_notebook(path, "%pip install tiny\nimport tiny\ntiny.__version__")
    assert "tiny==1.0" in modelnb.record(path, in_place=True).pins
