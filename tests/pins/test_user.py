import json
import subprocess
import sys
from pathlib import Path

import pytest

from modelnb.config import Settings, cache_folder
from modelnb.errors import UnavailableError
from modelnb.pins import user_environment
from wheels import Venv


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def test_the_setting_beats_the_venv_which_beats_conda_which_beats_ours(venv, monkeypatch):
    monkeypatch.setenv("CONDA_PREFIX", str(venv.folder / "without-python"))
    assert user_environment(Settings()).python == Path(sys.executable)
    monkeypatch.setenv("CONDA_PREFIX", str(venv.folder))
    assert user_environment(Settings()).origin == "the active conda environment"
    monkeypatch.setenv("VIRTUAL_ENV", str(venv.folder))
    assert user_environment(Settings()).origin == "the active venv"
    assert user_environment(Settings(python=sys.executable)).python == Path(sys.executable)


def test_the_setting_is_a_path_a_folder_or_a_command(venv, project, monkeypatch):
    script(project / "python3", "exit 1")
    monkeypatch.setenv("PATH", f".:{venv.python.parent}")
    for setting in (str(venv.python), str(venv.folder), "python3"):
        assert user_environment(Settings(python=setting)).python.parent == venv.python.parent


def test_a_wrapper_is_asked_each_time(venv, tmp_path):
    other = Venv(tmp_path / "other")
    other.install("ipykernel")
    wrapper = script(tmp_path / "shim", f'exec "$(cat {tmp_path}/choice)" "$@"')
    for chosen in (venv, other):
        (tmp_path / "choice").write_text(str(chosen.python))
        assert user_environment(Settings(python=wrapper)).python == chosen.python


@pytest.mark.parametrize("setting", ["no-such-command", "/no/such/python", "/bin/true"])
def test_what_is_no_python_is_refused(setting):
    with pytest.raises(UnavailableError, match="modelnb config python") as caught:
        user_environment(Settings(python=setting))
    assert setting in caught.value.message


def test_an_old_python_is_refused(venv, look):
    (venv.site / "old.pth").write_text("import sys; sys.version_info = (3, 9, 18)\n")
    with pytest.raises(UnavailableError, match=r"Python 3\.9, and 3\.10 or later is needed"):
        look()


def test_files_beside_a_notebook_are_not_imported(look, project, monkeypatch):
    for name in ("json", "runpy", "sitecustomize"):
        (project / f"{name}.py").write_text(f"open({str(project / 'ran')!r}, 'w')")
    monkeypatch.setenv("PYTHONPATH", str(project))
    assert look().sources == ()
    assert not (project / "ran").exists()


def test_it_is_probed_again_only_after_a_change(venv, look, tmp_path):
    starts = tmp_path / "starts"
    # Not sitecustomize, which Debian's own would shadow.
    (venv.site / "greeting.py").write_text(f"open({str(starts)!r}, 'a').write('x'); print('hello')")
    (venv.site / "greeting.pth").write_text("import greeting")
    before = look()
    assert (look(), starts.read_text()) == (before, "x")
    venv.install("Some_Thing", "2.0")
    assert look().distributions["some-thing"][:4] == ("some-thing", "2.0", "index", ("some_thing",))
    assert look().key != before.key


def test_a_damaged_cache_is_a_miss(look):
    before = look()
    for entry in (cache_folder() / "interpreters").iterdir():
        entry.write_text("[")
    assert look() == before


def test_a_warm_start_imports_nothing_heavy(venv, look, start):
    (venv.site / "ipykernel-1.0.dist-info/METADATA").unlink()
    assert len(look().layers) == 1
    heavy = "{'packaging', 'importlib.metadata', 'uv', 'ssl', 'subprocess'}"
    assert start(f"import sys; print({heavy} & set(sys.modules))").communicate()[0] == "set()\n"


def test_a_missing_ipykernel_comes_in_a_layer(tmp_path, index, run_in):
    bare = Venv(tmp_path / "bare")
    index.down = True
    with pytest.raises(UnavailableError, match=r"has no ipykernel.*can't be reached"):
        user_environment(Settings(python=str(bare.folder)))
    index.down = False
    environment = user_environment(Settings(python=str(bare.folder)))
    assert run_in(environment, "import ipykernel; print(ipykernel.__version__)") == "1.0"
    assert list(bare.site.iterdir()) == []


def test_the_runtime_leaves_out_the_rest_of_the_prefix(venv, look):
    runtime = look().runtime
    assert {venv.folder / "bin", venv.folder / "lib", venv.folder / "pyvenv.cfg"} <= set(runtime)
    assert any(Path(json.__file__).is_relative_to(path) for path in runtime)
    assert not any((venv.folder / "pip.conf").is_relative_to(path) for path in runtime)


def test_the_user_site_is_seen_but_not_the_users_data(tmp_path, monkeypatch, run_in):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("PYTHONNOUSERSITE", raising=False)
    monkeypatch.setenv("PYTHONUSERBASE", str(tmp_path / "base"))
    venv = Venv(tmp_path / ".local", system_site_packages=True)
    (venv.folder / "share").mkdir()
    user_site = tmp_path / "base" / venv.site.relative_to(venv.folder)
    venv.install("ipykernel", "0.5", into=user_site)
    environment = user_environment(Settings(python=str(venv.python)))
    assert run_in(environment, "import ipykernel; print(ipykernel.__version__)") == "0.5"
    assert user_site in environment.runtime
    assert venv.folder / "share" not in environment.runtime


def test_provides(venv, look):
    venv.install("cloud-a", files={"cloud/a/__init__.py": ""})
    (venv.site / "loose.py").touch()
    environment = look()
    assert all(map(environment.provides, ["os.path", "sys", "ipykernel", "loose", "cloud", "cloud.a.b"]))
    assert not any(map(environment.provides, ["pandas", "cloud.b", "cloud.ab", ""]))


def test_missing_bytecode_is_noticed_until_it_is_there(venv, look):
    assert look().lacks_bytecode
    subprocess.run([venv.python, "-m", "compileall", "-q", venv.site], check=True)
    assert not look().lacks_bytecode
