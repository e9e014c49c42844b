"""The mode `tools`: actions as native function calls, which are read as another spelling of fences."""

import json
from typing import Any

from modelnb.model import Reply
from modelnb.notebook.cells import fenced

_ACTIONS = {
    "python": ("code", "Run Python as a notebook cell."),
    "sql": ("query", "Run a DuckDB query over DataFrames and files."),
    "bash": ("script", "Run a shell script."),
    "answer": ("text", "End with the answer: markdown with {{ expression:format }} fields."),
    "ask": ("text", "End with a question for the user."),
    "unanswerable": ("text", "End by saying why the data can't answer."),
}
_PARAMETERS = {"type": "string", "description": "Optional lines of `name = literal`, for the parameters cell."}

FUNCTIONS: tuple[dict[str, Any], ...] = tuple(
    {
        "type": "function",
        "function": {
            "name": name,
            "description": description,
            "parameters": {
                "type": "object",
                "properties": {argument: {"type": "string"}, "parameters": _PARAMETERS},
                "required": [argument],
            },
        },
    }
    for name, (argument, description) in _ACTIONS.items()
)


def as_fences(reply: Reply) -> str:
    """Return a reply with its first call written as a fence. Raise ValueError, with a message for the model."""
    call = reply.calls[0]
    if call.name not in _ACTIONS:
        raise ValueError(f"there is no function `{call.name[:60]}`; there are {', '.join(_ACTIONS)}")
    argument = _ACTIONS[call.name][0]
    try:
        given = json.loads(call.arguments)
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, dict) or not isinstance(given.get(argument), str):
        raise ValueError(f"`{call.name}` needs a JSON object with the text `{argument}`")
    lines = given.get("parameters")
    first = [fenced(lines, "parameters")] if lines and isinstance(lines, str) else []
    # A fence in the text beside a call is no action.
    return "\n\n".join([reply.text.partition("```")[0].partition("~~~")[0], *first, fenced(given[argument], call.name)])
