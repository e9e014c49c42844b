"""Numbers in an answer's wording that nothing in the notebook supports."""

import ast
import bisect
import re
from collections.abc import Iterable, Sequence

from modelnb.notebook import analysis, answer, parameters
from modelnb.notebook.cells import Notebook, code_cells, role_of

from .observation import output_text

_NUMBER = re.compile(
    r"(?P<vague>(?i:about|around|roughly|approximately|nearly|almost|some|~|≈) ?[$€£]?)?"
    r"(?P<number>(?P<sign>(?<![\w.%)\]-])[-−](?=[\d.]))?(?:(?<![\w.])|(?<=\b(?:EUR|USD|GBP|CHF|INR|JPY|Rs\.))|(?<=\b_))"
    r"(?P<digits>\d{1,3}(?:(?:,\d\d)*[,.'’\u00a0\u202f ]\d{3}(?!\d))+(?:[.,]\d+)?|\d+(?:[.,]\d+)?|\.\d+)"
    r"(?P<power>[eE][-+]?\d{1,3})?"
    r"(?P<unit> ?%|(?i: percent|[kmb]| ?bn| thousand| million| billion)\b)?)"
)
_ANY_NUMBER = re.compile(r"-?\d{1,30}(?:\.\d+)?(?:[eE][-+]?\d{1,3})?")
_GROUPED = re.compile(r"-?\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_WITH_UNIT = re.compile(r"(?i)(?<![\d.])(\d{1,15}(?:\.\d{1,15})?) ?(%|(?:k|bn|percent|thousand|million|billion)\b)")
_LITERAL = r"(round\()?'?-?[\d.]+(e[-+]?\d+)?'?(, \d+\))?"
# The mark of a list's item, and an address.
_NO_CLAIM = re.compile(r"(?m)^[ \t>#]*\d{1,2}[.)](?=\s)|\bhttps?://[^\s)]+")
_DOTTED_DATE = re.compile(r"\b(\d\d?)\.(\d\d?)\.(\d{4})\b")
_SCALES = {
    "%": 0.01,
    "percent": 0.01,
    "k": 1e3,
    "thousand": 1e3,
    "m": 1e6,
    "million": 1e6,
    "b": 1e9,
    "bn": 1e9,
    "billion": 1e9,
}
MAX_EVIDENCE_CHARACTERS = 1_000_000


def guessed(parts: Sequence[answer.Part], notebook: Notebook) -> list[str]:
    """Numbers that reach a field from a variable into which they were typed. Printing them proves nothing."""
    typed = _typed_variables(notebook)
    used = [typed[part.expression] for part in parts if isinstance(part, answer.Field) and part.expression in typed]
    steps = [
        cell for cell in notebook["cells"] if role_of(cell) == "step" and any(each in cell["source"] for each in used)
    ]
    return unsupported(
        " ; ".join(used), evidence_in({"cells": [cell for cell in notebook["cells"] if cell not in steps]})
    )


def evidence_in(notebook: Notebook) -> list[str]:
    questions = [cell["source"] for cell in notebook["cells"] if role_of(cell) == "question"]
    cells = [cell for _, cell in code_cells(notebook) if role_of(cell) != "answer"]
    outputs = [output_text(output) for cell in cells for output in cell["outputs"]]
    return [*questions, repr(list(parameters.values_of(notebook).values())), *outputs]


def unsupported(wording: str, evidence: Iterable[str]) -> list[str]:
    """A number is supported by one in `evidence` that rounds to it, also as a percentage or in thousands."""
    claims = list(_NUMBER.finditer(_NO_CLAIM.sub("", _DOTTED_DATE.sub(r"\1/\2/\3", wording))))
    found = {number for text in evidence for number in _numbers(text)} if claims else set()
    # "Fell by 5" is said of -5, but "-5" is not said of 5.
    known = sorted(found | set(map(abs, found)))
    return list(dict.fromkeys(claim["number"] for claim in claims if not _supported(claim, known)))


def _numbers(text: str) -> list[float]:
    text = text[:MAX_EVIDENCE_CHARACTERS]
    plain = [float(found.replace(",", "")) for found in (*_ANY_NUMBER.findall(text), *_GROUPED.findall(text))]
    return plain + [float(digits) * _SCALES[unit.lower()] for digits, unit in _WITH_UNIT.findall(text)]


def _supported(claim: re.Match[str], known: list[float]) -> bool:
    """Under either decimal mark, or as several numbers that stand side by side."""
    digits, sign, power = claim["digits"], -1 if claim["sign"] else 1, claim["power"] or ""
    scales = {1.0, _SCALES.get((claim["unit"] or "").strip().lower(), 1.0)}

    def holds(text: str) -> bool:
        value, half = sign * float(text + power), 0.5 * 10.0 ** -len(text.partition(".")[2]) * float("1" + power)
        # Final zeros are rounding where the words say so, or where a large number keeps two other digits.
        kept = text.rstrip("0")
        if "." not in text and kept and (claim["vague"] or (len(kept) > 1 and len(text) > 4)):
            half *= 10.0 ** min(len(text) - len(kept), 30)
        half += half * 1e-9 + abs(value) * 1e-14 + 1e-300
        places = ((bisect.bisect_left(known, (value - half) * scale), scale) for scale in scales)
        return any(place < len(known) and known[place] <= (value + half) * scale for place, scale in places)

    bare = re.sub(r"['’\s]", "", digits)
    readings = [bare.replace(",", "")] if re.fullmatch(r"(\d*|\d{1,3}(,\d\d)*(,\d{3})+)(\.\d+)?", bare) else []
    # "1.234" and "1,234" alone are read the English way.
    if not readings and re.fullmatch(r"(\d+|\d{1,3}(\.\d{3})+)(,\d+)?", bare):
        readings.append(bare.replace(".", "").replace(",", "."))
    parts = re.split(r"[ ]|,(?!\d{3})", digits)
    listed = len(parts) > 1 and all(re.fullmatch(r"\d+(\.\d+)?", part) and holds(part) for part in parts)
    return listed or any(map(holds, readings))


def _typed_variables(notebook: Notebook) -> dict[str, str]:
    """Variables that the steps only ever set to a number as it stands."""
    steps = [cell["source"] for _, cell in code_cells(notebook) if role_of(cell) == "step"]
    typed: dict[str, str] = {}
    for source in steps:
        statements = getattr(analysis.analyse(source).tree, "body", [])
        for statement in statements:
            match statement:
                case ast.Assign([ast.Name(name)], value) if re.fullmatch(_LITERAL, ast.unparse(value)):
                    typed[name] = ast.unparse(value)
                case _:
                    for name in analysis.analyse(ast.unparse(statement)).variables:
                        typed.pop(name, None)
    return typed
