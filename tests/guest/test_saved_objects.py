import pickle
import sys

import cloudpickle
import joblib
import pytest

from modelnb.guest.saved_objects import cell_references


@pytest.fixture
def variables(monkeypatch):
    names = {"__name__": "__main__"}
    exec("def scale(x): return x\nclass Clipper: pass\ndef unused(): pass", names)
    for name in ("scale", "Clipper", "unused"):
        monkeypatch.setattr(sys.modules["__main__"], name, names[name], raising=False)
    return names


@pytest.mark.parametrize("how", [2, 3, 4, 5, "plain", "zlib", "gzip", "bz2", "xz"])
def test_a_pickle_names_the_functions_and_classes_of_cells(tmp_path, variables, how):
    path, model = tmp_path / "model", [bytes(3_000_000), variables["scale"], variables["Clipper"]()]
    if isinstance(how, int):
        path.write_bytes(pickle.dumps(model, how))
    else:
        joblib.dump(model, path, compress=0 if how == "plain" else (how, 1))
    assert cell_references(variables, [str(path)]) == {str(path): ["Clipper", "scale"]}


def test_other_files_name_nothing(tmp_path, variables):
    contents = [
        pickle.dumps(["scale", len]),
        cloudpickle.dumps(variables["scale"]),
        b"x,c__main__\nscale\n",
        b"\x1f\x8b",
        b"",
    ]
    for number, content in enumerate(contents):
        (tmp_path / str(number)).write_bytes(content)
    assert cell_references(variables, [str(path) for path in tmp_path.iterdir()]) == {}
