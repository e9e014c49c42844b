"""An action as the source of a cell that also runs on a stock kernel, unless it calls a host tool."""

import re
from collections.abc import Collection

from modelnb.notebook.parameters import literal

from .replies import Action

_DATABASE = re.compile(r"\s*-- *database: *(\S+) *\n", re.IGNORECASE)
_TABLE_TOOL = re.compile(r"modelnb_tools(\.| import .*\b)sql\b")


def packages_for(action: Action) -> tuple[str, ...]:
    """What the step needs, where the user's environment lacks it."""
    if _TABLE_TOOL.search(action.text) or (action.kind == "sql" and _DATABASE.match(action.text)):
        return "pandas", "pyarrow"
    return ("duckdb", "pandas") if action.kind == "sql" else ()


def source_of(action: Action, parameters: Collection[str], taken: Collection[str]) -> str:
    if action.kind == "bash":
        return f"%%bash\n{action.text}"
    if action.kind == "sql":
        return _sql(action.text, parameters, unused("result", taken))
    return action.text


def unused(name: str, taken: Collection[str]) -> str:
    candidates = (name if number == 1 else f"{name}_{number}" for number in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)


def _sql(query: str, parameters: Collection[str], name: str) -> str:
    """Parameters are bound, never pasted in: a value stays data whatever it contains."""
    if database := _DATABASE.match(query):
        query = query[database.end() :]
    bare = re.sub(r"""'[^']*'|"[^"]*"|--.*|/\*[\s\S]*?\*/""", "", query)
    used = [
        each
        for each in dict.fromkeys(re.findall(r"(?:\$|(?<!:):)(\w+)" if database else r"\$(\w+)", bare))
        if each in parameters
    ]
    bound = ", {" + ", ".join(f'"{each}": {each}' for each in used) + "}" if used else ""
    text = query.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    if database:
        call = f'modelnb_tools.sql({literal(database[1])}, """\n{text}\n"""{bound})'
        return f"import modelnb_tools\n\n{name} = {call}\n{name}"
    return f'import duckdb\n\n{name} = duckdb.execute("""\n{text}\n"""{bound}).df()\n{name}'
