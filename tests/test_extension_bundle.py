"""The committed bundle is what users get, so it must match its sources and ship in every distribution."""

import json
import re
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

import modelnb

ROOT = Path(__file__).parents[1]
EXTENSION = ROOT / "extension"
BUNDLE = EXTENSION / "bundle"
digest = runpy.run_path(str(EXTENSION / "digest.py"))["digest"]


def bundled() -> set[str]:
    return {path.relative_to(BUNDLE).as_posix() for path in BUNDLE.rglob("*") if path.is_file()}


def test_the_bundle_is_built_from_these_sources():
    assert (BUNDLE / "sources.sha256").read_text().strip() == digest(EXTENSION), "Run `make extension`."


@pytest.mark.parametrize("name", ["src/index.ts", "src/new.ts", "style/index.css", "schema/plugin.json"])
def test_a_changed_source_changes_the_digest(tmp_path, name):
    copy = shutil.copytree(EXTENSION, tmp_path / "copy", ignore=shutil.ignore_patterns("node_modules", "lib"))
    assert digest(copy) == digest(EXTENSION)
    with (copy / name).open("a") as file:
        file.write("\n")
    assert digest(copy) != digest(EXTENSION)


def test_the_bundle_has_its_entry_point_and_the_version_of_the_package():
    package = json.loads((BUNDLE / "package.json").read_text())
    assert package["jupyterlab"]["_build"]["load"] in bundled()
    assert package["version"] == modelnb.__version__


def test_nothing_tells_where_the_bundle_was_built():
    assert not [name for name in bundled() if name.endswith(".map")]
    for name in bundled():
        assert not re.search(r"sourceMappingURL=[\w.]+\.map|/extension/(lib|node_modules)", (BUNDLE / name).read_text())
    lock = json.loads((EXTENSION / "package-lock.json").read_text())
    assert not [name for name, package in lock["packages"].items() if "resolved" in package]


def test_a_wheel_built_from_the_sdist_installs_the_bundle(tmp_path):
    build = [find_uv_bin(), "build", "--no-build-isolation", "--python", sys.executable, "-o", tmp_path, ROOT]
    subprocess.run(build, check=True, timeout=200)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = {name.partition("/data/share/jupyter/labextensions/modelnb/")[2] for name in wheel.namelist()}
    assert shipped - {""} == bundled()
