"""What needs the user's word before it runs: code with a grant in reach, installs, or every step."""

import asyncio
from dataclasses import replace

from modelnb import pins
from modelnb.errors import Error
from modelnb.subkernel import installs

from .events import Approval, Notice
from .replies import Action
from .workbench import Workbench


class Refused(Exception):
    """Its text is for the model and the notebook."""


async def admit(action: Action, bench: Workbench, *, every_step: bool) -> Action:
    """Returns the action as the user has let it run, with its packages installed."""
    grants = bench.live.workspace.grants
    granted = ", ".join([*["the network"] * grants.network, *grants.env])
    # A field of an answer is the model's code, as much as a step is.
    runs_code = action.kind != "answer" or "{{" in action.text
    reasons = [f"This code can reach {granted}."] * (grants.need_approval and runs_code)
    if wanted := _installs(action, bench):
        names = ", ".join(text for install in wanted for text in install.requirements)
        reasons.append(f"This installs {names} from your package index.")
    if reasons or (every_step and action.kind != "answer"):
        action = await _ask(action, " ".join(reasons) or "Approval mode is on.", bench)
    for install in _installs(action, bench):
        try:
            await installs.carry_out(install, bench.live, lambda text: bench.emit(Notice(text)), attended=True)
        except Error as error:
            raise Refused(error.message) from None
    return action


def _installs(action: Action, bench: Workbench) -> list[installs.Install]:
    setup = bench.live.setup
    try:
        return [
            install
            for install in (installs.requested(action.text, setup.project) if action.kind == "python" else ())
            if install.upgrade or not all(pins.is_installed(setup.environment, each) for each in install.requirements)
        ]
    except Error as error:
        raise Refused(error.message) from None


async def _ask(action: Action, reason: str, bench: Workbench) -> Action:
    approval = Approval(action.text, reason, asyncio.get_running_loop().create_future())
    bench.emit(approval)
    decision = await approval.decision
    if decision is None:
        raise Refused(f"{reason} That needs approval, and there is nobody to ask.")
    if not decision.run:
        raise Refused("The user did not approve it." + f" They say: {decision.remark}" * bool(decision.remark))
    return action if decision.code is None else replace(action, text=decision.code)
