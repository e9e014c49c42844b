"""Writing values and names from a file into Python and SQL, so that they stay data."""

from modelnb.notebook.parameters import literal


def python(value: object) -> str:
    """Return the source of a plain value, with double quotes also inside lists and dicts."""
    if isinstance(value, list):
        return f"[{', '.join(map(python, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{python(key)}: {python(each)}" for key, each in value.items()) + "}"
    return literal(value)


def python_call(function: str, *positional: str, **arguments: object) -> str:
    """Return the source of a call. `positional` is code, and `arguments` are values."""
    parts = [*positional, *(f"{name}={python(value)}" for name, value in arguments.items())]
    line = ", ".join(parts)
    return f"{function}({line})" if len(line) < 90 else f"{function}(\n    " + ",\n    ".join(parts) + ",\n)"


def python_regex(regex: str) -> str:
    return f'r"{regex}"' if "\\" in regex and regex.isprintable() and '"' not in regex else literal(regex)


def sql_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
