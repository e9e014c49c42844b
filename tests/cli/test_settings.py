import json
import subprocess
import sys

import pytest

from modelnb.cli import main
from modelnb.config import config_file, load_settings
from shortcuts import command_here
from support import command, write_notebook


def run(capsys, *words):
    code = main([*map(str, words), "--json"])
    return code, json.loads(capsys.readouterr().out)


def test_config_says_where_each_value_comes_from(capsys, monkeypatch):
    config_file().parent.mkdir()
    config_file().write_text("# mine\nseed = 1\n")
    for key, value in {"max_steps": "5", "sandbox.memory": "2GB", "api_key": "canary-key", "model": "a"}.items():
        assert run(capsys, "config", key, value)[0] == 0
    monkeypatch.setenv("MODELNB_MODEL", "b")
    _, shown = run(capsys, "config")
    assert shown["model"] == {"value": "b", "source": "MODELNB_MODEL"} and shown["proof"]["source"] == "default"
    assert shown["sandbox.memory"] == {"value": 2 * 10**9, "source": str(config_file())}
    assert "canary-key" not in json.dumps(shown) and config_file().stat().st_mode & 0o077 == 0
    assert load_settings(model="c").model == "c" and "# mine" in config_file().read_text()
    assert run(capsys, "config", "max_steps", "--unset")[1]["max_steps"]["source"] == "default"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["config", "modle", "x"], "Did you mean mode or model?"),
        (["config", "sandbox.tier", "off"], "one of auto"),
        (["config", "cell_timeout", "nan"], "seconds above 0"),
        (["allow", "--read", "missing"], "There is no"),
        (["allow", "--env", "MODELNB_API_KEY"], "never enters"),
        (["record", "a.ipynb"], "--in-place"),
    ],
)
def test_a_wrong_value_is_refused_and_not_saved(capsys, project, words, message):
    code, result = run(capsys, *words)
    assert code == 2 and message in result["error"]["message"] and not config_file().exists()


def test_a_broken_config_file_is_named_and_kept(capsys):
    config_file().parent.mkdir()
    config_file().write_text("model = ")
    code, result = run(capsys, "config", "seed", "1")
    assert code == 2 and str(config_file()) in result["error"]["message"] and config_file().read_text() == "model = "


def test_the_command_that_a_refusal_prints_works_for_that_folder_only(capsys, project, tmp_path):
    (canary := tmp_path / "can ary.txt").write_text("x")
    (other := tmp_path / "other").mkdir()
    for folder in (project, other):
        write_notebook(folder / "a.ipynb", f"open({str(canary)!r}).read()")
    _, result = run(capsys, "record", "a.ipynb", "--in-place")
    [printed] = [line for line in result["error"]["message"].splitlines() if "modelnb allow" in line]
    subprocess.run(f"{sys.executable} -m {printed}", shell=True, check=True, cwd="/")
    assert run(capsys, "record", "a.ipynb", "--in-place")[1]["read"] == ["../can ary.txt"]
    assert run(capsys, "record", other / "a.ipynb", "--in-place")[0] == 1
    assert run(capsys, "allow", "--revoke")[1]["read"] == []


def test_doctor_reports_each_part_with_its_fix(project, each_tier, monkeypatch):
    done = command("doctor")
    assert done.returncode == 0
    assert all(
        part in done.stdout for part in (f"sandbox: {each_tier}", "Not enforced", sys.executable, "--model local")
    )
    monkeypatch.setenv("MODELNB_PYTHON", "no-such-python")
    done = command_here("doctor", "--json")
    assert done.returncode == 3 and "no-such-python" in json.loads(done.stdout)["python"]["summary"]


def test_help_imports_nothing_heavy():
    code = "import sys; from modelnb.cli import arguments; arguments.parser().format_help(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "argparse" in modules and not {"asyncio", "zmq", "rich", "openai", "nbformat"} & set(modules)


def test_a_saved_key_goes_only_to_the_saved_endpoint(capsys):
    run(capsys, "config", "model", "openai/one")
    run(capsys, "config", "api_key", "canary-key")
    assert load_settings(model="openai/two").api_key == "canary-key"
    assert load_settings(model="anthropic/two").api_key is load_settings(base_url="http://127.0.0.1:1").api_key is None


def test_the_error_code_tells_a_wrong_flag_from_a_wrong_setting(capsys, project, monkeypatch):
    assert run(capsys, "replay", "a.ipynb", "--cell-timeout", "soon")[1]["error"]["code"] == "usage"
    assert run(capsys, "config", "cell_timeout", "soon")[1]["error"]["code"] == "usage"
    monkeypatch.setenv("MODELNB_CELL_TIMEOUT", "soon")
    assert run(capsys, "replay", "a.ipynb")[1]["error"]["code"] == "config-invalid"
