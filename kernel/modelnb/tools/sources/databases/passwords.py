"""Finds the passwords in a URL, and keeps them out of text."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

from sqlalchemy import URL

_SECRET = r"\w*(?:pass|pwd|secret|token|private_key|api_?key|credential)\w*"


def passwords_in(written: str, url: URL) -> frozenset[str]:
    found = {url.password or "", *re.findall(r"://[^:/]*:([^@]*)@", written)}
    found.update(re.findall(rf"(?i)[?&]{_SECRET}=([^&]*)", written))
    for key, values in url.normalized_query.items():
        if re.fullmatch(_SECRET, key, re.IGNORECASE):
            found.update(values)
        # A value may be a whole connection string, as that of odbc_connect is.
        inner = re.findall(rf"(?i){_SECRET}\s*=\s*(?:\{{(.*?)\}}(?:;|$)|'([^']*)'|([^;]*))", ";".join(values))
        found.update(map("".join, inner))
    return frozenset(found)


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
