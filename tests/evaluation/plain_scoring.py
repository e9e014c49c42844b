"""Whether the answer to a plain question is right, by the fields that state it."""

import math
import re
import statistics
from dataclasses import dataclass

import pandas as pd

from modelnb.notebook import answer as answer_cell

NUMBER = re.compile(r"(?<![\w.])(-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?)(\s*(?:%|per ?cent))?")
DATE = re.compile(
    r"\d{4}-\d\d-\d\d(?:[ T]00:00:00)?|\d\d?-[A-Z][a-z]{2}-\d\d\b"
    r"|[A-Z][a-z]{2,8} \d\d?, \d{4}|\d\d? [A-Z][a-z]{2,8} \d{4}"
)
LIST_ITEM = re.compile(r"\s*([-*|]|\d+[.)])(\s|$)")
# What stands before the size of a base, as in "12 of 40" or "across 40 rows".
BEFORE_BASE = re.compile(r"\b(of|over|across|among|n ?=)( the| all)?[\s*]*$")


@dataclass
class Field:
    """A field as the reader sees it, with the wording on each side."""

    text: str
    before: str = ""
    after: str = ""


def stated_fields(notebook):
    """The fields on the answer's first line that has any, and in a list directly below that line."""
    cells = [cell for cell in notebook["cells"] if answer_cell.is_source("".join(cell["source"]))]
    if not cells:
        return []
    shown = {}
    for output in cells[-1]["outputs"]:
        shown |= output.get("metadata", {}).get("modelnb", {}).get("fields", {})
    parts = answer_cell.parts_of(answer_cell.template_in("".join(cells[-1]["source"])))
    parts = [part for part in parts if isinstance(part, str) or part.expression in shown]
    texts = (shown[part.expression] for part in parts if not isinstance(part, str))
    template = "".join(part if isinstance(part, str) else "\0" for part in parts)
    fields = []
    for line in filter(str.strip, template.split("\n")):
        if fields and not LIST_ITEM.match(line):
            break
        wording = line.split("\0")
        fields += [Field(next(texts), *wording[place : place + 2]) for place in range(len(wording) - 1)]
    return fields


def outcome(question, status, fields, tables):
    """Return "right", "wrong" or "declined". To decline a question that has no answer is right."""
    if status != "answered":
        return "right" if question["answer"] is None else "declined"
    if question["answer"] is None:
        return "wrong"
    if "among" in question:
        right = _names_are_right(question, fields, _candidates(question, tables))
    else:
        right = _number_is_right(question, fields)
    return "right" if right else "wrong"


def close(given, expected):
    """A whole number must be exact. Any other may be rounded, if that moves it by at most 2% or 0.005."""
    if isinstance(expected, int):
        return given == expected
    is_rounded = any(math.isclose(given, round(expected, places), rel_tol=1e-6) for places in range(12))
    return is_rounded and math.isclose(given, expected, rel_tol=0.02, abs_tol=0.005)


def _numbers(text):
    """Each number, with whether it is marked as a percentage."""
    text = re.sub(r"(?m)^(Name: .*)?dtype: \w+$", "", text)
    return [(float(digits.replace(",", "")), bool(sign)) for digits, sign in NUMBER.findall(text)]


def _number_is_right(question, fields):
    expected, is_share = question["answer"], question.get("share", False)
    asked = [number for number, _ in _numbers(question["question"])]
    found = False
    for field in fields:
        sign = "%" if re.match(r"[\s*]*(%|per ?cent)", field.after) else ""
        for number, is_percent in _numbers(DATE.sub("", field.text) + sign):
            if number in asked:
                continue
            as_percent = is_share and close(number, expected * 100)
            if as_percent or (close(number, expected) and not is_percent):
                found = True
                continue
            is_context = any(close(number, each) for each in question.get("context", ()))
            is_base = number.is_integer() and BEFORE_BASE.search(field.before)
            is_part = number.is_integer() and is_share and re.match(r"[\s*]*(\w+ )?of\b", field.after)
            if not (is_context or is_base or is_part or (is_percent and not is_share)):
                return False
    return found


def _iso_date(match):
    date = pd.to_datetime(match[0], errors="coerce")
    return match[0] if pd.isna(date) else f"{date:%Y-%m-%d}"


def _candidates(question, tables):
    """All that could have been named. They are read here, since the repository holds no rows of the tables."""
    column = pd.read_csv(tables / question["files"][0], dtype=str)[question["among"]].dropna()
    names = {DATE.sub(_iso_date, each.strip()) for each in column.unique()}
    if question["among"] == "Date" and not DATE.fullmatch(question["answer"][0]):
        return {each[:4] for each in names}
    return names


def _named(text, candidates):
    """The candidates in a text. The longest goes first, so that "South Sudan" does not name Sudan too."""
    text, found = re.sub(r"(?<=\d)\.0\b", "", DATE.sub(_iso_date, text)).lower(), set()
    for name in sorted({each.lower() for each in candidates}, key=len, reverse=True):
        if name in text:
            text, count = re.subn(rf"(?<!\w)(?<!\d[.,]){re.escape(name)}(?!\w|[.,]\d)", " ", text)
            if count:
                found.add(name)
    return found


def _names_are_right(question, fields, candidates):
    named = _named("\n".join(field.text for field in fields), candidates)
    return named - _named(question["question"], candidates) == {each.lower() for each in question["answer"]}


def report(halves):
    """A markdown table, with a row for each half."""
    lines = [["half", "questions", "right", "of those, by declining", "wrong", "declined", "seconds, median"]]
    lines.append(["---"] * len(lines[0]))
    for half, rows in halves.items():
        outcomes = [row["outcome"] for row in rows]
        right, wrong, declined = (
            f"{outcomes.count(each)} ({outcomes.count(each) / len(rows):.0%})"
            for each in ("right", "wrong", "declined")
        )
        by_declining = sum(row["outcome"] == "right" and row["status"] != "answered" for row in rows)
        seconds = statistics.median(row["seconds"] for row in rows)
        lines.append([half, str(len(rows)), right, str(by_declining), wrong, declined, f"{seconds:.0f}"])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
