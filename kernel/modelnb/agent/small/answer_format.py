"""A format that a question asks for, where it shows one by example: labels, each with a placeholder in brackets."""

import keyword
import re
from dataclasses import dataclass

from modelnb.notebook.answer import Field, Part
from modelnb.turn.observation import Variable

MAX_SLOTS = 20
# Such as `total=<number>`, `Best: {name}` or `#count[n]`. Without a joint or a mark it is code, or a unit.
_SLOT = re.compile(
    r"""(?P<label>(?P<mark>[^\w\s(\[{<,;.]?)(?<![\w.])(?P<name>[^\W\d_][\w.-]{0,79})"?(?P<joint> ?[:=] ?"?)?)"""
    r"(?P<brackets>\[[^\[\]\n]{0,300}\]|<[^<>\n]{1,100}>|\{[^{}\n]{1,100}\})"
)
_COUNTS = {
    word: count for count, word in enumerate(["zero", "one", "two", "three", "four", "five", "six", "seven", "eight"])
}
_PLACES = re.compile(
    rf"(?i)\b(?P<count>\d|{'|'.join(_COUNTS)})[ -](?:decimals?|digits after|d\.?p\b)"
    r"|nearest (?P<unit>whole|integer|tenth|hundredth)"
)
_UNITS = {"whole": 0, "integer": 0, "tenth": 1, "hundredth": 2}


@dataclass(frozen=True)
class Slot:
    """A placeholder. `before` and `after` stand around `variable`, and `about` is what the question says of it."""

    variable: str
    before: str
    after: str
    places: int | None
    about: str

    @property
    def choices(self) -> list[str]:
        """The words that it may hold, if the question lists them."""
        inside = self.about.partition("\n")[0]
        if re.fullmatch(r"[A-Za-z_ ]{1,20}((/| or )[A-Za-z_ ]{1,20})+", inside):
            return re.split(r"/| or ", inside)
        quoted = re.findall(r"""["'“]([A-Za-z][\w -]{0,30})["'”]""", re.split(r"\.\s", self.about)[0])
        words = list(dict.fromkeys(word for word in quoted if word not in (inside, self.variable)))
        return words if len(words) > 1 and re.search(r"\b(or|otherwise|either)\b|\bif\b", self.about) else []

    def misfit(self, result: Variable | None) -> str | None:
        """Return why the result can't stand here, or None."""
        several = re.search(
            r"(?i)\b(lists?|commas?|dict\w*|names|array|set)\b|\{|\A[^\n]*,", self.about.partition(". ")[0]
        )
        if result is None or (
            not result.is_scalar and result.shape != (1,) and not (several and result.kind != "other")
        ):
            return f"{self.variable} must be one single value"
        if result.is_scalar and result.is_empty:
            return f"{self.variable} is NaN: use .dropna() first"
        kinds = re.findall(
            r"(?i)\b(string|name|number|integer|float)\b", self.about.partition(". ")[0].replace("_", " ")
        )
        if kinds and kinds[0].lower() in ("string", "name") and "string" in kinds and result.kind in ("int", "float"):
            return f"{self.variable} must be a name or a word, not a number"
        if kinds and not {"string", "name"} & set(kinds) and result.kind == "str" and not re.search(r"\d", result.text):
            return None if self.choices else f"{self.variable} must be a number"
        return None

    def filled(self, result: Variable) -> list[Part]:
        return [self.before, self._field(result), self.after]

    def _field(self, result: Variable) -> Field:
        name, places = self.variable, self.places
        if result.kind == "list" and result.type == "Series" and result.shape == (1,):
            return Field(f"{name}.item()", "" if places is None or "'" in result.text else f".{places}f")
        if result.kind == "list" and result.type == "Series" and re.search(r"(?i)\{|\bdict", self.about):
            return Field(f"{name}.to_dict()")
        if result.kind == "list":
            return Field(f"', '.join(map(str, {name}))")
        if result.kind == "bool" and (words := re.search(r"(?is)\b(yes)\b.*?\b(no)\b", self.about)):
            return Field(f"{words[1]!r} if {name} else {words[2]!r}")
        return Field(name, f".{places}f" if result.kind == "float" and places is not None else "")


def slots_in(question: str) -> list[Slot]:
    found = [each for each in _SLOT.finditer(question) if _is_placeholder(each)]
    slots: dict[str, Slot] = {}
    for each in found[:MAX_SLOTS]:
        variable = re.sub(r"\W", "_", each["name"]).strip("_")
        if keyword.iskeyword(variable) or variable in ("df", "pd", "np", "sum", "min", "max", "len"):
            variable += "_"
        about = _about(each, question, found[-1].end())
        # Brackets straight after a label belong to the format; after `=` or `:` they only mark the placeholder.
        if each["joint"]:
            opening, closing = "", '"' if each["joint"].endswith('"') else ""
        else:
            opening, closing = each["brackets"][0], each["brackets"][-1]
        whole = re.search(r"(?i)\b(integer|whole number)\b", about.partition(".")[0])
        places = 0 if whole and _places(about.partition(".")[0]) is None else _places(about)
        slots[variable] = Slot(
            variable, each["label"] + opening, closing, _places(question) if places is None else places, about
        )
    return [slot for slot in slots.values() if slot.variable.isidentifier()]


def _is_placeholder(slot: re.Match[str]) -> bool:
    inside = slot["brackets"][1:-1]
    if not slot["joint"]:
        return bool(slot["mark"].strip("`'\"$\\"))
    return slot["brackets"][0] != "[" and re.match(r"[^\W\d]", inside) is not None


def _about(slot: re.Match[str], question: str, end: int) -> str:
    """Return the placeholder, the rest of its line, and the text from where it is next named."""
    inside, rest = slot["brackets"][1:-1], question[slot.end() :]
    line = _SLOT.split(rest.partition("\n")[0])[0]
    mentions = (re.search(rf"\b{re.escape(word)}\b", question[end:]) for word in (inside, slot["name"]) if word)
    named = next(filter(None, mentions), None)
    return "\n".join([inside, line if slot.end() < end else "", question[end + (named.start() if named else 0) :]])


def _places(text: str) -> int | None:
    found = _PLACES.search(text)
    if found is None:
        return None
    return _UNITS[found["unit"].lower()] if found["unit"] else int(_COUNTS.get(found["count"].lower(), found["count"]))
