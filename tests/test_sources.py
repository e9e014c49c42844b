"""`--data` from outside the project, after its source has changed."""

import shutil
import zipfile
from pathlib import Path

import papermill
import pytest

import modelnb
from displaced import kept_in
from modelnb import sources, store
from modelnb.config import load_settings
from modelnb.proof import provenance
from modelnb.report import bundle
from modelnb.sandbox import Workspace, find_project
from modelnb.turn import datafiles
from support import answer, ask, read

TOTAL = answer("{{ df.n.sum() }}")


@pytest.fixture
def drop(project, tmp_path):
    (tmp_path / "drop").mkdir()
    (path := tmp_path / "drop/current.csv").write_text("n\n1\n")
    return path


def place(path):
    project = find_project(Path.cwd())
    return datafiles.place(path, datafiles.examine(path, project), project).path


def refresh():
    return sources.refresh(find_project(Path.cwd()), load_settings())


def total(path):
    return read(path).metadata.modelnb.turns[-1].answer


def test_each_rerun_uses_the_source_and_no_copy_is_more_open(drop, tmp_path):
    drop.chmod(0o600)
    ask([TOTAL], data=drop)
    assert str(drop.parent) not in Path("report.ipynb").read_text()
    bundle.pack(Path("report.ipynb"), zipped := tmp_path / "report.zip")
    stored = store.find(provenance.recorded(read("report.ipynb"))[0].sha256)
    modes = [each.stat().st_mode for each in (Path("data/current.csv"), zipped, stored)]
    modes += [each.external_attr >> 16 for each in zipfile.ZipFile(zipped).infolist()]
    assert not any(mode & 0o077 for mode in modes)

    drop.write_text("n\n2\n")
    result = modelnb.replay("report.ipynb")
    assert (result.verdict, result.causes) == ("differs", ["data"]) and f"{drop} has changed" in " ".join(result.notes)
    assert Path("data/current.csv").read_text() == "n\n1\n"
    notes = modelnb.record("report.ipynb", output="recorded.ipynb").notes
    assert total("recorded.ipynb") == "2" and kept_in(notes).read_text() == "n\n1\n"

    drop.write_text("n\n3\n")
    papermill.execute_notebook("report.ipynb", "out.ipynb", engine_name="modelnb", progress_bar=False)
    assert total("out.ipynb") == "3"

    drop.write_text("n\n4\n")
    assert ask([TOTAL], data=drop)[0].answer == "4" and list(Path("data").iterdir()) == [Path("data/current.csv")]
    drop.unlink()
    assert "can't be read now" in " ".join(modelnb.replay("report.ipynb").notes)


def test_an_edited_copy_stays_until_its_source_changes(drop):
    copy = Path(place(drop))
    copy.write_text("n\n7\n")
    assert refresh() == [] and copy.read_text() == "n\n7\n"
    drop.write_text("n\n2\n")
    assert kept_in(refresh()).read_text() == "n\n7\n" and refresh() == []


def test_a_link_that_is_pointed_at_the_next_file_is_followed(drop):
    (link := drop.with_name("latest.csv")).symlink_to(drop)
    copy = Path(place(link))
    drop.with_name("next.csv").write_text("n\n2\n")
    link.unlink()
    link.symlink_to("next.csv")
    assert refresh() and copy.read_text() == "n\n2\n"


def test_two_sources_with_one_name_and_content_get_a_copy_each(drop, tmp_path):
    (other := tmp_path / "current.csv").write_text(drop.read_text())
    assert [place(drop), place(other), place(drop)] == ["data/current.csv", "data/current-2.csv", "data/current.csv"]


def test_a_folders_copy_follows_its_files(drop):
    copy = Path(place(drop.parent))
    drop.rename(drop.with_name("next.csv"))
    drop.with_name("private.txt").write_text("no table")
    assert kept_in(refresh()).read_text() == "n\n1\n" and list(copy.iterdir()) == [copy / "next.csv"]


def test_a_link_that_code_puts_in_a_sources_place_is_not_followed(drop, project):
    (project / "outputs").mkdir()
    (source := project / "outputs/clean.csv").write_text("n\n5\n")
    copy = Path(place(source))
    source.unlink()
    source.symlink_to(drop)
    assert refresh() == [] and copy.read_text() == "n\n5\n"


def test_a_file_named_like_a_key_is_granted_and_not_copied(drop):
    (key := drop.with_name("credentials.json")).write_text('[{"n": 1}]')
    assert place(key) == str(key) and not Path("data").exists()


def test_a_copy_is_closed_when_its_source_is(drop):
    (copy := Path(place(drop))).chmod(0o644)
    drop.chmod(0o600)
    assert refresh() == [] and copy.stat().st_mode & 0o777 == 0o600


def test_files_that_are_no_data_do_not_change_a_folder(drop):
    drop.with_name("empty.csv").touch()
    copy = Path(place(drop.parent))
    drop.with_name("~$current.csv").write_text("Excel's lock")
    assert refresh() == [] and list(copy.iterdir()) == [copy / "current.csv"]


def test_a_source_follows_a_project_that_is_moved_and_not_one_that_looks_like_it(drop, project, tmp_path, monkeypatch):
    copy = Path(place(drop))
    shutil.copytree(project, tmp_path / "alike")
    project.rename(tmp_path / "moved")
    drop.write_text("n\n2\n")
    for name, content in (("alike", "n\n1\n"), ("moved", "n\n2\n")):
        monkeypatch.chdir(tmp_path / name)
        refresh()
        assert copy.read_text() == content


def test_a_path_that_a_notebook_names_starts_at_its_folder(drop, project, monkeypatch):
    (project / "outputs").mkdir()
    (project / "outputs/current.csv").write_text("own\n5\n")
    (project / "current.csv").symlink_to("outputs/current.csv")
    monkeypatch.chdir(drop.parent)
    with Workspace.live(find_project(project), load_settings(), ()) as workspace:
        copy = project / datafiles.within_reach(Path("current.csv"), workspace).path
    drop.write_text("canary\n2\n")
    assert sources.refresh(find_project(project), load_settings()) == [] and copy.read_text() == "own\n5\n"
