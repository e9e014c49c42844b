"""The mode `tools`: actions as native function calls, which are read as another spelling of fences."""

import json
import re
from typing import Any

from modelnb.model import Reply
from modelnb.notebook.cells import fenced

_ACTIONS = {
    "python": ("code", "Run Python as a notebook cell."),
    "sql": ("query", "Run a DuckDB query over DataFrames and files."),
    "bash": ("script", "Run a shell script."),
    "answer": ("text", "End with the answer: markdown with {{ expression:format }} fields."),
    "replace_parameters": ("lines", "Give parameters that exist other values, as lines of `name = literal`."),
    "retract": ("cells", "Take steps out of the notebook: a cell id on each line."),
    "intended": ("reasons", "Only after findings of the audit: why each is intended, as lines of `NUMBER: reason`."),
    "ask": ("text", "End with a question for the user."),
    "unanswerable": ("text", "End by saying why the data can't answer."),
}
_PARAMETERS = {"type": "string", "description": "Optional lines of `name = literal`, for the parameters cell."}
_REPLACE = {"type": "string", "description": "Optional id of the cell whose place this takes."}
_CAN_REPLACE = ("python", "sql", "bash", "answer")

FUNCTIONS: tuple[dict[str, Any], ...] = tuple(
    {
        "type": "function",
        "function": {
            "name": name,
            "description": description,
            "parameters": {
                "type": "object",
                "properties": {argument: {"type": "string"}, "parameters": _PARAMETERS}
                | ({"replace": _REPLACE} if name in _CAN_REPLACE else {}),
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
    label = "parameters replace" if call.name == "replace_parameters" else call.name
    if (id := given.get("replace")) and call.name in _CAN_REPLACE:
        if not re.fullmatch(r"[\w-]{1,64}", str(id)):
            raise ValueError("`replace` must be the id of one cell")
        label += f" replace={id}"
    # A fence in the text beside a call is no action.
    return "\n\n".join([reply.text.partition("```")[0].partition("~~~")[0], *first, fenced(given[argument], label)])
