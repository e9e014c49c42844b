"""How a column's text becomes its values, in pandas and in SQL alike."""

from dataclasses import dataclass, replace
from typing import Literal

from modelnb.notebook.parameters import literal

from .reading import FRAME, pattern, spelled, sql_name, sql_text

ISO = "ISO8601"
Kind = Literal["text", "id", "whole", "number", "date", "flag", "kept"]
Edit = tuple[str, str]
TRIM: Edit = (r"^\s+|\s+$", "")


@dataclass(frozen=True)
class Recipe:
    """`edits` are regular expressions that Python and DuckDB read alike, and their replacements.

    `remarks` are notes with a place for the columns' names.
    """

    kind: Kind
    edits: tuple[Edit, ...] = ()
    format: str = ""
    utc: bool = False
    remarks: tuple[str, ...] = ()

    @property
    def is_number(self) -> bool:
        return self.kind in ("whole", "number")

    def after(self, edits: list[Edit]) -> "Recipe":
        return replace(self, edits=(*edits, *self.edits))

    def pandas(self, values: str) -> str:
        # Unlike the `str` methods, `replace` passes over cells that are numbers or dates already.
        values += "".join(f".replace({pattern(old)}, {pattern(new)}, regex=True)" for old, new in self.edits)
        if self.is_number:
            return f"pd.to_numeric({values})"
        if self.kind == "date":
            form = f", format={literal(self.format)}" * bool(self.format)
            return f"pd.to_datetime({values}{form}{', utc=True' * self.utc})"
        if self.kind == "flag":
            return f'{values}.str.lower().map({{"true": True, "false": False}})'
        return values

    def sql(self, name: str) -> str:
        value = sql_name(name)
        for old, new in self.edits:
            value = f"regexp_replace({value}, {sql_text(old)}, {sql_text(new)}, 'g')"
        value = f"nullif({value}, '')" if self.edits else value
        if self.kind == "date" and self.format not in (ISO, "mixed"):
            value = f"strptime({value}, {sql_text(self.format)})"
        elif self.kind == "whole":
            # A cast alone would round a later 1.5, and drop the zeros of a later 007.
            problem = sql_text(f"Not all of {name} is whole numbers. Change its type in the loader cell.")
            odd = rf"regexp_matches({value}, '^0\d|\.\d*[1-9]')"
            value = f"CASE WHEN {odd} THEN error({problem}) ELSE {value}::BIGINT END"
        elif cast := {"number": "DOUBLE", "flag": "BOOLEAN", "date": "TIMESTAMP" + "TZ" * self.utc}.get(self.kind):
            value += f"::{cast}"
        return f"{value} AS {sql_name(name)}"


def statements(recipes: dict[str, Recipe]) -> list[str]:
    """One for all the columns that are treated alike."""
    groups: dict[str, list[str]] = {}
    for name, recipe in recipes.items():
        groups.setdefault(recipe.pandas("values"), []).append(name)
    groups.pop("values", None)
    lines = []
    for code, names in groups.items():
        if len(names) == 1:
            column = f"{FRAME}[{literal(names[0])}]"
            lines.append(f"{column} = {recipes[names[0]].pandas(column)}")
        else:
            columns = f"{FRAME}[{spelled(names)}]"
            function = "pd.to_numeric" if code == "pd.to_numeric(values)" else f"lambda values: {code}"
            lines.append(f"{columns} = {columns}.apply({function})")
    return lines
