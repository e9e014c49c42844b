import json
from pathlib import Path

import pytest

from modelnb.cli import main
from support import command, write_notebook
from wheels import sha256

HASHES = {"alpha==1.0": ["a" * 64], "ipykernel==1.0": ["b" * 64]}


def pinned(pins=tuple(HASHES), *, typed=False, name="n.ipynb", python=">=3.10", **metadata):
    lines = ["/// script", f"requires-python = {json.dumps(python)}", f"dependencies = {json.dumps(list(pins))}"]
    lines += [] if typed else ["[tool.modelnb]", "format = 1", "seed = 7"]
    return str(write_notebook(name, "\n".join(f"# {line}" for line in [*lines, "///"]), modelnb=metadata))


def exported(*arguments):
    assert main(["export", *arguments, "-o", "exported.txt"]) == 0
    return Path("exported.txt").read_text()


@pytest.fixture
def wheels(project, index):
    added = [index.add("alpha", "1.0", ["indirect"]), index.add("indirect"), index.add("ipykernel")]
    return {path.name.partition("-")[0] + "==1.0": [sha256(path)] for path in added}


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_typed_pins_are_completed_and_install_with_hashes(wheels, index, installer):
    text = exported(pinned(["Alpha==1.0; python_version >= '3'"], typed=True))
    assert all(f"--hash=sha256:{value}" in text for (value,) in wheels.values())
    assert 'alpha==1.0 ; python_version >= "3"' in text and index.host not in text
    start = ["-m", "pip", "--isolated", "--disable-pip-version-check", "--no-cache-dir"] if installer == "pip" else []
    options = ["install", "--require-hashes", "--target=site", f"--index-url={index.url}", "-r", "exported.txt"]
    done = command(*(start or ["-m", "uv", "pip"]), *options, program="python")
    if "No module named pip" in done.stderr:
        pytest.skip("this environment has no pip")
    assert done.returncode == 0, done.stderr
    assert Path("site/indirect").is_dir()


def test_recorded_hashes_win_and_missing_ones_are_looked_up(wheels):
    text = exported(pinned(wheels, hashes={"alpha==1.0": ["a" * 64]}))
    assert "a" * 64 in text and wheels["alpha==1.0"][0] not in text and wheels["indirect==1.0"][0] in text


def test_one_pin_without_a_hash_means_none_and_says_so(wheels, capsys):
    text = exported(pinned([*wheels, "private==2"], hashes=wheels))
    assert "--hash" not in text and "\nprivate==2\n" in text
    assert "none for private" in text and "none for private" in capsys.readouterr().err


def test_typed_pins_that_cannot_be_completed_are_kept(wheels):
    lines = exported(pinned(["private==2"], typed=True)).splitlines()
    assert lines[-2:] == ["private==2", "ipykernel"] and lines[-3].startswith("# No hashes and no indirect pins")


@pytest.mark.parametrize("kind", ["--requirements", "--dockerfile"])
def test_text_from_the_notebook_adds_no_line(project, kind):
    def lines(text):
        unpinned = [{"name": f"mine{text}", "version": text, "kind": text}]
        platform = {"python": text, "threads": {text: 1}}
        notebook = pinned(name=f"n{text}.ipynb", hashes=HASHES, unpinned=unpinned, platform=platform)
        return exported(notebook, kind).splitlines()

    plain, planted = lines("x"), lines('\nRUN x\r--index-url ${A}\u2028"\\')
    changed = [line for line, other in zip(planted, plain, strict=True) if line != other]
    assert changed[0].startswith("# mine_RUN_x") and "can't be pinned" in changed[0]
    assert all(len(json.loads(line.removeprefix("CMD "))) == 1 for line in changed[1:])


@pytest.mark.parametrize(
    "pin",
    ["-e .", "a==1\n-e .", "a==1; os_name != ' --pre '", "a==1; os_name != '${KEY}'", "a==1+b.zip", "a @ file:///a"],
)
def test_a_pin_that_pip_would_misread_is_refused(project, capsys, pin):
    assert main(["export", pinned([*HASHES, pin], hashes=HASHES), "--json"]) == 2
    assert json.loads(capsys.readouterr().out)["error"]["code"] == "pin-invalid"


def test_the_dockerfile_has_the_recorded_python_pins_and_threads(project, capsys):
    platform = {"python": "3.12.4", "threads": {"OMP_NUM_THREADS": 3}}
    assert main(["export", pinned(python="==3.12.*", hashes=HASHES, platform=platform), "--dockerfile"]) == 0
    text = capsys.readouterr().out
    assert "\nFROM python:3.12.4-slim\n" in text and f"alpha==1.0 \\\n    --hash=sha256:{'a' * 64}\n" in text
    assert "--require-hashes" in text and "OMP_NUM_THREADS=3" in text and text.endswith('CMD ["./n.ipynb"]\n')


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ([], "has no pins"),
        (["--bundle"], "does not list its files"),
        (["-o", "n.ipynb"], "is a notebook"),
        (["--data", "."], "Add --bundle"),
        (["--bundle", "--dockerfile"], "not allowed with"),
    ],
)
def test_bad_usage(project, capsys, arguments, reason):
    assert main(["export", str(write_notebook("n.ipynb", "1")), *arguments]) == 2
    assert reason in capsys.readouterr().err


def test_a_typed_range_is_exported_as_the_version_that_was_chosen(project, index, capsys):
    for name in ("tiny", "ipykernel"):
        index.add(name)
    assert main(["export", pinned(["tiny>=0.5"], typed=True)]) == 0
    assert "tiny==1.0" in capsys.readouterr().out
