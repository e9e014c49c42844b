"""Disables MathJax commands that reach beyond their formula. MathJax also reads HTML, Markdown and labels."""

import re

from . import notes

MAX_LENGTH = 1_000_000

# The word joiner is invisible in prose, code and math, and no parser reads through it.
JOINER = "\u2060"

# These set attributes, load code or change options.
_REACHING = ("href", "require", "cssId", "mmlToken", "setOptions", "mathtoolsset", "unicode", "bbox")
# The same, but also usual as folder names in Windows paths, and harmless without a braced argument.
_COMMON = ("class", "data", "style")
# A definition holds for the whole page, and can assemble any of the other names from pieces.
_DEFINING = (
    *("def", "gdef", "let", "newcommand", "renewcommand", "newenvironment", "renewenvironment"),
    *("newtagform", "renewtagform", "DeclarePairedDelimiter", "DeclarePairedDelimiters"),
    *(f"DeclarePairedDelimiter{ending}" for ending in ("X", "XPP", "sX", "sXPP")),
)
_NAMES = _REACHING + _COMMON + _DEFINING

_COMMAND = re.compile(r"(\\|&bsol;|&#0*+92(?![0-9]);?|&#[xX]0*+5[cC](?![0-9a-fA-F]);?)([a-zA-Z]*+)")
_MAY_HOLD_MATH = re.compile(r"\$|&#|&dollar|&bsol|\\[(\[<&b\0]")
_PLAIN_USE = re.compile(r"unicode\{|bbox\[[\w ,#.]*+\]")
_ARGUMENT = re.compile(r"\s*+[{<&%\0]")
# An HTML parser joins the text on both sides of these.
_SEAM = re.compile(r"&#|<[a-zA-Z/!]|\0")


def clean_latex(text: str) -> str:
    if len(text) <= MAX_LENGTH:
        text = defuse(text)
    return text if len(text) <= MAX_LENGTH else notes.UNCHECKED


def may_hold_math(markup: str) -> bool:
    has_backslash = "\\" in markup or "&#" in markup or "&bsol;" in markup
    return has_backslash and _MAY_HOLD_MATH.search(markup) is not None


def defuse(text: str) -> str:
    return _COMMAND.sub(lambda found: found[1] + JOINER + found[2] if _reaches(found) else found[0], text)


def _reaches(command: re.Match[str]) -> bool:
    text, name = command.string, command[2]
    if _SEAM.match(text, command.end()):
        return any(known.startswith(name) for known in _NAMES)
    if name in _COMMON:
        return _ARGUMENT.match(text, command.end()) is not None
    return name in _NAMES and not _PLAIN_USE.match(text, command.start(2))
