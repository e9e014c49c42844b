"""The shape that a message from the subkernel must have before anything else looks at it."""

from .wire import Message

_BUNDLE: dict[str, type] = {"data": dict}
_COMM: dict[str, type] = {"comm_id": str}
_PUBLISHED: dict[str, dict[str, type]] = {
    "status": {"execution_state": str},
    "execute_input": {"code": str, "execution_count": int},
    "stream": {"name": str, "text": str},
    "display_data": _BUNDLE,
    "update_display_data": _BUNDLE,
    "execute_result": _BUNDLE,
    "error": {"ename": str, "evalue": str, "traceback": list},
    "clear_output": {},
    "comm_open": {**_COMM, "target_name": str},
    "comm_msg": _COMM,
    "comm_close": _COMM,
}
_OPTIONAL = {"metadata": dict, "transient": dict, "execution_count": int, "data": dict}


def well_formed(channel: str, message: Message) -> bool:
    content = message.content
    if not all(isinstance(content.get(key), kind | None) for key, kind in _OPTIONAL.items()):
        return False
    if channel == "stdin":
        return message.type == "input_request" and isinstance(content.get("prompt"), str)
    if channel != "iopub":
        return message.type.endswith("_reply")
    required = _PUBLISHED.get(message.type)
    if required is None or not all(isinstance(content.get(key), kind) for key, kind in required.items()):
        return False
    if message.type == "error":
        return all(isinstance(line, str) for line in content["traceback"])
    return message.type != "stream" or content["name"] in ("stdout", "stderr")
