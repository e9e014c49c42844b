"""Keeping passwords and keys out of text, in whichever way they are spelled."""

import json
import os
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

SECRET_NAME = r"\w*(?:pass|pwd|secret|token|private_key|api_?key|credential)\w*"
_SHORTEST_KEY = 8


def without_secrets(text: str) -> str:
    """Mask what looks like a secret, in a URL or from the environment, in text whose secrets are not known."""
    names = (name for name in os.environ if re.fullmatch(rf"(?i){SECRET_NAME}|\w*_key", name))
    values = (os.environ[name] for name in names if name not in ("PWD", "OLDPWD"))
    text = masked(text, [value for value in values if len(value) >= _SHORTEST_KEY])[:10_000]
    return re.sub(rf"(?i)(://[^:/\s]*:)[^@\s]*(?=@)|([?&](?:{SECRET_NAME}|key|sig\w*)=)[^&\s]*", r"\1\2***", text)


def masked(text: str, passwords: Iterable[str]) -> str:
    """Return `text` with `***` in place of each spelling of the passwords."""
    found = {spelling for password in passwords if password for spelling in spellings(password)}
    for spelling in sorted(found, key=lambda each: (-len(each), each)):
        pattern = re.escape(spelling)
        # Masking "postgres" or "a" inside longer words would spoil the text, and so give the password away.
        if spelling.isalnum() and len(spelling) <= 8:
            pattern = rf"(?<![^\W_]){pattern}(?![^\W_])"
        text = re.sub(pattern, "***", text, flags=re.IGNORECASE)
    return text


def spellings(secret: str) -> set[str]:
    """Return the ways in which `secret` may show in text: as it is, and escaped for code, JSON, SQL, HTML or a URL."""
    import html

    data = secret.encode(errors="backslashreplace")
    escaped = {repr(secret)[1:-1], repr(data)[2:-1], json.dumps(secret)[1:-1], secret.replace("'", "''")}
    in_urls = {quote(data), quote(data, safe=""), quote(data, safe=" +"), quote_plus(data)}
    on_a_terminal = secret.replace("\n", "\r\n")
    return {secret, on_a_terminal, html.escape(secret), *escaped, *in_urls}
