"""Tables whose cells have types of their own, as in JSON and SQLite. Only their text needs converting."""

from . import kinds, recipes
from .cells import Column
from .tidying import as_text


def conversions(columns: list[Column]) -> tuple[list[str], list[str]]:
    """The statements and the notes."""
    found = kinds.recipes(columns)
    found = {each.name: kinds.cleaned(each, found[each.name], ()) for each in columns}
    needed = {each.name: found[each.name] for each in columns if each.texts or (each.types and found[each.name].edits)}
    return as_text(columns, found) + recipes.statements(needed), kinds.notes(found)
