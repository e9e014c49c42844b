from dataclasses import replace

import pytest

from modelnb.errors import InputError, UnavailableError
from modelnb.pins import hashes_for, list_built, mismatches, pinned_environment, with_packages
from wheels import sha256


def test_mismatches(venv, look):
    for name in ("same", "other", "extra"):
        venv.install(name)
    environment = look()
    pins = ["Same==1.0.0", "other==2.0", "absent==1", "skipped==1; sys_platform == 'win32'"]
    assert mismatches(environment, pins, "<3") == [
        ("python", "<3", environment.version),
        ("absent", "1", None),
        ("other", "2.0", "1.0"),
    ]
    assert mismatches(environment, ["same==1.0"], ">=3.10") == mismatches(environment, [], None) == []


def test_typed_pins_are_completed_and_nothing_else_is_seen(venv, look, index, run_in):
    venv.install("alpha", "2.0")
    venv.install("unpinned")
    index.add("alpha", "1.0", ["indirect"])
    index.add("indirect")
    pins, progress = ["alpha==1.0", "absent==1; os_name == 'nt'"], []
    environment = pinned_environment(look(), pins, {}, ">=3.10", progress.append)
    assert set(environment.distributions) == {"alpha", "indirect", "ipykernel"}
    code = "import alpha, importlib.util as u; print(alpha.__version__, u.find_spec('unpinned'))"
    assert run_in(environment, code) == "1.0 None"
    assert (environment.pinned, environment.flags, environment.notes) == (True, ("-S",), ())
    assert not environment.lacks_bytecode and not environment.provides("unpinned")
    assert not any(path.is_relative_to(venv.folder) for path in environment.runtime)
    assert mismatches(environment, pins, ">=3.10") == []
    assert "Installing 3 packages" in progress[1]

    index.add("indirect", "2.0")
    index.requests.clear()
    assert pinned_environment(look(), pins, {}, ">=3.10", pytest.fail) == environment
    assert index.requests == []


def test_hashes_are_checked_also_when_a_build_is_cached(look, index):
    wheel = index.add("alpha")
    pins = ["Alpha==1.0"]
    assert pinned_environment(look(), pins, {}, None).provides("alpha")
    assert pinned_environment(look(), pins, hashes_for(pins).found, None).provides("alpha")
    assert pinned_environment(look(), pins, {"alpha==1": [f"sha256:{sha256(wheel)}"]}, None).provides("alpha")
    with pytest.raises(UnavailableError, match=r"install alpha==1\.0\. .*recorded hash"):
        pinned_environment(look(), pins, {"alpha==1.0": ["0" * 64]}, None)
    assert len(list_built()) == 1


def test_nothing_turns_the_hash_check_off(look, index, monkeypatch):
    monkeypatch.setenv("UV_NO_VERIFY_HASHES", "1")
    index.add("alpha", "1.0+cpu")
    with pytest.raises(UnavailableError, match="recorded hash"):
        pinned_environment(look(), ["alpha==1.0"], {"alpha==1.0": ["0" * 64]}, None)


def test_a_hash_is_only_a_hash(look):
    with pytest.raises(InputError, match="not a SHA-256"):
        pinned_environment(look(), ["alpha==1"], {"alpha==1": ["0" * 64 + "\n--no-index"]}, None)


@pytest.mark.parametrize("bad", ["alpha==9.0", "absent==1.0"])
def test_a_pin_that_cannot_be_installed_is_named(look, index, bad):
    index.add("alpha")
    with pytest.raises(UnavailableError) as caught:
        pinned_environment(look(), ["ipykernel==1.0", bad], {}, None)
    assert caught.value.code == "environment-unavailable"
    assert caught.value.message.startswith(f"Can't install {bad}. ")


def test_conflicts_are_refused_when_typed_and_kept_when_recorded(look, index):
    index.add("picky", requires=["alpha>=2"])
    index.add("alpha")
    pins = ["alpha==1.0", "picky==1.0"]
    with pytest.raises(UnavailableError, match=r"install alpha==1\.0, picky==1\.0.*alpha>=2"):
        pinned_environment(look(), pins, {}, None)
    recorded = pinned_environment(look(), [*pins, "ipykernel==1.0"], {}, None)
    assert recorded.distributions["alpha"].version == "1.0"
    assert "conflict" in recorded.notes[0]


def test_no_installed_code_runs_on_the_host(look, index, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_COMPILE_BYTECODE", "1")
    canary = f"import os; os.mkdir({str(tmp_path / 'ran')!r})\n"
    index.add("alpha", files=dict.fromkeys(["a.pth", "sitecustomize.py", "compileall.py", "re.py"], canary))
    index.add("beta")
    environment = with_packages(pinned_environment(look(), ["alpha==1.0"], {}, None), ["beta"])
    assert hashes_for(["beta==1.0"], environment).note is None
    assert environment.pinned and len(environment.layers) == 2
    assert not (tmp_path / "ran").exists()


def test_a_fitting_python_is_looked_for(look, monkeypatch):
    real = look()
    monkeypatch.setenv("PATH", str(real.interpreter.base_python.parent))
    environment = pinned_environment(replace(real, version="3.10.0"), [], {}, f"=={real.version}")
    assert (environment.version, environment.notes) == (real.version, ())


def test_a_python_that_cannot_be_had_is_noted(look, monkeypatch):
    monkeypatch.setenv("PATH", "")
    environment = pinned_environment(look(), [], {}, "==3.99.*")
    assert environment.version == look().version
    assert "Python ==3.99.*" in environment.notes[0]


def versions(environment):
    return {name: each.version for name, each in environment.distributions.items()}


def test_ranges_and_extras_are_compared_and_installed(venv, look, index):
    venv.install("alpha", "1.0", ["beta; extra == 'more'"])
    assert mismatches(look(), ["alpha", "alpha>=1"], None) == []
    assert mismatches(look(), ["alpha[more]>1"], None) == [("alpha", ">1", "1.0"), ("beta", "any version", None)]
    index.add("alpha", "2.0", ["beta; extra == 'more'"])
    index.add("beta")
    chosen = versions(pinned_environment(look(), ["alpha[more]>1"], {}, None))
    assert chosen == {"alpha": "2.0", "beta": "1.0", "ipykernel": "1.0"}


@pytest.mark.parametrize(
    ("more", "base"), [([], "1.0"), (["base"], "1.0"), (["later==1.0"], "1.5"), (["base>=2"], "2.0")]
)
def test_the_dependencies_of_a_pin_are_of_its_time_unless_something_needs_later_ones(look, index, more, base):
    for version, year in {"1.0": 2020, "1.5": 2023, "2.0": 2024}.items():
        index.add("base", version, year=year)
        index.add("zones", str(year), year=year)
    index.add("old", requires=["base>=1", "zones"], year=2021)
    index.add("later", requires=["base>=1.2"], year=2025)
    chosen = versions(pinned_environment(look(), ["old<2" if more else "old==1.0", *more], {}, None))
    assert (chosen["base"], chosen["zones"]) == (base, "2024")


def test_the_pins_and_hashes_that_a_record_stores_lead_to_the_same_build(look, index):
    index.add("alpha", requires=["indirect"])
    index.add("indirect")
    typed = pinned_environment(look(), ["alpha>=1"], {}, None)
    pins = [f"{name}=={version}" for name, version in versions(typed).items()]
    index.requests.clear()
    assert pinned_environment(look(), pins, hashes_for(pins).found, None, pytest.fail) == typed
    assert index.requests == [] and len(list_built()) == 1


def test_an_install_keeps_numpys_major_version_if_it_can(venv, look, index):
    venv.install("numpy", "1.0")
    for version in ("1.5", "2.0"):
        index.add("numpy", version)
        index.add("user", version, [f"numpy>={version}"])
    assert versions(with_packages(look(), ["user"]))["numpy"] == "1.5"
    assert versions(with_packages(look(), ["user>=2"]))["numpy"] == "2.0"
