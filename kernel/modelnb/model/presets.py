"""The vendors that a model's name can start with, and the variables that their own clients read."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    url: str
    key_variables: tuple[str, ...]
    url_variable: str | None = None
    # Where the OpenAI-compatible API lies below the address in `url_variable`.
    path: str = ""
    needs_key: bool = True

    def key_variable(self) -> str | None:
        return next((name for name in self.key_variables if variable(name)), None)

    def base_url(self) -> str:
        url = variable(self.url_variable).rstrip("/") if self.url_variable else ""
        if not url:
            return self.url
        if self.url_variable == "OLLAMA_HOST" and "://" not in url:
            url = _ollama_url(url)
        return url.removesuffix(self.path) + self.path


PRESETS = {
    "openai": Preset("https://api.openai.com/v1", ("OPENAI_API_KEY",), "OPENAI_BASE_URL"),
    "anthropic": Preset("https://api.anthropic.com/v1", ("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL", "/v1"),
    "gemini": Preset("https://generativelanguage.googleapis.com/v1beta/openai", ("GEMINI_API_KEY", "GOOGLE_API_KEY")),
    "openrouter": Preset("https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
    "ollama": Preset("http://127.0.0.1:11434/v1", ("OLLAMA_API_KEY",), "OLLAMA_HOST", "/v1", needs_key=False),
}


def variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _ollama_url(address: str) -> str:
    """Complete OLLAMA_HOST to a URL. It is also the server's bind address, so scheme, host or port may be missing."""
    authority, slash, path = address.partition("/")
    if ":" not in authority.rpartition("]")[2]:
        authority += ":11434"
    host, _, port = authority.rpartition(":")
    return f"http://{'127.0.0.1' if host in ('', '0.0.0.0', '[::]') else host}:{port}{slash}{path}"
