import hashlib
import io
import json
import shutil
import stat
import zipfile
from pathlib import Path

import pytest

import modelnb
from modelnb import store
from modelnb.errors import InputError
from modelnb.report import bundle
from shortcuts import command_here, new_cache
from support import write_notebook

NOTEBOOK = {"project/n.ipynb": b"{}"}


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture(autouse=True)
def own_store(isolated_user, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", new_cache(tmp_path / "cache"))


def listing(files, access="read"):
    entries = [
        {"path": path, "access": access, "size": len(content), "sha256": sha256(content), "cell": "a"}
        for path, content in files.items()
    ]
    return write_notebook("n.ipynb", "1", modelnb={"files": entries})


def packed(notebook, *data):
    bundle.pack(notebook, Path("n.zip"), data)
    with zipfile.ZipFile("n.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def forged(files=NOTEBOOK, extra=(), method=zipfile.ZIP_DEFLATED, **changes):
    entries = [{"path": name, "size": len(content), "sha256": sha256(content)} for name, content in files.items()]
    manifest = {"format": 1, "notebook": "project/n.ipynb", "files": entries} | changes.get("manifest", {})
    with zipfile.ZipFile("b.zip", "w", method) as archive:
        for name, content in [("manifest.json", json.dumps(manifest)), *files.items(), *extra]:
            archive.writestr(name, content)
    return Path("b.zip")


def refusal(path, project):
    target = project / "deep" / "unpacked"
    target.mkdir(parents=True)
    with pytest.raises(InputError) as caught:
        bundle.unpack(path, target)
    assert {each.name for each in project.iterdir()} == {"b.zip", "deep"}
    assert list(target.parent.iterdir()) == [target]
    return caught.value


def test_a_bundle_replays_without_the_project_or_its_cache(project, tmp_path, monkeypatch):
    for folder in (".git", "data", "notebooks"):
        (project / folder).mkdir()
    (project / "data/in.txt").write_text("41")
    (project / "data/unread.txt").write_text("private")
    code = "n = int(open('../data/in.txt').read()) + 1\nopen('outputs/n.txt', 'w').write(str(n))\nn"
    modelnb.record(write_notebook("notebooks/n.ipynb", code), in_place=True)
    done = command_here("export", "notebooks/n.ipynb", "--bundle", "-o", tmp_path / "n.zip", "--json")
    assert json.loads(done.stdout)["read"] == ["../data/in.txt"]
    assert "project/data/unread.txt" not in zipfile.ZipFile(tmp_path / "n.zip").namelist()
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(project)
    monkeypatch.setenv("XDG_CACHE_HOME", new_cache(tmp_path / "other cache"))
    result = json.loads(command_here("replay", "n.zip", "--json").stdout)
    assert (result["notebook"], result["verdict"]) == ("n.zip", "reproduced")


def test_the_same_files_give_the_same_bytes(project):
    notebook = listing({"a.txt": b"a"})
    Path("a.txt").write_text("a")
    assert list(packed(notebook)) == ["manifest.json", "project/a.txt", "project/n.ipynb"]
    first = Path("n.zip").read_bytes()
    Path("a.txt").chmod(0o700)
    packed(notebook)
    assert Path("n.zip").read_bytes() == first
    assert {info.date_time[0] for info in zipfile.ZipFile("n.zip").infolist()} == {1980}


def test_a_changed_input_comes_from_the_store_or_is_named(project):
    notebook = listing({"a.txt": b"then"})
    Path("a.txt").write_text("now!")
    with pytest.raises(InputError, match=r"a\.txt is missing or has changed"):
        packed(notebook)
    assert not Path("n.zip").exists()
    store.put(io.BytesIO(b"then"), sha256(b"then"))
    assert packed(notebook)["project/a.txt"] == b"then"


def test_written_files_travel_from_store_to_store(project, tmp_path, monkeypatch):
    store.put(io.BytesIO(b"kept"), sha256(b"kept"))
    result = bundle.pack(listing({"outputs/a": b"kept", "outputs/b": b"lost"}, "written"), Path("n.zip"))
    assert result.written == ["outputs/a"] and "outputs/b" in result.notes[0]
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "other cache"))
    bundle.unpack(Path("n.zip"), tmp_path / "unpacked")
    assert store.find(sha256(b"kept")).read_bytes() == b"kept"


@pytest.mark.parametrize("path", ["../canary", "{outside}", ".env", "link", "outputs/link"])
def test_what_the_sandbox_hides_is_not_packed(project, path):
    outside = project.parent / "canary"
    for place in (outside, project / ".env"):
        place.write_text("canary")
    Path("outputs").mkdir()
    for link in ("link", "outputs/link"):
        Path(link).symlink_to(outside)
    store.put(io.BytesIO(b"canary"), sha256(b"canary"))
    files = {path.format(outside=outside): b"canary"}
    with pytest.raises(InputError, match="name it with --data"):
        packed(listing(files))
    assert b"canary" not in packed(listing(files, "written")).values()


def test_data_names_an_outside_input_but_no_dot_file(project):
    shared = project.parent / "shared"
    shared.mkdir()
    for name in ("a.txt", ".env"):
        (shared / name).write_text("a")
    assert packed(listing({"../shared/a.txt": b"a"}), shared)["project/shared/a.txt"] == b"a"
    for named in (shared, shared / ".env"):
        with pytest.raises(InputError, match=r"\.env"):
            packed(listing({"../shared/.env": b"a"}), named)


def test_only_a_bundle_is_overwritten(project):
    with zipfile.ZipFile("n.zip", "w") as archive:
        archive.writestr("data.csv", "1")
    with pytest.raises(InputError, match="is not a bundle"):
        packed(listing({}))


@pytest.mark.parametrize(
    "name", ["../x", "project/../../x", "{project}/x", "project/.git/config", "project//x", "project/a\\b", "x"]
)
def test_names_that_lead_elsewhere_are_refused(project, name):
    assert refusal(forged(NOTEBOOK | {name.format(project=project): b"x"}), project).code == "bundle-invalid"


def link():
    info = zipfile.ZipInfo("project/link")
    info.external_attr = (stat.S_IFLNK | 0o777) << 16
    return info


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"extra": [(link(), "..")]}, "is a link"),
        ({"extra": NOTEBOOK.items()}, "a name twice"),
        ({"extra": [("project/unlisted", "x")]}, "not those that manifest.json lists"),
        ({"files": NOTEBOOK | {"project/n.ipynb/x": b"x"}}, "the same place"),
        ({"method": zipfile.ZIP_BZIP2}, "not packed with deflate"),
        ({"manifest": {"format": 2, "files": None}}, "Upgrade modelnb"),
        ({"manifest": {"notebook": "../n.ipynb"}}, "not that of a bundle"),
        ({"manifest": {"files": [1]}}, "not that of a bundle"),
        ({"manifest": {"files": [{"path": "project/n.ipynb", "size": 2, "sha256": "0" * 64}]}}, "the hash"),
    ],
)
def test_forged_bundles_are_refused(project, options, reason):
    assert reason in refusal(forged(**options), project).message


@pytest.mark.parametrize(
    ("limit", "value", "reason"),
    [("MAX_FILES", 1, "2 files"), ("MAX_BYTES", 1000, "1 MB"), ("RATIO_FROM_BYTES", 1000, "200 times")],
)
def test_limits_are_checked_before_unpacking(project, monkeypatch, limit, value, reason):
    monkeypatch.setattr(bundle, limit, value)
    assert reason in refusal(forged(NOTEBOOK | {"project/zeros": bytes(10**6)}), project).message
    assert not any((project / "deep/unpacked").iterdir())


def test_our_own_bundle_is_never_taken_for_a_bomb(project, tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "RATIO_FROM_BYTES", 1000)
    Path("zeros").write_bytes(bytes(10**6))
    packed(listing({"zeros": bytes(10**6)}))
    assert bundle.unpack(Path("n.zip"), tmp_path / "unpacked").with_name("zeros").stat().st_size == 10**6


def test_damage_anywhere_is_refused_or_harmless(project):
    whole = forged().read_bytes()
    for place in range(0, len(whole), 3):
        Path("b.zip").write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        try:
            assert bundle.unpack(Path("b.zip"), project / str(place)).read_bytes() == b"{}"
        except InputError as error:
            assert error.code in ("bundle-invalid", "too-large")


def test_an_error_names_the_bundle_and_not_a_temporary_folder(project):
    with pytest.raises(InputError, match=r"^n\.ipynb in b\.zip is not a valid notebook"):
        modelnb.replay(forged())


@pytest.mark.parametrize("name", ["credentials.json", "prod.env", "keys/server.pem"])
def test_a_file_named_like_a_key_is_packed_only_if_it_is_granted(project, name):
    (key := project / name).parent.mkdir(exist_ok=True)
    key.write_text("canary")
    entry = {"path": name, "access": "read", "size": 6, "sha256": hashlib.sha256(b"canary").hexdigest(), "cell": "a"}
    path = write_notebook("a.ipynb", "1", modelnb={"format": 1, "files": [entry]})
    for granted in ([], [project]):
        with pytest.raises(modelnb.InputError, match="would not show"):
            bundle.pack(path, Path("a.zip"), granted)
    assert bundle.pack(path, Path("a.zip"), [key]).read == [name]
