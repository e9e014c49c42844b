import json
import re
from pathlib import Path

import pytest

import modelnb
from modelnb.cli import main
from modelnb.config import cache_folder

LIMITED = {"runs", "received", "replies", "documents", "snapshots", "turns"}
LOOKUPS = {"fingerprints", "hashes", "homes", "interpreters", "sandbox"}


@pytest.fixture
def folders(isolated_user, tmp_path, monkeypatch):
    """Every folder of the cache that the source names, with one entry of ten bytes."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    source = "".join(path.read_text() for path in Path(modelnb.__file__).parent.rglob("*.py"))
    names = set(re.findall(r'cache_folder\(\) / "(\w+)"', source))
    for name in names:
        (cache_folder() / name).mkdir(parents=True)
        (cache_folder() / name / "item").write_text("0123456789")
    return names


def test_every_folder_that_we_keep_is_listed(folders, capsys):
    assert main(["cache", "--json"]) == 0
    parts = [part for part in json.loads(capsys.readouterr().out).values() if isinstance(part, dict)]
    assert folders >= LIMITED | LOOKUPS and sum(part["size"] for part in parts) == 10 * len(folders)


@pytest.mark.parametrize(
    ("flags", "emptied"),
    [
        ([], set()),
        (["--max-size", "1"], LIMITED),
        (["--all"], LIMITED | LOOKUPS),
        (["--recorded-data"], {"store"}),
        (["--downloads"], {"models", "resolved"}),
    ],
)
def test_prune_removes_only_what_was_asked_for(folders, flags, emptied):
    assert main(["cache", "prune", *flags]) == 0
    assert {name for name in folders if not (cache_folder() / name / "item").exists()} == emptied
