"""Finding the numbers in an answer that nothing in the notebook supports."""

import ast
import bisect
import contextlib
import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any

from modelnb.loaders.numbers import readings
from modelnb.notebook import analysis, answer, parameters
from modelnb.notebook.cells import Cell, Notebook, Output, role_of
from modelnb.notebook.helpers.answer_template import Field

from . import typed_values
from .rendering import output_text, variables_text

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
_P_BELOW = re.compile(
    r"(?i)\bp(?:[- ]values?)?\W{0,3}(?:(?:is|was|of) )?(?:<|≤|<=|below|under|less than) ?(0?\.\d{1,20})\b"
)
MAX_EVIDENCE_CHARACTERS = 1_000_000
_MAX_PROFILE_CHARACTERS = 20_000


def unsupported_in_answer(
    template: str,
    outputs: Sequence[Output],
    notebook: Notebook,
    new_parameters: Collection[str],
    described: Collection[float] = (),
) -> list[str]:
    """Return the answer's numbers that were typed, in its wording or into a variable, and that nothing supports.

    `outputs` are those of the answer's cell, if it has run. `new_parameters` are those that its author has added, and
    `described` the numbers that the author was told about the tables.
    """
    known, typed = _scan(notebook, new_parameters)
    filled_in, wording, computed = answer.fields_in(outputs), [], set[float]()
    for part in answer.parts_of(template):
        if isinstance(part, str):
            wording.append(part)
        elif isinstance(part, Field):
            try:
                wording.append(str(typed_values.value_of(ast.parse(part.expression, mode="eval").body, typed)))
            except (typed_values.NotTyped, RecursionError):
                wording.append("field")
                passes = (value for key, value in filled_in.items() if key.startswith(f"{part.expression} ["))
                computed |= numbers_in(" ".join(map(str, [filled_in.get(part.expression, ""), *passes])))

    def without_true_bound(bound: re.Match[str]) -> str:
        return "" if any(0 <= number < float(bound[1]) for number in computed) else bound[0]

    tables = (output_text(each) for each in outputs if "text/html" in each.get("data", {}))
    known |= {*computed, *described, *numbers_in(" ".join(tables))}
    return unsupported(_P_BELOW.sub(without_true_bound, " ".join(wording)), known)


def numbers_in_profiles(variables: Any) -> list[float]:
    """Return the numbers in the guest's description of the tables."""
    described = variables if isinstance(variables, list) else []
    tables = [each for each in described if isinstance(each, dict) and "table" in each]
    return sorted(numbers_in(variables_text(tables, _MAX_PROFILE_CHARACTERS)))


def known_numbers(notebook: Notebook) -> set[float]:
    """Return the numbers in the notebook's questions, parameters and outputs."""
    return _scan(notebook, ())[0]


def numbers_in(text: str) -> set[float]:
    text = text[:MAX_EVIDENCE_CHARACTERS]
    plain = {float(found.replace(",", "")) for found in (*_ANY_NUMBER.findall(text), *_GROUPED.findall(text))}
    return plain | {float(digits) * _SCALES[unit.lower()] for digits, unit in _WITH_UNIT.findall(text)}


def unsupported(wording: str, known: Collection[float]) -> list[str]:
    """Return the numbers in `wording` to which no known one rounds, also as a percentage or in thousands."""
    claims = list(_NUMBER.finditer(_NO_CLAIM.sub("", _DOTTED_DATE.sub(r"\1/\2/\3", wording))))
    # "Fell by 5" is said of -5, but "-5" is not said of 5.
    ordered = sorted({*known, *map(abs, known)}) if claims else []
    return list(dict.fromkeys(claim["number"] for claim in claims if not _supported(claim, ordered)))


def _scan(notebook: Notebook, new_parameters: Collection[str]) -> tuple[set[float], dict[str, Any]]:
    """Return the known numbers, and the variables that hold a value which a step only typed."""
    values = parameters.values_of(notebook)
    code = (cell["source"] for cell in notebook["cells"] if role_of(cell) in ("loader", "step"))
    used = {name for source in code for name in analysis.analyse(source).read} if new_parameters else set()
    # A parameter that no step uses is no input, but only another place to type a result.
    typed = {name: value for name, value in values.items() if name in new_parameters and name not in used}
    known = numbers_in(repr([value for name, value in values.items() if name not in typed]))
    for index, cell in enumerate(notebook["cells"]):
        if role_of(cell) == "question":
            known |= numbers_in(cell["source"])
        elif cell["cell_type"] == "code" and role_of(cell) not in ("answer", "expectations"):
            shown = {number for output in cell["outputs"] for number in numbers_in(output_text(output))}
            echoed = _echoed_numbers(cell["source"], role_of(cell), typed)
            if shown and not _is_discarded(cell, notebook["cells"][index + 1 :]):
                known |= shown - echoed
    return known, typed


def _is_discarded(cell: Cell, below: Sequence[Cell]) -> bool:
    """Return whether later steps have computed anew every variable of its own that a step shows."""
    if role_of(cell) != "step":
        return False
    code = analysis.analyse(cell["source"])
    showing = (each for each in code.statements if isinstance(each, ast.Expr))
    shown = {name for each in showing for name in analysis.names_in(each)}.intersection(code.variables)
    steps = (analysis.analyse(each["source"]) for each in below if role_of(each) == "step")
    return bool(shown) and shown <= {name for step in steps for name in step.replaced}


def _echoed_numbers(source: str, role: str | None, typed: dict[str, Any]) -> set[float]:
    """Follow one cell's effect on `typed`. Return the typed numbers that it prints, which proves nothing."""
    if role == "step":
        with contextlib.suppress(RecursionError, ValueError):
            return numbers_in(" ".join(map(str, typed_values.follow(source, typed))))
    elif role is None and typed:
        for name in analysis.analyse(source).defined:
            typed.pop(name, None)
    return set()


def _supported(claim: re.Match[str], known: list[float]) -> bool:
    """Return whether the claim holds under either decimal mark, or as several numbers side by side."""
    digits, sign, power = claim["digits"], -1 if claim["sign"] else 1, claim["power"] or ""
    scales = {1.0, _SCALES.get((claim["unit"] or "").strip().lower(), 1.0)}

    def holds(number: Decimal) -> bool:
        text = f"{number:f}"
        value, half = sign * float(text + power), 0.5 * 10.0 ** -len(text.partition(".")[2]) * float("1" + power)
        # Final zeros are rounding where the words say so, or where a large number keeps two other digits.
        kept = text.rstrip("0")
        if "." not in text and kept and (claim["vague"] or (len(kept) > 1 and len(text) > 4)):
            half *= 10.0 ** min(len(text) - len(kept), 30)
        half += half * 1e-9 + abs(value) * 1e-14 + 1e-300
        places = ((bisect.bisect_left(known, (value - half) * scale), scale) for scale in scales)
        return any(place < len(known) and known[place] <= (value + half) * scale for place, scale in places)

    found = readings(digits)
    # "1.234" and "1,234" alone are read the English way.
    number = found.get(".", found.get(","))
    if number is not None and holds(number):
        return True
    parts = re.split(r"[ ]|,(?!\d{3})", digits)
    return len(parts) > 1 and all(re.fullmatch(r"\d+(\.\d+)?", part) and holds(Decimal(part)) for part in parts)
