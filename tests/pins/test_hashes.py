import shutil

from modelnb.pins import hashes, hashes_for
from wheels import sha256


def test_all_platforms_are_listed_and_cached(index):
    portable = index.add("alpha", requires=["absent"])
    windows = portable.with_name("alpha-1.0-cp311-cp311-win_amd64.whl")
    windows.write_bytes(b"another build")
    newer = index.add("alpha", "2.0")
    pins = ["alpha==1.0", "Alpha==2.0; os_name == 'nt'"]
    expected = {pins[0]: sorted([sha256(portable), sha256(windows)]), pins[1]: [sha256(newer)]}
    assert hashes_for(pins) == (expected, None)
    index.requests.clear()
    assert hashes_for(pins) == (expected, None)
    assert index.requests == []


def test_pins_that_the_index_lacks_are_left_out(index):
    good = index.add("good")
    index.add("other")
    shutil.copy(good, index.folder / "source-1.0.tar.gz")
    result = hashes_for(["private==1.0", "good==1.0", "other==9.0+cpu", "source==1.0", "-r file"])
    assert result.found == {"good==1.0": [sha256(good)]}
    assert "private==1.0, other==9.0+cpu, source==1.0 and 1 more" in result.note
    assert not any(path.endswith(".tar.gz") for path in index.requests)


def test_an_index_that_is_down_is_not_asked_again_at_once(index, monkeypatch):
    index.add("alpha")
    hashes_for(["ipykernel==1.0"])
    index.down = True
    result = hashes_for(["ipykernel==1.0", "alpha==1.0"])
    assert list(result.found) == ["ipykernel==1.0"]
    assert "alpha==1.0" in result.note and index.host not in result.note
    index.down = False
    assert hashes_for(["alpha==1.0"]).found == {}
    monkeypatch.setattr(hashes, "_SECONDS_BEFORE_ASKING_AGAIN", 0)
    assert hashes_for(["alpha==1.0"]).note is None


def test_offline_gives_a_note(index, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    result = hashes_for([f"package{number}==1.0" for number in range(40)])
    assert (result.found, index.requests) == ({}, [])
    assert "and 37 more" in result.note


def test_an_unwritable_cache_gives_a_note(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert "ipykernel==1.0" in hashes_for(["ipykernel==1.0"]).note
