"""`pytest --modelnb`: each notebook is a test. Every pytest run loads this, so the rest is imported late."""

from collections.abc import Iterator
from itertools import takewhile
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


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("--modelnb"):
        from modelnb.errors import Error, refuse_windows

        try:
            refuse_windows()
        except Error as error:
            raise pytest.UsageError(error.message) from None


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix != ".ipynb" or not parent.config.getoption("--modelnb"):
        return None
    from modelnb.report.replay import is_skipped

    below_the_named = takewhile(lambda path: not parent.session.isinitpath(path), (file_path, *file_path.parents))
    return None if any(map(is_skipped, below_the_named)) else NotebookFile.from_parent(parent, path=file_path)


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
            if result.verdict == "reproduced" and not result.false_claims:
                return
            failure = "\n".join([result.describe(), *(f"No longer true: {each}" for each in result.false_claims)])
        from modelnb.sanitize import clean_terminal

        pytest.fail(clean_terminal(failure), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"replay of {self.path.name}"
