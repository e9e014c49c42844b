"""The floors are checked by `lint-imports`. This finds circles, also those behind TYPE_CHECKING or a late import."""

import graphlib

import grimp

# The package's own module names the public functions for type checkers, and loads them on first use.
PUBLIC_NAMES = "modelnb"


def circle_in(graph):
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules if name != PUBLIC_NAMES}
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_no_modules_import_each_other_in_a_circle():
    assert circle_in(grimp.build_graph("modelnb", cache_dir=None)) is None


def test_a_hidden_circle_is_found(tmp_path, monkeypatch):
    (package := tmp_path / "hidden_circle").mkdir()
    (package / "__init__.py").touch()
    (package / "a.py").write_text("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from . import b\n")
    (package / "b.py").write_text("def late():\n    from . import a\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert set(circle_in(grimp.build_graph("hidden_circle", cache_dir=None))) == {"hidden_circle.a", "hidden_circle.b"}
