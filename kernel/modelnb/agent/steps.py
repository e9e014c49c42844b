"""An action as the source of a cell that also runs on a stock kernel."""

import re
from collections.abc import Collection

from .replies import Action

# What a kind of step needs, where the user's environment lacks it.
PACKAGES = {"sql": ("duckdb", "pandas")}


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
    bare = re.sub(r"""'[^']*'|"[^"]*"|--.*|/\*[\s\S]*?\*/""", "", query)
    used = [each for each in dict.fromkeys(re.findall(r"\$(\w+)", bare)) if each in parameters]
    bound = ", {" + ", ".join(f'"{each}": {each}' for each in used) + "}" if used else ""
    text = query.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    return f'import duckdb\n\n{name} = duckdb.execute("""\n{text}\n"""{bound}).df()\n{name}'
