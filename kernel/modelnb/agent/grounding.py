"""Numbers in an answer's wording that nothing in the notebook supports."""

import bisect
import re
from collections.abc import Iterable

from modelnb.notebook import parameters
from modelnb.notebook.cells import Notebook, code_cells, role_of

from .observation import output_text

_NUMBER = re.compile(
    r"(?<![\w.])(?P<digits>\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?|\.\d+)(?P<power>[eE][-+]?\d{1,2})?"
    r"(?P<unit> ?%| percent\b|[kKMB]\b| (?:thousand|million|billion)\b)?"
)
_ANY_NUMBER = re.compile(r"\d{1,30}(?:\.\d+)?(?:[eE][-+]?\d{1,2})?")
_GROUPED = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_LIST_MARK = re.compile(r"(?m)^[ \t>#]*\d{1,3}[.)](?=\s)")
_SCALES = {
    "%": 0.01,
    "percent": 0.01,
    "k": 1e3,
    "thousand": 1e3,
    "m": 1e6,
    "million": 1e6,
    "b": 1e9,
    "billion": 1e9,
}
MAX_EVIDENCE_CHARACTERS = 1_000_000


def evidence_in(notebook: Notebook) -> list[str]:
    questions = [cell["source"] for cell in notebook["cells"] if role_of(cell) == "question"]
    cells = [cell for _, cell in code_cells(notebook) if role_of(cell) != "answer"]
    outputs = [output_text(output) for cell in cells for output in cell["outputs"]]
    return [*questions, repr(list(parameters.values_of(notebook).values())), *outputs]


def unsupported(wording: str, evidence: Iterable[str]) -> list[str]:
    """A number is supported by one in `evidence` that rounds to it, also as a percentage or in thousands."""
    claims = list(_NUMBER.finditer(_LIST_MARK.sub("", wording)))
    known = sorted({number for text in evidence for number in _numbers(text)}) if claims else []
    return list(dict.fromkeys(claim[0] for claim in claims if not _supported(claim, known)))


def _numbers(text: str) -> list[float]:
    text = text[:MAX_EVIDENCE_CHARACTERS]
    return [float(found.replace(",", "")) for found in (*_ANY_NUMBER.findall(text), *_GROUPED.findall(text))]


def _supported(claim: re.Match[str], known: list[float]) -> bool:
    digits, power = claim["digits"].replace(",", ""), claim["power"] or ""
    value = float(digits + power)
    half = 0.5 * 10.0 ** -len(digits.partition(".")[2]) * float("1" + power) * (1 + 1e-9)
    for scale in {1.0, _SCALES.get((claim["unit"] or "").strip().lower(), 1.0)}:
        place = bisect.bisect_left(known, (value - half) * scale)
        if place < len(known) and known[place] <= (value + half) * scale:
            return True
    return False
