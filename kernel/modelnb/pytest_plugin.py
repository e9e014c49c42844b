"""`pytest --modelnb`: each notebook is a test. Every pytest run loads this, so the rest is imported late."""

from collections.abc import Iterator
from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("modelnb", "replaying notebooks")
    for flag, meaning in (
        ("--modelnb", "collect notebooks, each as a test that passes if it is reproduced"),
        ("--modelnb-current-env", "replay on the current packages, not the pinned ones"),
        ("--modelnb-recorded-data", "replay on the inputs as they were recorded"),
    ):
        group.addoption(flag, action="store_true", help=meaning)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix != ".ipynb" or not parent.config.getoption("--modelnb"):
        return None
    if not parent.session.isinitpath(file_path) and _is_leftover(file_path, parent.session):
        return None
    return NotebookFile.from_parent(parent, path=file_path)


def _is_leftover(path: Path, session: pytest.Session) -> bool:
    """In a dot-folder or outputs/, below the folder that was named."""
    for place in (path, *path.parents):
        if session.isinitpath(place):
            break
        if place.name.startswith(".") or place.name == "outputs":
            return True
    return False


class NotebookFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield Replay.from_parent(self, name="replay")


class Replay(pytest.Item):
    def runtest(self) -> None:
        import modelnb

        try:
            result = modelnb.replay(
                self.path,
                current_env=self.config.getoption("--modelnb-current-env"),
                recorded_data=self.config.getoption("--modelnb-recorded-data"),
            )
        except modelnb.Error as error:
            failure = error.message
        else:
            if result.verdict == "reproduced":
                return
            failure = result.describe()
        from modelnb.sanitize import clean_terminal

        pytest.fail(clean_terminal(failure), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"replay of {self.path.name}"
