"""The agent loop: ask the model for an action, submit it to the turn, and tell the model what happened."""

from modelnb.errors import UnavailableError
from modelnb.model import Model
from modelnb.notebook.cells import fenced
from modelnb.turn.actions import Action, Proposal
from modelnb.turn.door import Door, Request
from modelnb.turn.observation import Observation
from modelnb.turn.turn import Author, Turn

from .caller import Caller, Limit, check_budget
from .conversation import Conversation
from .memory import Memory
from .modes.candidates import Candidates
from .modes.lessons import Lessons
from .modes.mode import Mode
from .modes.plan import Plan
from .modes.review import Review
from .modes.vision import Vision
from .small import writer as small
from .writer import Writer

# In the order in which they act. The mode `tools` only changes how the writer asks for a reply.
_MODES: dict[str, type[Mode]] = {
    "vision": Vision,
    "lessons": Lessons,
    "plan": Plan,
    "candidates": Candidates,
    "review": Review,
}


async def answer_question(request: Request, door: Door, model: Model) -> None:
    """Have the model take one turn through a door. `door.state.result` says how it went, also after an error."""
    check_budget(request.settings)
    if model.endpoint.embedded:
        author = Author(model.endpoint.label, small.OUTPUT_LIMIT, small.MAX_ATTEMPTS, mends_findings=False)
    else:
        author = Author(model.endpoint.label, min(6000, request.settings.context_window // 6))
    async with Turn(request, door, author) as turn:
        await Agent(turn, model).run()


class Agent:
    def __init__(self, turn: Turn, model: Model) -> None:
        is_small = model.endpoint.embedded
        self._turn = turn
        self._memory = Memory(turn.door.live.setup.project)
        self._conversation = Conversation(turn, small.WINDOW if is_small else turn.request.settings.context_window)
        self._writer = (small.SmallWriter if is_small else Writer)(turn, self._conversation, Caller(model, turn))
        self._modes = [mode(self._writer) for name, mode in _MODES.items() if name in turn.request.settings.mode]

    async def run(self) -> None:
        turn = self._turn
        self._writer.open(await turn.begin(), self._recall())
        while not turn.ended:
            self.observe(await turn.submit(await self.next_action()))
        self._remember()

    async def next_action(self) -> Proposal:
        """Return the model's next action, or `stop` if it has met a limit."""
        try:
            for mode in self._modes:
                if proposal := await mode.before_reply():
                    return proposal
            reply = await self._writer.next_reply()
            for mode in self._modes:
                reply = await mode.after_reply(reply)
        except (Limit, UnavailableError) as reason:
            if isinstance(reason, UnavailableError) and not self._turn.has_fallback:
                raise
            return Proposal(Action("stop", str(reason)))
        self._conversation.add_reply(reply)
        return reply

    def observe(self, observation: Observation) -> None:
        """Tell the model what came of its action."""
        if observation.kind != "ended":
            self._writer.observe(observation)
            for mode in self._modes:
                mode.observe(observation)

    def _recall(self) -> str:
        turn, limit = self._turn, self._turn.view.limit
        texts = [self._memory.notes(2 * limit)]
        if self._writer.remembers:
            texts.append(self._memory.recall(turn.request.question, limit))
        return "\n\n".join(filter(None, texts))

    def _remember(self) -> None:
        result = self._turn.state.result
        code = "\n\n".join(cell["source"] for cell in self._turn.door.own_cells("step"))
        is_sound = result.verdict == "reproduced" and result.is_good and not self._turn.door.findings
        if self._writer.remembers and is_sound and code:
            self._memory.keep_turn(self._turn.request.question, fenced(code, "python"))
