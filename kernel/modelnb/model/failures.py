"""Explaining a failed request by its cause and its fix. All that a server says is untrusted."""

import json
import re

from modelnb.errors import UnavailableError
from modelnb.text import clip, printable_line

from .endpoint import Endpoint

_OVERFLOW = re.compile(
    r"context[_ ](length|size|window)|(prompt|input) is too long|prompt too long|input token count.*exceeds",
    re.I,
)
_BAD_KEY = re.compile(r"api[_ ]key.{0,5}(not valid|invalid)|(invalid|valid|incorrect)[_ ]api[_ ]key", re.I)


class Failure(UnavailableError):
    """One request failed. It is `transient` if the same request may yet succeed. `details` is what the server said."""

    def __init__(self, code: str, cause: str, fix: str, *, transient: bool = False, details: str = "") -> None:
        super().__init__(code, f"{cause}. {fix}")
        self.cause = cause
        self.fix = fix
        self.transient = transient
        self.details = details

    def final_message(self, tries: int) -> str:
        return f"{self.cause}. Gave up after {tries} tries. {self.fix}" if tries > 1 else self.message


_LATER = "Try again later, or choose another model."
_CHECK_URL = "Check the base URL, which usually ends in /v1."


def refused(endpoint: Endpoint, status: int, text: str, retry_after: str) -> Failure:
    """Explain an answer whose status was not 2xx. `text` is its body."""
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        body = text
    cause = f"{_subject(endpoint)} answered {status}{_quote(body, endpoint)}"
    details = str(body)[:5000]
    if status in (401, 403) or (status == 400 and _BAD_KEY.search(details)):
        fix = "Check the key in" if endpoint.key else "No key was sent: set"
        return Failure("model-auth", cause, f"{fix} {endpoint.key_source}.")
    if status == 413 or (status != 429 and _OVERFLOW.search(details)):
        return _overflow(cause)
    if status == 402 or "insufficient_quota" in details:
        return Failure("model-error", cause, "Check the account's credit.")
    if status in (408, 409, 429) or status >= 500:
        if retry_after.isdecimal():
            cause += f", and asks for a wait of {float(retry_after):,.0f} s"
        return Failure("model-error", cause, _LATER, transient=True)
    if status == 404 or "model_not_found" in details:
        return Failure("model-not-found", cause, _how_to_find(endpoint))
    if status < 400:
        return Failure("model-error", cause, "Redirects are not followed: set the base URL to the new address.")
    return Failure("model-error", cause, "Check the model's name and the base URL.", details=details)


def reported(endpoint: Endpoint, error: object) -> Failure:
    """Explain an error inside an answer whose status was 200."""
    cause = f"{_subject(endpoint)} reported an error{_quote(error, endpoint)}"
    if _OVERFLOW.search(str(error)[:5000]):
        return _overflow(cause)
    return Failure("model-error", cause, _LATER, transient=True)


def unreachable(endpoint: Endpoint, error: BaseException) -> Failure:
    reason = _cleaned(str(error) or type(error).__name__, endpoint)
    fix = "Start it with `ollama serve`." if endpoint.preset == "ollama" else "Check its URL and that it is up."
    return Failure("model-unreachable", f"{_subject(endpoint)} can't be reached ({reason})", fix, transient=True)


def silent(endpoint: Endpoint, seconds: float) -> Failure:
    cause = f"{_subject(endpoint)} sent nothing for {seconds:g} s"
    return Failure("model-unreachable", cause, "If it is only slow, raise MODELNB_MODEL_TIMEOUT.")


def cut_short(endpoint: Endpoint) -> Failure:
    cause = f"{_subject(endpoint)} stopped in the middle of its reply"
    return Failure("model-error", cause, _LATER, transient=True)


def not_a_completion(endpoint: Endpoint) -> Failure:
    return Failure("model-error", f"{_subject(endpoint)} did not answer with a chat completion", _CHECK_URL)


def endless(endpoint: Endpoint) -> Failure:
    return Failure("model-error", f"{_subject(endpoint)} sent far more than any reply needs", _CHECK_URL)


def _subject(endpoint: Endpoint) -> str:
    return "The embedded model" if endpoint.embedded else f"The model endpoint {endpoint.place}"


def _overflow(cause: str) -> Failure:
    fix = "The conversation is too long: start a new notebook, or choose a model with a larger context."
    return Failure("context-overflow", cause, fix)


def _how_to_find(endpoint: Endpoint) -> str:
    if endpoint.preset == "ollama":
        return f"Fetch the model with `ollama pull {endpoint.name}`."
    return f"Check the model's name, {endpoint.name!r}." + ("" if endpoint.preset else f" {_CHECK_URL}")


def _cleaned(text: str, endpoint: Endpoint) -> str:
    """Return one short line. The key is masked before the cut, which could otherwise leave half of it."""
    text, key = printable_line(text), printable_line(endpoint.key)
    return clip(text.replace(key, "***") if key else text, 300)


def _quote(body: object, endpoint: Endpoint) -> str:
    text = _cleaned(_message_in(body), endpoint).rstrip(".")
    return f' ("{text}")' if text and not text.startswith("<") else ""


def _message_in(body: object) -> str:
    for _ in range(5):
        if isinstance(body, list) and body:
            body = body[0]
        elif isinstance(body, dict):
            body = body.get("error") or body.get("message") or body.get("detail") or json.dumps(body)
    return body if isinstance(body, str) else ""
