"""Splitting passages and queries into the words that the index matches. SQLite only stems them."""

import re
import unicodedata

_MOST_IN_QUERY = 100
# Accents, the vowel signs of Hebrew and Arabic, and what is never seen.
_IGNORED = re.compile("[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\xad\u200c\u200d\u2060]")
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
# Thai, Lao, Burmese, Khmer, kana, Chinese characters and Hangul: no spaces part a word from its neighbours or endings.
_UNSPACED = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af"
_UNSPACED += "\U00020000-\U0003ffff"
# Python's \w leaves out the vowel signs of Indic scripts.
_WORD = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+)")
_HYPHENATED = re.compile(r"\b([^\W\d_]{1,40})[-\u2010\xad] ?\n *([^\W\d_]{1,40})")
_GROUPED = re.compile(r"(?<![\d,])\d{1,3}(?:,\d{3}){1,6}\b")
_COMMON = re.compile(
    "a|an|and|are|as|at|be|by|can|did|do|does|for|from|has|have|how|i|in|is|it|many|much|my|of|on|or|our|s|that|the|"
    "there|this|to|was|we|were|what|when|where|which|who|why|with"
)


def indexed(text: str) -> str:
    """Return the words to index: unspaced scripts by character and pair, and a hyphenated word also whole."""
    whole = [*map("".join, _HYPHENATED.findall(text)), *(each.replace(",", "") for each in _GROUPED.findall(text))]
    runs = _runs(" ".join([text, *whole]))
    return " ".join(word or " ".join([*unspaced, *_pairs(unspaced)]) for unspaced, word in runs)


def query_terms(query: str) -> list[str]:
    """Return the query's words as quoted FTS5 strings. No word holds a quote, so nothing in a query is syntax."""
    words = [each for unspaced, word in _runs(query) for each in _pairs(unspaced) or [word or unspaced]]
    words += [each.replace(",", "") for each in _GROUPED.findall(query)]
    telling = [word for word in words if not _COMMON.fullmatch(word)] or words
    return [f'"{word}"' for word in dict.fromkeys(telling)][:_MOST_IN_QUERY]


def _runs(text: str) -> list[tuple[str, str]]:
    if not text.isascii():
        text = unicodedata.normalize("NFC", _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold()))
    return _WORD.findall(text.lower().translate(_PLAIN))


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]
