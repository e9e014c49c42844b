"""An approval as a form that the client shows its user, and the user's reply as a decision."""

import os
import textwrap
from dataclasses import dataclass, field

import anyio
from mcp import types
from mcp.server.session import ServerSession

from modelnb.holders import Json
from modelnb.turn.events import visible

_REMARK = {"type": "string", "title": "Remark", "description": "Leave this empty to approve. Any text refuses."}


@dataclass(eq=False)
class Pending:
    """An approval that the user is being asked for. A reply counts once, for this `approval` in this `request`."""

    request: object
    approval: Json
    token: str = field(default_factory=lambda: os.urandom(16).hex())
    # Cancelled when the command is stopped while the form is open.
    asking: anyio.CancelScope = field(default_factory=anyio.CancelScope)


def can_ask(session: ServerSession) -> bool:
    forms = types.ElicitationCapability(form=types.FormElicitationCapability())
    return session.check_client_capability(types.ClientCapabilities(elicitation=forms))


def form(notebook: str, approval: Json) -> types.ElicitRequest:
    parts = [f"{notebook} needs your approval."]
    if approval["replaces"] is not None:
        parts += ["Your cell:", _indented(approval["replaces"])]
        parts.append("The code that would take its place:" if approval["code"] else "It would be taken out.")
    parts += [_indented(approval["code"]), f"{approval['reason']} Run it?"]
    message = visible("\n\n".join(filter(None, parts)))
    schema = {"type": "object", "properties": {"remark": _REMARK}}
    return types.ElicitRequest(params=types.ElicitRequestFormParams(message=message, requested_schema=schema))


def decision(reply: object) -> Json:
    """Only a form that is accepted without a remark approves."""
    if not isinstance(reply, types.ElicitResult):
        return {"run": False}
    remark = str((reply.content or {}).get("remark") or "").strip()
    return {"run": reply.action == "accept" and not remark, "remark": remark}


def _indented(code: str) -> str:
    """Indent code, so that no line of it passes for our words, and a client that renders markdown hides none."""
    return textwrap.indent(visible(code), "    ")
