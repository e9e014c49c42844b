import subprocess
import sys

import pytest

from modelnb.config import Settings
from modelnb.errors import InputError, UnavailableError
from modelnb.model import choose_endpoint


def choose(model=None, **settings):
    return choose_endpoint(Settings(model=model, **settings))


@pytest.mark.parametrize(
    ("vendor", "variable", "url"),
    [
        ("openai", "OPENAI_API_KEY", "https://api.openai.com/v1"),
        ("anthropic", "ANTHROPIC_API_KEY", "https://api.anthropic.com/v1"),
        ("gemini", "GEMINI_API_KEY", "https://generativelanguage.googleapis.com/v1beta/openai"),
        ("gemini", "GOOGLE_API_KEY", "https://generativelanguage.googleapis.com/v1beta/openai"),
        ("openrouter", "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1"),
    ],
)
def test_a_preset_reads_its_vendors_key(vendor, variable, url, monkeypatch):
    monkeypatch.setenv(variable, " made-up-key\n")
    endpoint = choose(f"{vendor}/a/b", api_key="another-vendors")
    assert (endpoint.label, endpoint.name, endpoint.url) == (f"{vendor}/a/b", "a/b", url)
    assert endpoint.key == "made-up-key"
    assert variable in endpoint.describe()
    assert "made-up-key" not in endpoint.describe() + repr(endpoint)
    assert endpoint.problem() is None


def test_a_preset_takes_no_other_vendors_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    with pytest.raises(UnavailableError, match="ANTHROPIC_API_KEY"):
        choose("anthropic/x")
    assert choose("ollama/x", api_key="stored").key == ""


def test_a_preset_falls_back_on_our_own_key():
    assert choose("openai/x", api_key="stored").key == "stored"


@pytest.mark.parametrize("model", ["openai/x", "local"])
def test_with_a_base_url_the_name_is_sent_as_it_is(model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    endpoint = choose(model, base_url="http://models.invalid/v1/chat/completions/?token=hidden")
    assert (endpoint.name, endpoint.key, endpoint.embedded) == (model, "", False)
    assert endpoint.describe() == f"{model} at http://models.invalid/v1, no key"


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":9", "http://127.0.0.1:9/v1"),
        ("[::1]", "http://[::1]:11434/v1"),
        ("https://box.invalid/v1/", "https://box.invalid/v1"),
    ],
)
def test_ollama_host(host, url, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert choose("ollama/x").url == url


def test_no_model_names_the_keys_found_and_offers_local(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "made-up-key")
    with pytest.raises(UnavailableError) as caught:
        choose()
    assert caught.value.code == "no-model"
    assert "GEMINI_API_KEY" in str(caught.value) and "--model local" in str(caught.value)
    assert "made-up-key" not in str(caught.value) and "OPENAI_API_KEY" not in str(caught.value)


@pytest.mark.parametrize("model", ["gpt", "opnai/x", "openai", "openai/"])
def test_an_unknown_preset_is_bad_input(model):
    with pytest.raises(InputError, match="PRESET/NAME"):
        choose(model)


@pytest.mark.parametrize(
    "url", ["host:80", "ftp://a", "http://", "http://a:x", "http://[", "http://a b", "http://me:hidden@a"]
)
def test_a_malformed_url_is_bad_input(url):
    with pytest.raises(InputError) as caught:
        choose("x", base_url=url)
    assert "hidden" not in str(caught.value)


def test_a_key_that_fits_no_header_is_bad_input():
    with pytest.raises(InputError, match="MODELNB_API_KEY"):
        choose("x", base_url="http://a.invalid", api_key="one\ntwo")


def test_the_label_of_a_file_leaves_out_its_folder():
    assert choose("local//home/someone/tiny.gguf").label == "local/tiny.gguf"


def test_choosing_and_describing_import_nothing_heavy():
    code = (
        "import sys; from modelnb.config import Settings; from modelnb.model import *\n"
        "s = Settings(model='local'); e = choose_endpoint(s); Model(e, s); e.describe(); e.problem()\n"
        "print({'openai', 'httpx2', 'numpy', 'xllamacpp', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
