"""The names that are hidden from code wherever they stand: dot-files, and files that are named like keys."""

import os
import re

_KEY_TYPES = "env|pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|tfstate|tfvars"
_CONFIG_TYPES = "json|yaml|yml|toml|ini|cfg|conf|txt|pickle"
_WORDS = (
    "credentials?|creds|secrets?|passwords?|(api|access|private|secret)[-_]?keys?|(api|access|auth|refresh)[-_]?token"
)
# What a browser or a file manager adds to the name of a second download or a copy.
_AGAIN = r"( ?\([0-9]+\)|[-_ ]+copy[ 0-9]*)?"
_KEYS = (
    rf".*\.({_KEY_TYPES})",
    rf"(.*[-_.])?({_WORDS}){_AGAIN}\.({_CONFIG_TYPES})",
    r".*(client[-_]secret|service[-_]?account|adminsdk).*\.json",
    r"id_(rsa|dsa|ecdsa|ed25519)[^.]*",
    rf"token{_AGAIN}\.(json|txt|pickle)|kaggle{_AGAIN}\.json|(credentials|.*_accesskeys){_AGAIN}\.csv",
    r"credentials|secrets|kubeconfig",
)
_COPIES = r"[~#]|\.(bak|backup|old|orig|tmp|local|dev|prod|production)"
# For a whole name in lower case. The monitor and macOS's sandbox use it too, so it keeps to POSIX's syntax.
HIDDEN_NAME = rf"#?\..*|node_modules|#?({'|'.join(_KEYS)})({_COPIES})?"

_HIDDEN = re.compile(HIDDEN_NAME, re.DOTALL)


def is_hidden_name(name: str) -> bool:
    return _HIDDEN.fullmatch(name.lower()) is not None


def is_hidden(folder: str | os.PathLike[str], name: str) -> bool:
    """Return whether an entry is hidden by its name. A Python package, such as `credentials`, is not."""
    return is_hidden_name(name) and not (name.isidentifier() and os.path.isfile(f"{folder}/{name}/__init__.py"))
