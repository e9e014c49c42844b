"""The names that are hidden from code wherever they stand: dot-files, and files that are named like keys."""

import re

_KEY_TYPES = "env|pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|tfstate|tfvars"
_CONFIG_TYPES = "json|yaml|yml|toml|ini|cfg|conf|txt|pickle"
_WORDS = (
    "credentials?|creds|secrets?|passwords?|(api|access|private|secret)[-_]?keys?|(api|access|auth|refresh)[-_]?token"
)
_KEYS = (
    rf".*\.({_KEY_TYPES})",
    rf"(.*[-_.])?({_WORDS})\.({_CONFIG_TYPES})",
    r".*(client[-_]secret|service[-_]?account|adminsdk).*\.json",
    r"id_(rsa|dsa|ecdsa|ed25519)[^.]*",
    r"credentials|secrets|kubeconfig|token\.(json|txt|pickle)|kaggle\.json|(credentials|.*_accesskeys)\.csv",
)
_COPIES = r"~|\.(bak|backup|old|orig|tmp|local|dev|prod|production)"
# For a whole name in lower case. The monitor and macOS's sandbox use it too, so it keeps to POSIX's syntax.
HIDDEN_NAME = rf"\..*|node_modules|({'|'.join(_KEYS)})({_COPIES})?"

_HIDDEN = re.compile(HIDDEN_NAME, re.DOTALL)


def is_hidden_name(name: str) -> bool:
    return _HIDDEN.fullmatch(name.lower()) is not None
