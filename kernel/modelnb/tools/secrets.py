"""Keeps passwords and keys out of the errors of tools."""

import json
import os
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

SECRET_NAME = r"\w*(?:pass|pwd|secret|token|private_key|api_?key|credential)\w*"
_SHORTEST_KEY = 8


def without_secrets(text: str) -> str:
    """For text whose secrets are not known: masks what looks like one, in URLs and from the environment."""
    names = (name for name in os.environ if re.fullmatch(rf"(?i){SECRET_NAME}|\w*_key", name))
    values = (os.environ[name] for name in names if name not in ("PWD", "OLDPWD"))
    text = masked(text, [value for value in values if len(value) >= _SHORTEST_KEY])[:10_000]
    return re.sub(rf"(?i)(://[^:/\s]*:)[^@\s]*(?=@)|([?&](?:{SECRET_NAME}|key|sig\w*)=)[^&\s]*", r"\1\2***", text)


def masked(text: str, passwords: Iterable[str]) -> str:
    spellings = {spelling for password in passwords if password for spelling in _spellings(password)}
    for spelling in sorted(spellings, key=lambda each: (-len(each), each)):
        pattern = re.escape(spelling)
        # Masking "postgres" or "a" inside longer words would spoil the text, and so give the password away.
        if spelling.isalnum() and len(spelling) <= 8:
            pattern = rf"(?<![^\W_]){pattern}(?![^\W_])"
        text = re.sub(pattern, "***", text, flags=re.IGNORECASE)
    return text


def _spellings(password: str) -> set[str]:
    data = password.encode(errors="backslashreplace")
    escaped = {repr(password)[1:-1], repr(data)[2:-1], json.dumps(password)[1:-1], password.replace("'", "''")}
    return {password, quote(data), quote(data, safe=""), quote(data, safe=" +"), quote_plus(data), *escaped}
