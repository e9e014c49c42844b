"""Writes a tool's JSON Schema as a Python signature. A schema may be an MCP server's, and have any shape."""

from typing import Any

_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_TYPES |= {"array": "list", "object": "dict"}
_DEEPEST = 4


def parameters_of(schema: dict[str, Any]) -> dict[str, Any]:
    found = schema.get("properties")
    return found if isinstance(found, dict) else {}


def signature(name: str, schema: dict[str, Any]) -> str:
    required = schema.get("required")
    parts = []
    for parameter, shape in parameters_of(schema).items():
        parts.append(f"{parameter}: {_type(shape, schema, 0)[:300]}")
        if not (isinstance(required, list) and parameter in required):
            default = repr(shape["default"])[:60] if isinstance(shape, dict) and "default" in shape else "..."
            parts[-1] += f" = {default}"
    return f"{name}({', '.join(parts)})"


def _type(shape: Any, whole: dict[str, Any], depth: int) -> str:
    def inner(each: Any) -> str:
        return _type(each, whole, depth + 1) if depth < _DEEPEST else "Any"

    match shape, whole:
        case {"$ref": str(reference)}, {"$defs": dict(shapes)}:
            return inner(shapes.get(reference.rpartition("/")[2]))
        case {"enum": list(values)}, _:
            return " | ".join(map(repr, values[:20]))
        case {"anyOf": list(choices)} | {"oneOf": list(choices)}, _:
            return " | ".join(dict.fromkeys(map(inner, choices[:10])))
        case {"type": list(kinds)}, _:
            return " | ".join(inner({"type": each}) for each in kinds[:10])
        case {"items": dict(item)}, _:
            return f"list[{inner(item)}]"
        case {"properties": dict(fields)}, _:
            return "{" + ", ".join(f"{key!r}: {inner(each)}" for key, each in list(fields.items())[:10]) + "}"
        case {"type": "string", "format": str(kind)}, _:
            return f"str ({kind})"
        case {"type": str(kind)}, _:
            return _TYPES.get(kind, "Any")
    return "Any"
