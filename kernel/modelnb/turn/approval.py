"""What waits for the user's word: code with a grant in reach, installs, writes, reruns, or every step."""

import asyncio
import re
import time
from collections.abc import Sequence
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from modelnb import pins
from modelnb.errors import Error, InputError
from modelnb.notebook import answer
from modelnb.notebook.cells import Cell, role_of
from modelnb.subkernel import installs
from modelnb.subkernel.kernel import CellRun
from modelnb.text import clip_middle
from modelnb.trace import Trace

from .actions import Action
from .door import Request
from .events import Approval, Decision, allows_write, not_approved
from .live_notebook import LiveNotebook

_MAX_SHOWN_CODE = 8000
_TO_UNDO = "A step can be undone only by running these cells again."


class Refused(Exception):
    """An action may not run. The text says why, for the author and the notebook."""


class Approvals:
    def __init__(self, notebook: LiveNotebook, request: Request, trace: Trace) -> None:
        self._notebook = notebook
        self._live = notebook.live
        self._request = request
        self._trace = trace
        self._approved_packages = {
            _package_name(text) for text in (*request.install, *request.settings.approved_packages)
        }

    async def ask(
        self, code: str, reason: str, *, mid_step: bool = False, editable: bool = True, replaces: str | None = None
    ) -> Decision | None:
        """Ask the user, and trace the decision. Return None if there is nobody to ask."""
        started = time.monotonic()
        decision = await self._notebook.door.approve(Approval(code, reason, mid_step, editable, replaces))
        if decision is None:
            outcome, edited = "unattended", None
        else:
            outcome = "approved" if decision.run else "rejected"
            edited = decision.code if decision.code != code else None
        self._trace.add("approval", outcome, time.monotonic() - started, reason=reason, code=code, edited=edited)
        return decision

    def needs_none(self, action: Action) -> bool:
        """Return whether the action can run with no question and no install, and so also out of sight."""
        try:
            return not self._reason(action) and not self._installs(action)
        except Refused:
            return False

    async def admit(self, action: Action) -> Action:
        """Return the action as the user lets it run, with its packages installed. Raise Refused if they don't."""
        if reason := self._reason(action):
            decision = await self.ask(action.text, reason)
            if decision is None:
                self._name_the_flag(self._unapproved_packages(action))
                raise Refused(f"{reason} That needs approval, and there is nobody to ask.")
            if not decision.run:
                raise Refused(not_approved(decision.remark))
            if decision.code is not None:
                action = replace(action, text=decision.code)
        for install in self._installs(action):
            try:
                await installs.carry_out(install, self._live, self._notebook.notify, attended=True)
            except Error as error:
                raise Refused(error.message) from None
        return action

    async def approve_write(self, call: str, reason: str) -> bool:
        """Ask about a tool's write, in the middle of its step."""
        return allows_write(await self.ask(call, reason, mid_step=True, editable=False), call)

    async def approve_rerun(self, cells: Sequence[Cell], reason: str = _TO_UNDO) -> bool:
        """Return whether cells may run a second time. A new kernel guards against repeated effects as they come."""
        if not self._notebook.door.kernel_is_users:
            return True
        # The user's kernel may hold connections and files open, which no guard sees.
        grants = self._live.workspace.grants
        reaches_outside = grants.network or bool(grants.write)
        has_users_cells = any(role_of(cell) is None for cell in cells)
        if not cells or not (reaches_outside or has_users_cells):
            return True
        shown = (cell["source"] for cell in cells if role_of(cell) not in ("header", "answer"))
        code = clip_middle("\n\n".join(shown), _MAX_SHOWN_CODE)
        decision = await self.ask(code, reason, editable=False)
        if decision is None:
            return not reaches_outside
        return decision.run and decision.code in (None, code)

    async def install_approved(self) -> None:
        """Install the packages that the user has approved in advance."""
        environment = self._live.setup.environment
        if missing := [text for text in self._request.install if not pins.is_installed(environment, text)]:
            await installs.carry_out(installs.Install(tuple(missing)), self._live, self._notebook.notify, attended=True)

    async def offer_missing_package(self, run: CellRun) -> bool:
        """Offer a package that a step failed to import, if the user has it and the pins lack it. True if added."""
        setup = self._live.setup
        errors = [each for each in run.outputs if each.get("ename") in ("ImportError", "ModuleNotFoundError")]
        if not errors or not setup.environment.pinned:
            return False
        # pandas ends its message with "Use pip or conda to install".
        words = set(re.findall(r"\w+", errors[-1]["evalue"][:500])) - {"pip", "conda"}
        users = await asyncio.to_thread(pins.user_environment, setup.settings, setup.project.root)
        wanted = [
            f"{each.name}=={each.version}"
            for each in users.distributions.values()
            if each.name not in setup.environment.distributions and not words.isdisjoint(each.modules)
        ]
        if not wanted:
            return False
        code = f"%pip install {' '.join(wanted)}"
        reason = "You have this package, and the notebook's pinned environment lacks it. The step then runs again."
        decision = await self.ask(code, reason, editable=False)
        if decision is None:
            self._name_the_flag(wanted)
        if decision is None or not decision.run or decision.code not in (None, code):
            return False
        try:
            await self._live.install(wanted)
        except Error as error:
            self._notebook.notify(error.message)
            return False
        return True

    def _reason(self, action: Action) -> str:
        """Return why the action needs approval, or nothing."""
        grants = self._live.workspace.grants
        fields = answer.expressions_of(action.text) if action.kind == "answer" else []
        reasons = []
        # A field of an answer is the author's code, as much as a step is.
        if grants.need_approval and (action.runs_cells or fields):
            granted = ["the network", *grants.env] if grants.network else grants.env
            reasons.append(f"This code can reach {', '.join(granted)}.")
        if packages := self._unapproved_packages(action):
            reasons.append(f"This installs {', '.join(packages)} from your package index.")
        can_have_effect = action.runs_cells or not all(map(answer.only_reads, fields))
        if not reasons and self._request.approve_each_step and can_have_effect:
            reasons.append("Approval mode is on.")
        return " ".join(reasons)

    def _unapproved_packages(self, action: Action) -> list[str]:
        wanted = (text for install in self._installs(action) for text in install.requirements)
        return [text for text in wanted if _package_name(text) not in self._approved_packages]

    def _installs(self, action: Action) -> list[installs.Install]:
        """Return the step's `%pip install` lines that would change something."""
        setup = self._live.setup
        try:
            return [
                install
                for install in (installs.requested(action.text, setup.project) if action.kind == "python" else ())
                if install.upgrade
                or not all(pins.is_installed(setup.environment, each) for each in install.requirements)
            ]
        except Error as error:
            raise Refused(error.message) from None

    def _name_the_flag(self, packages: Sequence[str]) -> None:
        if packages:
            flags = " ".join(f"--install {_package_name(text)}" for text in packages)
            text = f"A step needs {', '.join(packages)}. `modelnb ask {flags}` approves it in advance."
            self._notebook.notify(text, is_told_to_author=True)


def _package_name(requirement: str) -> str:
    try:
        return canonicalize_name(Requirement(requirement).name)
    except InvalidRequirement:
        raise InputError(
            "usage", f"{requirement[:80]!r} is not a package. Write it as NAME or NAME==VERSION."
        ) from None
