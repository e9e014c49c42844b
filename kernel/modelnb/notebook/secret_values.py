"""Which values of parameters are secret, and so stay out of pages and of the names of folders."""

import re

_WORDS = "password|passwd|pwd|secret|token|(api|secret|access|private)_?key|credentials?"
_NAME = re.compile(rf"(^|_)({_WORDS})$", re.IGNORECASE)
_USER_IN_ADDRESS = re.compile(r"(?<=://)[^/\s]+@")
# As in a URL's query, or a database's connection string.
_SETTING = re.compile(rf"(?<![a-z])({_WORDS}|sig|signature)=[^&;\s]+", re.IGNORECASE)


def is_secret(name: str) -> bool:
    return _NAME.search(name) is not None


def removed_from(text: str) -> str:
    """Return an address or a connection string without its user, password and tokens."""
    return _SETTING.sub(r"\1=…", _USER_IN_ADDRESS.sub("", text))
