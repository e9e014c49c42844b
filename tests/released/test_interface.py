"""The first promise: a program that follows the manual keeps working.

`interface.txt` lists the commands, flags, keys, settings and Python names that the manual shows. Each must still be in
the code, and each that the manual comes to show must be added. What the manual doesn't show may change freely.
"""

import argparse
import ast
import dataclasses
import functools
import inspect
import json
import re
import shutil
import tomllib
import typing
from pathlib import Path

import pytest

import modelnb
from manual import PAGES, code_in
from modelnb import pytest_plugin
from modelnb.cli import INTERRUPTED
from modelnb.cli.arguments import parser
from modelnb.cli.mcp.requests import REQUESTS
from modelnb.config import settings
from modelnb.notebook import questions
from modelnb.relay.magics import HELP
from scripted import ScriptedModel
from support import answer, fence, flags, python, write_notebook

LIST = Path(__file__).with_name("interface.txt")
ROOT = Path(__file__).parents[2]
PACKAGE = Path(modelnb.__file__).parent
DEFINITIONS = json.loads((PACKAGE / "notebook" / "schema.json").read_text())["definitions"]
# Their keys are the user's own names.
OPEN_TABLES = ("counts", "parameters", "fields", "scraps", "schema", "request")


@functools.cache
def words_of_the_manual():
    """A flag also shows its keyword: the manual says that the functions take the commands' options."""
    pages = (page for page in PAGES if page not in ("docs/architecture.md", "docs/measurements.md"))
    return set(re.findall(r"\w+", " ".join(each for page in pages for each in code_in(page)).replace("-", "_")))


def is_shown(line):
    """Whether the manual has the name that a line is about: its choice, or else the last name in its subject."""
    kind, _, rest = line.partition(" ")
    # Metadata is stored, so the second promise keeps it. A summary's columns are partly the user's own names.
    if kind in ("exit", "metadata", "summary.csv"):
        return True
    subject = (
        rest.partition(": ")[2]
        if kind == "json"
        else re.split(r": |, | keyword| at \d| argument | required| extends| returns", rest)[0]
    )
    name = re.findall(r"\w+", subject.replace("--", " ").replace(" -", " ").replace("-", "_"))[-1]
    return not {name, f"_{name}", f"__{name}"}.isdisjoint(words_of_the_manual())


def assert_listed(kind, found):
    found = {f"{kind} {line}" for line in found}
    listed = {line for line in LIST.read_text().splitlines() if line.startswith(f"{kind} ")}
    parts = {
        "Promised, and now gone or changed. Restore it, or give the upgrade step in CHANGELOG.md": listed - found,
        f"Shown in the manual. Add it to {LIST.name}": set(filter(is_shown, found - listed)),
    }
    if faults := ["\n".join([f"{title}:", *sorted(lines)]) for title, lines in parts.items() if lines]:
        pytest.fail("\n\n".join(faults), pytrace=False)


def test_the_manual_shows_all_that_is_promised():
    assert [line for line in LIST.read_text().splitlines()[1:] if not is_shown(line)] == []


def choices_in(hint):
    if typing.get_origin(hint) is typing.Literal:
        return list(typing.get_args(hint))
    return [choice for inner in typing.get_args(hint) for choice in choices_in(inner)]


def function_lines(name, function):
    yield f"{name}()"
    hints = typing.get_type_hints(function)
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        how = "keyword" if each.kind is each.KEYWORD_ONLY else f"at {place}"
        yield f"{name}({each.name}) {how}, " + ("required" if each.default is each.empty else f"= {each.default!r}")
        yield from (f"{name}({each.name}) may be {choice}" for choice in choices_in(hints.get(each.name)))
    if (result := hints.get("return")) in [getattr(modelnb, each) for each in modelnb.__all__]:
        yield f"{name}() returns {result.__name__}"


def class_lines(name, kind):
    yield name
    if issubclass(kind, Exception):
        yield f"{name} extends {kind.__base__.__name__}, exit code {kind.exit_code}"
        yield from (f"{name}.{each}" for each in vars(kind("code", "message")))
        return
    hints = typing.get_type_hints(kind)
    if not dataclasses.is_dataclass(kind):
        methods = {member: each for member, each in vars(kind).items() if not member.startswith("_")}
        yield from (line for member, each in methods.items() for line in function_lines(f"{name}.{member}", each))
        return
    for member in {each.name for each in dataclasses.fields(kind)} | vars(kind).keys():
        if not member.startswith("_"):
            yield f"{name}.{member}" + "()" * inspect.isfunction(vars(kind).get(member))
            yield from (f"{name}.{member} may be {choice}" for choice in choices_in(hints.get(member)))


def test_python():
    lines = []
    for name in dir(modelnb):
        value = getattr(modelnb, name)
        describe = class_lines if inspect.isclass(value) else function_lines if callable(value) else None
        lines += describe(name, value) if describe else [name]
    assert_listed("python", lines)


def command_lines(command):
    yield command.prog
    positional = [action for action in command._actions if not action.option_strings]
    for action in command._actions:
        if isinstance(action, argparse._SubParsersAction):
            yield from (line for inner in action.choices.values() for line in command_lines(inner))
        elif not isinstance(action, argparse._HelpAction):
            shape = {None: "one value", 0: "switch", 2: "two values", "?": "one value or none", "+": "values"}[
                action.nargs
            ]
            shape += ", repeatable" * isinstance(action, argparse._AppendAction)
            shape += ", required" * bool(action.option_strings and action.required)
            shape += f", = {action.default}" * (action.default not in (None, False, [], argparse.SUPPRESS))
            for name in action.option_strings or [f"argument {positional.index(action) + 1}"]:
                yield f"{command.prog} {name}: {shape}"
                yield from (f"{command.prog} {name} may be {choice}" for choice in action.choices or ())


def test_commands_and_flags():
    assert_listed("command", command_lines(parser()))


def test_exit_codes():
    codes = {name: getattr(modelnb, name).exit_code for name in modelnb.__all__ if name.endswith("Error")}
    assert_listed("exit", (f"{code} {name}" for name, code in (codes | {"interrupted": INTERRUPTED}).items()))


def error_codes(tree):
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(name), [ast.Constant(str(code)), _, *_]) if name.endswith(("Error", "Failure")):
                yield code


def test_error_codes():
    sources = (path for path in PACKAGE.rglob("*.py") if "guest" not in path.parts)
    assert_listed("error", (code for path in sources for code in error_codes(ast.parse(path.read_bytes()))))


def test_settings():
    lines = [f"mode may be {mode}" for mode in settings.MODES]
    for key, field in settings.SETTINGS.items():
        default = "by the machine" if key in ("sandbox.memory", "keep_memory") else json.dumps(field.default)
        lines.append(f"{key}, {settings.variable_of(key)}, = {default}")
    assert_listed("setting", lines)


def test_magics():
    commands = [" ".join(line.split()[:2]) for line in HELP.splitlines() if line.startswith("%modelnb")]
    assert questions.question_in("%%ask --fresh\nWhy?").fresh
    assert_listed("magic", [*commands, *(f"%%ask {option}" for option in questions._OPTIONS)])


def test_mcp_tools():
    lines = []
    for name, call in REQUESTS.items():
        schema = call.model_json_schema()
        lines += (f"{name}({each})" + " required" * (each in schema["required"]) for each in schema["properties"])
    assert_listed("mcp", lines)


def test_names_that_installers_and_pytest_use():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = [f"extra {name}" for name in project["optional-dependencies"] if name != "dev"]
    points = {"script": project["scripts"], **project["entry-points"]}
    lines += (f"{group} {name}" for group, names in points.items() for name in names)
    options = pytest.Parser(_ispytest=True)
    pytest_plugin.pytest_addoption(options)
    lines += (f"pytest {name}" for option in options.getgroup("modelnb").options for name in option.names())
    assert_listed("package", lines)


def schema_lines(name, schema):
    if "$ref" in schema:
        schema = DEFINITIONS[schema["$ref"].rpartition("/")[2]]
    for key, inner in schema.get("properties", {}).items():
        yield f"{name}.{key}" + " required" * (key in schema.get("required", ()))
        yield from schema_lines(f"{name}.{key}", inner)
    if "items" in schema:
        yield from schema_lines(f"{name}[]", schema["items"])
    yield from (f"{name} may be {each}" for each in schema.get("examples", ()))


def test_metadata_keys():
    assert_listed("metadata", (line for name in ("notebook", "cell") for line in schema_lines(name, DEFINITIONS[name])))


def keys_in(value, path=""):
    if isinstance(value, list):
        yield from (key for each in value for key in keys_in(each, f"{path}[]"))
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}".lstrip(".")
            yield from () if key in OPEN_TABLES else keys_in(inner, f"{path}.{key}")


@pytest.fixture
def keys(cli):
    return lambda *words, **options: list(keys_in(cli(*words, **options)))


def assert_keys(**commands):
    for name, found in commands.items():
        assert_listed(f"json {name.replace('_', '-')}:", found)


def test_json_of_the_commands_that_run_a_notebook(project, keys):
    replies = [fence("parameters", "width = 6") + "\n" + python("area = width**2"), answer("{{ area }}")]
    with ScriptedModel(replies) as model:
        asked = keys("ask", "What is the area?", "-o", "area.ipynb", *flags(model))
    assert_keys(
        ask=asked,
        trace=keys("trace", "--full"),
        replay=keys("replay", "area.ipynb"),
        report=keys("report", "area.ipynb"),
        explain=keys("explain", "area.ipynb"),
        tidy=keys("tidy", "area.ipynb", "-o", "tidy.ipynb"),
        export_training=keys("export", "area.ipynb", "--training"),
        record=keys("record", "area.ipynb", "--in-place"),
        batch=keys("batch", "area.ipynb", "-p", "width", "2", "-o", "out"),
        diff=keys("diff", "area.ipynb", next(Path("out").glob("*/area.ipynb")), code=1),
    )
    assert_listed("summary.csv", Path("out/summary.csv").read_text().splitlines()[0].split(","))


def test_json_of_an_audit(project, keys):
    write_notebook("gaps.ipynb", "import pandas\nprint(pandas.Series([1, 2, None]).sum())")
    assert_keys(audit=keys("audit", "gaps.ipynb", code=1))


def test_json_of_a_coding_agents_commands(project, keys):
    write_notebook("area.ipynb", "width = 6")
    assert_keys(
        turn_open=keys("turn", "open", "area.ipynb", "What is the area?"),
        turn_step=keys("turn", "step", "area.ipynb", "area = width**2"),
        turn_answer=keys("turn", "answer", "area.ipynb", "{{ area }}"),
        turn_undo=keys("turn", "undo", "area.ipynb"),
        turn_close=keys("turn", "close", "area.ipynb"),
        skill=keys("skill"),
    )


def test_json_of_the_other_commands(released, shop, keys, monkeypatch):
    monkeypatch.setenv("MODELNB_TOOLS_MODULES", str(shutil.copy(released / "shop.py", shop.parent)))
    assert_keys(
        failure=keys("record", "missing.ipynb", "--in-place", code=2),
        replay_failure=keys("replay", "missing.ipynb", code=2),
        export=keys("export", "asked.ipynb"),
        export_bundle=keys("export", "asked.ipynb", "--bundle"),
        expand=keys("expand", "answered-in-a-cell.ipynb"),
        cache=keys("cache"),
        notes=keys("notes"),
        tools=keys("tools"),
        allow=keys("allow"),
        config=keys("config", "seed"),
        doctor=keys("doctor"),
    )


def test_json_of_env(project, index, keys):
    index.add("ipykernel")
    write_notebook("pinned.ipynb", '# /// script\n# dependencies = ["ipykernel==1.0"]\n# ///')
    assert_keys(
        env_build=keys("env", "build", "pinned.ipynb"),
        env=keys("env"),
        env_prune=keys("env", "prune"),
        env_forget=keys("env", "forget"),
    )
