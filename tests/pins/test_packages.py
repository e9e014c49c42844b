import shutil
import tarfile

import pytest

from modelnb.config import cache_folder
from modelnb.errors import InputError, UnavailableError
from modelnb.pins import forget_packages, list_built, needed, remember_packages, with_packages


def test_a_layer_holds_only_what_is_missing(venv, look, index, run_in):
    venv.install("kept", requires=["private"])
    venv.install("private")
    index.add("kept", "2.0")
    index.add("indirect")
    index.add("new", requires=["kept", "indirect"])
    base = look()
    environment = with_packages(base, ["new"])
    assert [built.pins for built in list_built()] == [("indirect==1.0", "new==1.0")]
    assert run_in(environment, "import new, kept; print(new.__version__, kept.__version__)") == "1.0 1.0"
    assert environment.provides("new") and environment.key != base.key
    assert environment.layers[0] in environment.runtime
    assert "indirect==1.0" in needed(environment, {"new": ""}).pins
    assert look() == base


def test_what_is_satisfied_needs_no_uv(venv, look):
    venv.install("alpha", "1.5")
    base = look()
    assert with_packages(base, ["Alpha>=1", "other; python_version < '3'"]) is base
    assert with_packages(base, []) is base
    assert not (cache_folder() / "uv").exists()


def test_an_extra_of_an_installed_package(venv, look, index):
    venv.install("alpha", requires=["quick; extra == 'fast'"])
    index.add("quick")
    assert with_packages(look(), ["alpha[fast]"]).provides("quick")


def test_a_later_layer_shadows_and_conflicts_are_named(venv, look, index, run_in):
    venv.install("alpha")
    venv.install("picky", requires=["alpha<3"])
    for version in ("2.0", "3.0"):
        index.add("alpha", version)
    second = with_packages(look(), ["alpha==2"])
    third = with_packages(second, ["alpha==3"])
    assert run_in(third, "import alpha; print(alpha.__version__)") == "3.0"
    assert third.distributions["alpha"].version == "3.0"
    assert second.notes == ()
    assert "picky 1.0 needs alpha<3" in third.notes[0]


def test_upgrade_moves_only_what_is_named(venv, look, index):
    for name, requires in (("alpha", ["beta"]), ("beta", [])):
        venv.install(name, "1.0", requires)
        index.add(name, "2.0", requires)
    upgraded = with_packages(look(), ["alpha"], upgrade=True)
    assert [upgraded.distributions[name].version for name in ("alpha", "beta")] == ["2.0", "1.0"]
    assert with_packages(upgraded, ["alpha"], upgrade=True) is upgraded


def test_warm_needs_no_index(venv, look, index):
    index.add("alpha")
    first = with_packages(look(), ["alpha"])
    index.down = True
    index.requests.clear()
    assert (with_packages(look(), ["alpha"]), index.requests) == (first, [])
    venv.install("unrelated")
    assert with_packages(look(), ["alpha"]).layers == first.layers


def test_a_source_package_is_never_built(look, index, tmp_path):
    (tmp_path / "setup.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with tarfile.open(index.folder / "source-1.0.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "setup.py", "source-1.0/setup.py")
    with pytest.raises(UnavailableError, match=r"Can't install source\. .*only wheels"):
        with_packages(look(), ["source"])
    assert not (tmp_path / "ran").exists()


def test_options_are_refused(look, project):
    with pytest.raises(InputError, match="'--user'"):
        with_packages(look(), ["--user", "alpha"])
    with pytest.raises(InputError, match="'--user'"):
        remember_packages(project, ["--user"])


def test_remembered_packages_belong_to_one_project(venv, look, index, project, tmp_path):
    venv.install("alpha")
    index.add("alpha", "2.0")
    index.add("beta")
    live = with_packages(with_packages(look(), ["alpha"], upgrade=True), ["beta"])
    remember_packages(project, ["alpha"], upgrade=True)
    remember_packages(project, ["beta"])
    index.requests.clear()
    assert (look(project), index.requests) == (live, [])
    assert look(tmp_path).layers == ()
    assert list(project.iterdir()) == []
    forget_packages(project)
    assert look(project).layers == ()


def test_remembered_packages_that_are_gone_give_a_note(look, index, project):
    index.add("kept")
    remember_packages(project, ["gone"])
    remember_packages(project, ["kept"])
    assert look(project).provides("kept")
    shutil.rmtree(cache_folder() / "envs")
    environment = look(project)
    assert environment.layers[0].is_dir()
    assert "Going on without gone" in environment.notes[0]
