from unittest.mock import Mock

import pytest

from modelnb.config import load_settings
from modelnb.errors import InputError
from modelnb.relay.lab.service import Lab


@pytest.mark.parametrize("name", ["MODELNB_API_KEY", "MODELNB_BASE_URL"])
def test_a_choice_that_a_variable_would_override_is_refused(name, monkeypatch):
    monkeypatch.setenv(name, "http://127.0.0.1:1/first")
    with pytest.raises(InputError, match=name):
        Lab(Mock(), Mock(), Mock()).set_model(
            {"model": "other", "key": "second", "base_url": "http://127.0.0.1:1/second"}
        )
    assert load_settings().model is None
