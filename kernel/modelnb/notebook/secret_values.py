"""Which values of parameters are secret, and so stay out of pages and of the names of folders."""

import re

_WORDS = "password|passwd|pwd|secret|token|(api|secret|access|private)_?key|credentials?"
_NAME = re.compile(rf"(^|_)({_WORDS})$", re.IGNORECASE)
_USER_IN_ADDRESS = re.compile(r"(?<=://)[^/\s]+@")
# As in a URL's query, or a database's connection string.
_SETTING = re.compile(rf"(?<![a-z])({_WORDS}|sig|signature)=[^&;\s]+", re.IGNORECASE)
# An answer's notes that quote the values that it was written for. In markdown, backslashes escape signs.
_NOTE = re.compile(r"(?m)^[^\w\n]{0,4}This answer(?: ignores |\S{1,7}s wording was written for ).*$")
_ASSIGNED = re.compile(r"([\w\\]{1,200}) = ")


def is_secret(name: str) -> bool:
    return _NAME.search(name) is not None


def removed_from(text: str) -> str:
    """Return an address or a connection string without its user, password and tokens."""
    return _SETTING.sub(r"\1=…", _USER_IN_ADDRESS.sub("", text))


def removed_from_notes(answer: str) -> str:
    """Return an answer's text without the secrets that its notes quote."""
    return _NOTE.sub(_public_part, answer)


def _public_part(note: re.Match[str]) -> str:
    for found in _ASSIGNED.finditer(note[0]):
        if is_secret(found[1].replace("\\", "")):
            return removed_from(note[0][: found.end()]) + "(not shown)."
    return removed_from(note[0])
