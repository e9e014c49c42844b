import json

from modelnb.pins import needed

EDITABLE = json.dumps({"url": "file:///somewhere", "dir_info": {"editable": True}})


def pins(environment, *modules):
    return needed(environment, dict.fromkeys(modules, "")).pins


def test_indirect_dependencies_follow_markers_and_extras(venv, look):
    venv.install("Top.Level", requires=["mid[fast]", "old; python_version < '3'", "absent"], files={"top.py": ""})
    venv.install("mid", "2.0", ["top-level", "quick; extra == 'fast'", "docs; extra == 'docs'"])
    for name in ("quick", "docs", "old", "unused"):
        venv.install(name)
    assert pins(look(), "top", "json") == ["ipykernel==1.0", "mid==2.0", "quick==1.0", "top-level==1.0"]


def test_packages_that_share_a_namespace_are_told_apart(venv, look):
    old_style = {"old/__init__.py": "__path__ = __import__('pkgutil').extend_path(__path__, __name__)"}
    for name in "ab":
        venv.install(f"new-{name}", files={f"new/cloud/{name}/__init__.py": ""})
        venv.install(f"old-{name}", files=old_style | {f"old/{name}.py": ""})
    imported = ["new", "new.cloud", "new.cloud.a.client", "old", "old.b"]
    assert pins(look(), *imported) == ["ipykernel==1.0", "new-a==1.0", "old-b==1.0"]


def test_modelnb_start_up_hooks_and_nonsense_are_not_pinned(venv, look):
    venv.install("modelnb", requires=["openai"])
    venv.install("openai")
    venv.install("setuptools", files={"setuptools/__init__.py": "", "_distutils_hack/__init__.py": ""})
    assert pins(look(), "modelnb.guest", "_distutils_hack", "", "../..", "a." * 10_000) == ["ipykernel==1.0"]


def test_editable_local_and_conda_packages_are_reported(venv, look, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/analysis.py").touch()
    mine = venv.install(
        "mine", requires=["dep @ https://me:secret@host.invalid/d.whl"], files={"m.pth": f"{tmp_path}/src"}
    )
    (mine / "direct_url.json").write_text(EDITABLE)
    (venv.install("cloned") / "direct_url.json").write_text('{"url": "file:///clone", "dir_info": {}}')
    (venv.install("snake") / "INSTALLER").write_text("conda")
    venv.install("odd", "not_a_version")
    venv.install("dep")
    environment = look()
    result = needed(environment, dict.fromkeys(["analysis", "cloned", "snake", "odd"], ""))
    assert result.pins == ["dep==1.0", "ipykernel==1.0", "snake==1.0"]
    kinds = {found.name: found.kind for found in result.unpinnable}
    assert kinds == {"mine": "editable", "cloned": "local", "snake": "conda", "odd": "local"}
    assert environment.sources == (tmp_path / "src",)
    assert "secret" not in repr(result)


def test_an_editable_behind_an_import_hook_has_its_source_found(venv, look, tmp_path):
    (tmp_path / "hooked.py").write_text("raise SystemExit('imported')")
    finder = (
        "import sys; from importlib.util import spec_from_file_location as spec\n"
        "class Finder:\n"
        "    def find_spec(name, *_):\n"
        f"        if name == 'hooked': return spec(name, '{tmp_path}/hooked.py')\n"
        "sys.meta_path.append(Finder)"
    )
    info = venv.install("mine", files={"__editable___f.py": finder, "mine.pth": "import __editable___f"})
    (info / "direct_url.json").write_text(EDITABLE)
    (info / "top_level.txt").write_text("hooked\n")
    assert look().sources == (tmp_path / "hooked.py",)
    assert [found.name for found in needed(look(), {"hooked": ""}).unpinnable] == ["mine"]


def test_conda_is_known_by_its_own_records(venv, look):
    (venv.install("snake") / "direct_url.json").write_text('{"url": "file:///build", "dir_info": {}}')
    (venv.folder / "conda-meta").mkdir()
    (venv.folder / "conda-meta/snake.json").write_text('["lib/site-packages/snake-1.0.dist-info/RECORD"]')
    assert look().distributions["snake"].kind == "conda"
