from unittest.mock import Mock

import pytest

from modelnb.config import Settings, load_settings
from modelnb.errors import Error, InputError
from modelnb.model import choose_endpoint
from modelnb.relay.lab.service import Lab
from modelnb.relay.lab.wording import explained


@pytest.mark.parametrize("name", ["MODELNB_API_KEY", "MODELNB_BASE_URL"])
def test_a_choice_that_a_variable_would_override_is_refused(name, monkeypatch):
    monkeypatch.setenv(name, "http://127.0.0.1:1/first")
    with pytest.raises(InputError, match=name):
        Lab(Mock(), Mock(), Mock(), Mock()).set_model(
            {"model": "other", "key": "second", "base_url": "http://127.0.0.1:1/second"}
        )
    assert load_settings().model is None


def test_a_blank_key_keeps_the_saved_one_only_for_its_vendor(monkeypatch):
    lab = Lab(Mock(), Mock(), Mock(), Mock())
    lab.set_model({"model": "openai/small", "key": "first"})
    lab.set_model({"model": "openai/large", "key": ""})
    with pytest.raises(Error, match="needs a key"):
        lab.set_model({"model": "anthropic/other", "key": ""})
    monkeypatch.setenv("OPENAI_API_KEY", "from the variable")
    with pytest.raises(InputError, match="OPENAI_API_KEY"):
        lab.set_model({"model": "openai/small", "key": "second"})
    assert (load_settings().model, load_settings().api_key) == ("openai/large", "first")


@pytest.mark.parametrize("model", [None, "openai/small", "nowhere"])
def test_advice_in_jupyterlab_names_no_flag_and_no_variable(model):
    with pytest.raises(Error) as raised:
        choose_endpoint(Settings(model=model))
    text = explained(raised.value)
    assert "base URL" in text and "--" not in text and "_" not in text
