"""The served tools and their arguments. A client can set only what is named here."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.json_schema import SkipJsonSchema

from modelnb.config.settings import MODES
from modelnb.errors import InputError
from modelnb.text import clip

_LOWER = "; at most the user's own setting"
_USERS_OWN = ("base_url", "api_key", "scheduler", "python", "allow", "network", "env", "sandbox", "tools")
Paths = str | list[str]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class ToolRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
    aliases: ClassVar[Mapping[str, str]] = {}
    # The arguments that may name files, and the one of them that is written to.
    reads: ClassVar[tuple[str, ...]]
    writes: ClassVar[str]

    data: Paths = Field([], description="files or folders that the code may read")
    cell_timeout: Seconds | None = Field(None, description=f"seconds that a cell may run{_LOWER}")

    def paths(self) -> list[str]:
        given = (getattr(self, name) for name in (*self.reads, self.writes))
        return [each for value in given for each in listed(value) if isinstance(each, str)]

    def with_paths(self, change: Callable[[str], str]) -> Self:
        def changed(value: object) -> object:
            if isinstance(value, list):
                return [changed(each) for each in value]
            return change(value) if isinstance(value, str) else value

        return self.model_copy(update={name: changed(getattr(self, name)) for name in (*self.reads, self.writes)})

    @property
    def written(self) -> str | None:
        path: str | None = getattr(self, self.writes)
        return path


class Ask(ToolRequest):
    """Have a model answer a question about data by writing a Jupyter notebook, which runs in a sandbox and is then
    proved by a clean run. Returns `status`, `answer`, `notebook`, `verdict` and `unsupported_numbers`. Pass on its
    `false_claims`, `unchecked_claims`, `input_changes` and `doubts` with the answer."""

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


class Record(ToolRequest):
    """Run a notebook once without a model, with other parameters if any are given, and save the run as a notebook that
    replays. Returns `notebook`, `changed` (the cells whose outputs differ), `input_changes` and `doubts`."""

    aliases = {"parameters": "parameter"}
    reads, writes = ("notebook", "data"), "output"

    notebook: str
    output: str = Field(description="where to save the recorded notebook (.ipynb)")
    parameter: dict[str, Any] = Field({}, description="by name, one value for each parameter to change")


class Replay(ToolRequest):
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


class Batch(ToolRequest):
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


REQUESTS: dict[str, type[ToolRequest]] = {"ask": Ask, "record": Record, "replay": Replay, "batch": Batch}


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
