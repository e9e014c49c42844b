"""What needs the user's word before it runs: code with a grant in reach, installs, writes, or every step."""

import asyncio
import time
from dataclasses import replace

from modelnb import pins
from modelnb.errors import Error
from modelnb.subkernel import installs
from modelnb.trace import Trace

from .events import Approval, Decision, Notice, allows_write, not_approved
from .replies import Action
from .workbench import Workbench


class Refused(Exception):
    """Its text is for the model and the notebook."""


class Gate:
    def __init__(self, bench: Workbench, trace: Trace, *, every_step: bool) -> None:
        self._bench = bench
        self._trace = trace
        self._every_step = every_step

    def is_open_to(self, action: Action) -> bool:
        """Whether it can run with no question and no install, and so also out of sight."""
        try:
            return not self._reason(action) and not _installs(action, self._bench)
        except Refused:
            return False

    async def admit(self, action: Action) -> Action:
        """Returns the action as the user has let it run, with its packages installed."""
        bench = self._bench
        if reason := self._reason(action):
            decision = await self.decide(action.text, reason)
            if decision is None:
                raise Refused(f"{reason} That needs approval, and there is nobody to ask.")
            if not decision.run:
                raise Refused(not_approved(decision.remark))
            action = action if decision.code is None else replace(action, text=decision.code)
        for install in _installs(action, bench):
            try:
                await installs.carry_out(install, bench.live, lambda text: bench.emit(Notice(text)), attended=True)
            except Error as error:
                raise Refused(error.message) from None
        return action

    async def approve_write(self, call: str, reason: str) -> bool:
        return allows_write(await self.decide(call, reason, mid_step=True), call)

    async def decide(self, text: str, reason: str, *, mid_step: bool = False) -> Decision | None:
        approval = Approval(text, reason, asyncio.get_running_loop().create_future(), mid_step)
        started = time.monotonic()
        self._bench.emit(approval)
        decision = await approval.decision
        outcome = "unattended" if decision is None else "rejected" if not decision.run else "approved"
        edited = decision.code if decision and decision.code != text else None
        self._trace.add("approval", outcome, time.monotonic() - started, reason=reason, code=text, edited=edited)
        return decision

    def _reason(self, action: Action) -> str:
        grants = self._bench.live.workspace.grants
        granted = ", ".join([*["the network"] * grants.network, *grants.env])
        # A field of an answer is the model's code, as much as a step is.
        runs_code = action.is_step or "{{" in action.text
        reasons = [f"This code can reach {granted}."] * (grants.need_approval and runs_code)
        if wanted := _installs(action, self._bench):
            names = ", ".join(text for install in wanted for text in install.requirements)
            reasons.append(f"This installs {names} from your package index.")
        return " ".join(reasons) or "Approval mode is on." * (self._every_step and action.is_step)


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
