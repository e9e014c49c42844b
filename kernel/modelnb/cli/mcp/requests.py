"""The served tools and their arguments. A client can set only what is named here."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.json_schema import SkipJsonSchema

from modelnb.agent_door.client import Command
from modelnb.config.settings import MODES
from modelnb.errors import InputError
from modelnb.notebook import parameters as parameter_cells
from modelnb.text import clip

_LOWER = "; at most the user's own setting"
_USERS_OWN = ("base_url", "api_key", "scheduler", "python", "allow", "network", "env", "sandbox", "tools")
Paths = str | list[str]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class ToolRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
    aliases: ClassVar[Mapping[str, str]] = {}
    # The arguments that may name files, and the one that is written to, if any is.
    reads: ClassVar[tuple[str, ...]]
    writes: ClassVar[str | None]

    def paths(self) -> list[str]:
        given = (getattr(self, name) for name in self._naming_files())
        return [each for value in given for each in listed(value) if isinstance(each, str)]

    def with_paths(self, change: Callable[[str], str]) -> Self:
        def changed(value: object) -> object:
            if isinstance(value, list):
                return [changed(each) for each in value]
            return change(value) if isinstance(value, str) else value

        return self.model_copy(update={name: changed(getattr(self, name)) for name in self._naming_files()})

    @property
    def written(self) -> str | None:
        return getattr(self, self.writes) if self.writes else None

    def _naming_files(self) -> list[str]:
        return [*self.reads, self.writes] if self.writes else list(self.reads)


class RunRequest(ToolRequest):
    """A request that a worker carries out."""

    data: Paths = Field([], description="files or folders that the code may read")
    cell_timeout: Seconds | None = Field(None, description=f"seconds that a cell may run{_LOWER}")


class Ask(RunRequest):
    """Have the user's own model, if they have set one, answer a question by writing a Jupyter notebook, which runs
    in a sandbox and is then proved by a clean run. Returns `status`, `answer`, `notebook`, `verdict` and
    `unsupported_numbers`. Pass on its `findings`, `false_claims`, `unchecked_claims`, `input_changes` and `doubts`
    with the answer."""

    aliases = {"notebook": "output"}
    reads, writes = ("data",), "output"

    question: str
    data: Paths = Field([], description="tables, workbooks, databases or folders to load; the first table is `df`")
    output: str | None = Field(None, description="the notebook (.ipynb); an existing one gets one more turn")
    model: SkipJsonSchema[str | None] = None
    seed: int | None = Field(None, description="the seed of a new notebook")
    max_steps: int | None = Field(None, description=f"steps in the turn, failed ones included{_LOWER}")
    proof: Literal["auto", "always", "never"] | None = Field(None, description="when to end with a clean run")
    mode: str | list[str] = Field([], description=f"added to the user's modes: {', '.join(MODES)}")
    candidates: int | None = Field(None, description=f"replies to compare in the mode candidates{_LOWER}")
    privacy: Literal["values", "schema"] | None = Field(None, description="schema: send the model no value")
    max_tokens: int | None = Field(None, description=f"tokens that the turn may use{_LOWER}")
    max_time: Seconds | None = Field(None, description=f"seconds after which no model call is made{_LOWER}")
    max_cost: float | None = Field(None, allow_inf_nan=False, description=f"what the turn may cost{_LOWER}")
    fresh: bool = Field(False, description="use no cached reply")


class Record(RunRequest):
    """Run a notebook once without a model, with other parameters if any are given, and save the run as a notebook that
    replays. Returns `notebook`, `changed` (the cells whose outputs differ), `input_changes`, `doubts` and the audit's
    `findings`. Tell the user of those."""

    aliases = {"parameters": "parameter"}
    reads, writes = ("notebook", "data"), "output"

    notebook: str
    output: str = Field(description="where to save the recorded notebook (.ipynb)")
    parameter: dict[str, Any] = Field({}, description="by name, one value for each parameter to change")


class Replay(RunRequest):
    """Run notebooks again without a model, and compare with what they hold. They are never changed. Returns
    `verdict` (reproduced, differs, failed or unverified), `causes` and `cells`; for a folder or for several
    notebooks, a list of these as `results`."""

    aliases = {"notebooks": "notebook"}
    reads, writes = ("notebook", "data"), "report"

    notebook: str | Annotated[list[str], Field(min_length=1)] = Field(description="notebooks, bundles or folders")
    recorded_data: bool = Field(False, description="run on the inputs as they were recorded")
    current_env: bool = Field(False, description="run on the user's packages, not the pinned ones")
    fresh_tools: bool = Field(False, description="call read tools again, in place of their recorded results")
    report: str | None = Field(None, description="also write the results as this page (.html)")


class Batch(RunRequest):
    """Run a notebook for each row of a grid of its parameters, without a model. Returns `runs`, each with its
    `parameters`, `status`, `answer`, `notebook`, `false_claims`, `unchecked_claims`, `input_changes` and `doubts`."""

    aliases = {"parameters": "parameter"}
    reads, writes = ("notebook", "grid", "data"), "output"

    notebook: str
    output: str = Field(description="a folder for the runs and summary.csv")
    grid: str | list[dict[str, Any]] | dict[str, Any] | None = Field(
        None, description="a CSV, JSON or YAML file; or a list of runs; or, by name, lists of values to cross"
    )
    parameter: dict[str, Any] = Field({}, description="by name, more values to cross with the grid")
    jobs: int | None = Field(None, ge=1, description="runs at once; at most one for each CPU")
    no_cache: bool = Field(False, description="neither read nor fill the run cache")


class Audit(RunRequest):
    """Watch a clean run of any notebook for steps that raise no error and may be wrong, such as a join that repeats
    rows, and try whether each moves an answer. Nothing is changed. Returns `findings`, each with its `kind`, `cell`,
    `message` and `moves`. Tell the user of those that have `moves` or are not `checked`, unless they are `accepted`.
    Only the user can accept one."""

    reads, writes = ("notebook", "data"), None

    notebook: str


class TurnRequest(ToolRequest):
    """A command of a turn whose author is the client."""

    command: ClassVar[Command]
    reads: ClassVar[tuple[str, ...]] = ()
    writes = "notebook"

    notebook: str = Field(description="the notebook (.ipynb)")

    def arguments(self, root: Path) -> dict[str, Any]:
        """Return the arguments as the notebook's background process takes them."""
        return self.model_dump(exclude={"notebook", "wait"})


class _Waiting(TurnRequest):
    wait: float | None = Field(
        None, ge=0, allow_inf_nan=False, description="seconds after which to return as `running`; the work goes on"
    )


class _Submission(_Waiting):
    plan: str | None = Field(None, description="a sentence that tells the reader what this does")
    parameters: str | list[str] | dict[str, Any] = Field(
        "", description='new values that someone may want to change, as Python lines such as region = "EMEA"'
    )

    def arguments(self, root: Path) -> dict[str, Any]:
        given = self.parameters
        lines = parameter_cells.lines(given) if isinstance(given, dict) else "\n".join(listed(given))
        return super().arguments(root) | {"parameters": lines}


class Open(_Waiting):
    """Start a turn, in which you answer the user's question by writing a notebook with `step` and `answer`. An
    existing notebook gets one more turn. Read all of `output`: the rules, the loaded tables, and earlier cells with
    their ids."""

    command, reads = "open", ("data",)

    question: str = Field(description="in the user's own words")
    data: Paths = Field([], description="tables, workbooks, databases or folders to load; the first table is `df`")
    privacy: Literal["values", "schema"] | None = Field(None, description="schema: you are shown no value")
    seed: int | None = Field(None, description="the seed of a new notebook")
    proof: Literal["auto", "always", "never"] | None = Field(None, description="when to end with a clean run")
    max_steps: int | None = Field(None, description=f"steps in the turn, failed ones included{_LOWER}")
    cell_timeout: Seconds | None = Field(None, description=f"seconds that a cell may run{_LOWER}")

    def arguments(self, root: Path) -> dict[str, Any]:
        return super().arguments(root) | {"data": [str(root / each) for each in listed(self.data)]}


class Step(_Submission):
    """Run code in the open turn's sandbox, as a new cell. Variables stay between steps. Returns `status` (ok, failed
    or refused), `cell` (its id), `output`, and figures as images. A step that fails is undone, so send all of it again,
    mended. All that the answer rests on must be a step that is not `scratch`. To correct a step, replace it."""

    command = "step"

    code: str
    kind: Literal["python", "sql", "bash", "retract"] | None = Field(
        None, description="sql is DuckDB over the tables, with $name for a parameter; retract takes cell ids as `code`"
    )
    replace: str | None = Field(
        None,
        description="the id of the cell whose place this takes, or `parameters` to change their values with `code`; "
        "what depends on it runs again",
    )
    scratch: bool = Field(False, description="only look: keep no cell, variable or file, and use up no step")


class Answer(_Submission):
    """End the turn with an answer, which is checked and then proved by a clean run. `text` is markdown with Python
    expressions, and is filled in again whenever the data changes. Never type a number or a name from the data: use a
    field, {{ totals.idxmax() }} or {{ totals.max():,.2f }}. A field may also be a DataFrame or a figure. Words that
    compare ("rose", "highest") must follow the data: choose them with {% if a > b %}rose{% else %}fell{% endif %}, or
    guard them with {% claim p < 0.05 %}significant{% endclaim %}. {% for x in xs %}…{% endfor %} repeats. If `status`
    is sent-back, do what `reason` says and answer again. Otherwise give the user `answer`, `verdict` (only reproduced
    is proved), and any `findings`, `unsupported_numbers`, `false_claims`, `unchecked_claims`, `input_changes` and
    `doubts`."""

    command = "answer"

    text: str
    kind: Literal["answer", "ask", "unanswerable", "intended"] | None = Field(
        None,
        description="ask: the question is unclear; unanswerable: the data can't answer it; "
        "intended: why the audit's findings are right as they are",
    )
    replace: str | None = Field(None, description="the id of an earlier answer that this rewords")


class Undo(_Waiting):
    """Take back the last step, or stop a command that is still running. After the answer, or with no step
    left, take back the whole turn."""

    command = "undo"


class Wait(_Waiting):
    """Get the result of a command that has returned as `running`."""

    command = "wait"


class Close(TurnRequest):
    """End the notebook's kernel now, and any command that runs in it. An open turn can still go on later."""

    command = "close"


REQUESTS: dict[str, type[ToolRequest]] = {each.command: each for each in (Open, Step, Answer, Undo, Wait, Close)}
REQUESTS |= {"ask": Ask, "record": Record, "replay": Replay, "batch": Batch, "audit": Audit}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def parse(name: str, arguments: Mapping[str, Any]) -> ToolRequest:
    """Check a client's arguments. A name may be spelt as its flag, and null means not given."""
    if name not in REQUESTS:
        raise InputError("usage", f"There is no tool {clip(name, 80)!r}. Call one of: {', '.join(REQUESTS)}.")
    kind = REQUESTS[name]
    pairs = [(_own_name(key, kind), value) for key, value in arguments.items() if value is not None]
    if len(dict(pairs)) < len(pairs):
        raise InputError("usage", "An argument is given under two names. Remove one of them.")
    try:
        return kind.model_validate(dict(pairs))
    except ValidationError as error:
        faults = {str(each["loc"][0]): each["msg"] for each in reversed(error.errors())}
        found = "; ".join(f"{key}: {fault}" for key, fault in faults.items())
        raise InputError("usage", f"Wrong arguments for {name}. {found}. See the tool's input schema.") from None


def _own_name(key: str, kind: type[ToolRequest]) -> str:
    name = key.lstrip("-").replace("-", "_")
    name = kind.aliases.get(name, name)
    if name in kind.model_fields:
        return name
    if name.startswith(_USERS_OWN):
        raise InputError("usage", f"{clip(key, 80)} is the user's own choice: no client can set it. Leave it out.")
    known = ", ".join(kind.model_json_schema()["properties"])
    raise InputError("usage", f"There is no argument {clip(key, 80)!r}. The arguments are: {known}.")
