import fcntl

from modelnb.sandbox.tempfolders import locked_folder, remove_abandoned


def test_only_drafts_that_nobody_holds_are_removed(tmp_path):
    for name in (".draft-abandoned/inner", "kept"):
        (tmp_path / name).mkdir(parents=True)
    with locked_folder(tmp_path) as first, locked_folder(tmp_path) as second:
        assert set(tmp_path.iterdir()) == {first, second, tmp_path / "kept"}
    assert list(tmp_path.iterdir()) == [tmp_path / "kept"]


def test_a_folder_that_is_removed_before_it_is_locked_is_made_anew(tmp_path, monkeypatch):
    def overtaken(*arguments):
        monkeypatch.undo()
        remove_abandoned(tmp_path)
        fcntl.flock(*arguments)

    monkeypatch.setattr(fcntl, "flock", overtaken)
    with locked_folder(tmp_path) as folder:
        assert list(tmp_path.iterdir()) == [folder]
