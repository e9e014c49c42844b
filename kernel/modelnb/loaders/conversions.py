"""The conversion of a column's text to its values, written in pandas and in SQL."""

from dataclasses import dataclass
from typing import Literal

from .reading import FRAME, python, python_regex, sql_name, sql_text

ISO = "ISO8601"
# "id" is text that pandas would take for something else. "kept" is left as the reader gives it.
Kind = Literal["text", "id", "whole", "number", "date", "flag", "kept"]
# A regular expression that Python and DuckDB read alike, and its replacement.
Edit = tuple[str, str]


@dataclass
class Conversion:
    """Applies `edits` to the text and then parses it as `kind`. Each of `notes` has a `{}` for the columns' names."""

    kind: Kind
    edits: tuple[Edit, ...] = ()
    format: str = ""
    utc: bool = False
    notes: tuple[str, ...] = ()

    @property
    def is_number(self) -> bool:
        return self.kind in ("whole", "number")

    def pandas(self, values: str) -> str:
        """Return the expression that converts the Series `values`."""
        # Unlike the `str` methods, `replace` passes over cells that are numbers or dates already.
        values += "".join(f".replace({python_regex(old)}, {python_regex(new)}, regex=True)" for old, new in self.edits)
        if self.is_number:
            return f"pd.to_numeric({values})"
        if self.kind == "date":
            form = f", format={python(self.format)}" if self.format else ""
            return f"pd.to_datetime({values}{form}{', utc=True' if self.utc else ''})"
        if self.kind == "flag":
            return f'{values}.str.lower().map({{"true": True, "false": False}})'
        return values

    def sql(self, name: str) -> str:
        """Return the item of a SELECT list that converts the column `name`."""
        value = sql_name(name)
        for old, new in self.edits:
            value = f"regexp_replace({value}, {sql_text(old)}, {sql_text(new)}, 'g')"
        value = f"nullif({value}, '')" if self.edits else value
        types = {"number": "DOUBLE", "flag": "BOOLEAN", "date": "TIMESTAMPTZ" if self.utc else "TIMESTAMP"}
        if self.kind == "date" and self.format not in (ISO, "mixed"):
            value = f"strptime({value}, {sql_text(self.format)})"
        elif self.kind == "whole":
            # A cast alone would round a later 1.5, and drop the zeros of a later 007.
            problem = sql_text(f"Not all of {name} is whole numbers. Change its type in the loader cell.")
            odd = rf"regexp_matches({value}, '^0\d|\.\d*[1-9]')"
            value = f"CASE WHEN {odd} THEN error({problem}) ELSE {value}::BIGINT END"
        elif self.kind in types:
            value += f"::{types[self.kind]}"
        return f"{value} AS {sql_name(name)}"


def left_as_text(why: str) -> Conversion:
    return Conversion("id", notes=(f"Left as text, since {why}: {{}}.",))


def statements(conversions: dict[str, Conversion]) -> list[str]:
    """Return one assignment for each group of columns that are converted alike."""
    groups: dict[str, list[str]] = {}
    for name, conversion in conversions.items():
        groups.setdefault(conversion.pandas("values"), []).append(name)
    groups.pop("values", None)
    lines = []
    for code, names in groups.items():
        if len(names) == 1:
            column = f"{FRAME}[{python(names[0])}]"
            lines.append(f"{column} = {conversions[names[0]].pandas(column)}")
        else:
            columns = f"{FRAME}[{python(names)}]"
            function = "pd.to_numeric" if code == "pd.to_numeric(values)" else f"lambda values: {code}"
            lines.append(f"{columns} = {columns}.apply({function})")
    return lines
