"""Tells which of a column's categories are short for others."""

from __future__ import annotations

import re

_MOST_CATEGORIES, _LONGEST_CODE = 100, 4
_TIMES_A_STRAY = 5
_SMALL_WORDS = frozenset({"of", "and", "the", "for"})
_LEGAL_FORM = re.compile(r"(?i),? (inc|ltd|llc|corp|co|plc|gmbh)\.?$")


def full_names(counts: dict[str, int]) -> dict[str, str]:
    """Return the name that each abbreviation stands for. `counts` tells how often each category occurs."""
    if len(counts) > _MOST_CATEGORIES:
        return {}
    found = {bare: text for text in counts if (bare := _LEGAL_FORM.sub("", text)) != text and bare in counts}
    codes = list(filter(_is_code, counts))
    likely: dict[str, str] = {}
    for code in codes:
        names = [name for name in counts if name not in codes and _is_short_for(code, name)]
        if len(names) == 1:
            is_clear = len(_words(names[0])) > 1 or not code.isupper()
            (found if is_clear else likely)[code] = names[0]
    # UK is not short for Ukraine. So these count only if all codes have names, and are several or rare.
    are_rare = all(_TIMES_A_STRAY * counts[code] <= counts[name] for code, name in likely.items())
    if {*found, *likely}.issuperset(codes) and (len(codes) > 1 or are_rare):
        found.update(likely)
    return found


def _is_code(text: str) -> bool:
    """Return whether a text looks like NY, U.S., Eng. or Mktg, and not like a word."""
    letters = text.replace(".", "")
    if not letters.isalpha() or not letters.isascii():
        return False
    if text.endswith("."):
        return len(letters) <= _LONGEST_CODE + 1
    has_no_vowel = len(text) > 2 and not re.search("[aeiouy]", text.lower())
    return len(text) <= _LONGEST_CODE and (text.isupper() or has_no_vowel)


def _words(name: str) -> list[str]:
    return [word for word in re.findall(r"[^\W_]+", name.lower()) if word not in _SMALL_WORDS]


def _is_short_for(code: str, name: str) -> bool:
    """Return whether a code has the first letter of each of a name's words, and then only letters of the last."""
    letters, words = code.replace(".", "").lower(), _words(name)
    # "HR Manager" has the code in it, and says more.
    if not words or len(name) < len(letters) + 2 or letters in words:
        return False
    initials = "".join(word[0] for word in words)
    if not letters.startswith(initials) or (len(words) > 1 and len(letters) > len(words) + 1):
        return False
    rest = iter(words[-1][1:])
    return all(letter in rest for letter in letters[len(words) :])
