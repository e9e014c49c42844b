"""Masking the times that `logging` put in a stream. The kernel notes where they are, so a time in the data stays."""

import re
import zlib
from collections.abc import Callable, Iterable, Sequence

from modelnb.notebook.cells import Output
from modelnb.sanitize import unsaved

MASK = "[time]"
# As in guest/output_notes.py: a note's checksum covers the line up to this far after the time.
_AFTER_TIME = 12
_MAX_PLACES = 50
_LINE = re.compile(r"[^\r\n]++")
_DIGITS = re.compile(r"\d++")

_Place = tuple[int, int]


class LogTimes:
    """The log's times in one stream of one run."""

    def __init__(self, outputs: Iterable[Output]) -> None:
        self._signs: dict[_Place, set[int]] = {}
        for output in outputs:
            for start, end, sign in unsaved(output).log_times:
                if (start, end) in self._signs or len(self._signs) < _MAX_PLACES:
                    self._signs.setdefault((start, end), set()).add(sign)

    def __bool__(self) -> bool:
        return bool(self._signs)

    def masked(self, text: str) -> str:
        return self._mask(text, self._is_noted)

    def masked_in_saved(self, saved: str, own: str) -> str:
        """Mask a saved stream, which has no notes, in the lines that look like a noted line of this run's `own`."""
        shapes = {
            _shape(line, place) for line in _LINE.findall(own) for place in self._signs if self._is_noted(line, place)
        }
        return self._mask(saved, lambda line, place: _shape(line, place) in shapes)

    def _is_noted(self, line: str, place: _Place) -> bool:
        return zlib.crc32(line[: place[1] + _AFTER_TIME].encode("utf-8", "replace")) in self._signs[place]

    def _mask(self, text: str, is_time: Callable[[str, _Place], bool]) -> str:
        def mask(match: re.Match[str]) -> str:
            line = match[0]
            place = next((place for place in self._signs if is_time(line, place)), None)
            return line if place is None else line[: place[0]] + MASK + line[place[1] :]

        return _LINE.sub(mask, text) if self._signs else text


def _shape(line: str, place: _Place) -> Sequence[str]:
    """Return what a line has in common with the same line of another run, rounding apart."""
    start, end = place
    return _DIGITS.sub("0", line[:start]), re.sub(r"\w", "0", line[start:end]), _DIGITS.sub("0", line[end:])
