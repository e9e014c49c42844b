"""The masks that a notebook declares in its header, such as "took {number} s".

They are untrusted, so they are no regular expressions: a placeholder has a bounded length, and never backtracks.
"""

import re
import time
from collections.abc import Sequence

from modelnb.errors import InputError

from . import header
from .cells import Notebook

MAX_MASKS = 20
MAX_LENGTH = 200
MAX_PLACEHOLDERS = 8
MAX_LINE = 10_000
MAX_SECONDS = 10.0
_PLACEHOLDERS = {"{number}": r"[-+]?\d[\d.,:e+-]{0,40}", "{word}": r"\S{1,200}", "{text}": r".{0,200}"}
_PLACEHOLDER = re.compile(f"({'|'.join(map(re.escape, _PLACEHOLDERS))})")
_WORDING = re.compile(r"[^\W_]")


class DeclaredMasks:
    def __init__(self, masks: Sequence[str] = ()) -> None:
        if len(masks) > MAX_MASKS:
            raise _invalid(f"The notebook declares {len(masks)} masks, and the limit is {MAX_MASKS}.")
        self.masks = tuple(masks)
        self._patterns = {mask: _pattern(mask) for mask in masks}
        self._seconds = 0.0

    def apply(self, text: str) -> str:
        """Return `text` with each match replaced by its mask."""
        for mask in self.masks:
            text = self._replace(mask, mask, text)
        return text

    def hide_all_of(self, text: str) -> bool:
        """Return whether the masks leave no word or number of `text`, or one with no wording of its own matches."""
        left = text
        for mask in self.masks:
            before, left = left, self._replace(mask, "", left)
            if left != before and not _WORDING.search(_PLACEHOLDER.sub("", mask)):
                return True
        return left != text and not _WORDING.search(left)

    def _replace(self, mask: str, replacement: str, text: str) -> str:
        sign = max(_PLACEHOLDER.split(mask)[::2], key=len)
        if sign not in text:
            return text
        lines = text.split("\n")
        for place, line in enumerate(lines):
            if sign in line and 0 < len(line) <= MAX_LINE:
                started = time.thread_time()
                lines[place] = self._patterns[mask].sub(lambda match: replacement if match[0] else "", line)
                self._seconds += time.thread_time() - started
                if self._seconds > MAX_SECONDS:
                    raise _invalid(f"The notebook's masks take more than {MAX_SECONDS:g} s on its outputs.")
        return "\n".join(lines)


def declared(notebook: Notebook) -> DeclaredMasks:
    found = header.find(notebook)
    return DeclaredMasks(found.masks if found else ())


def _pattern(mask: str) -> re.Pattern[str]:
    start, *rest = _PLACEHOLDER.split(mask)
    if len(mask) > MAX_LENGTH or not mask.isprintable() or not 0 < len(rest) // 2 <= MAX_PLACEHOLDERS:
        raise _invalid(
            f"The mask {mask[:60]!r} is not valid. A mask is a line of at most {MAX_LENGTH} characters, with 1 to "
            f'{MAX_PLACEHOLDERS} of {", ".join(_PLACEHOLDERS)} for the parts that vary, as in "took {{number}} s".'
        )
    # A placeholder ends where the wording after it is first found, or else takes all that it can.
    parts = (
        f"(?>{_PLACEHOLDERS[name]}{'?' if after else ''}{re.escape(after)})"
        for name, after in zip(rest[::2], rest[1::2], strict=True)
    )
    return re.compile(re.escape(start) + "".join(parts))


def _invalid(reason: str) -> InputError:
    return InputError("header-invalid", f"{reason} Correct `masks` under [tool.modelnb] in its header.")
