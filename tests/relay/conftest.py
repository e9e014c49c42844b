import pytest

from scripted import ScriptedModel


@pytest.fixture
def model(project, monkeypatch):
    """The model of every kernel that the test starts. Add to `model.replies`."""
    with ScriptedModel() as scripted:
        monkeypatch.setenv("MODELNB_MODEL", "scripted")
        monkeypatch.setenv("MODELNB_BASE_URL", scripted.url)
        monkeypatch.setenv("MODELNB_PROOF", "never")
        yield scripted
