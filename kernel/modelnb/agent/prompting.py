"""The templates in prompts/."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from modelnb.model import Message

_PROMPTS = Path(__file__).with_name("prompts")


def render(name: str, /, **values: object) -> str:
    text: str = _templates().get_template(f"{name}.md").render(**values)
    return text.strip("\n")


def examples() -> list[Message]:
    parts = re.split(r"(?m)^=== (\w+)\n", (_PROMPTS / "examples-small.md").read_text())[1:]
    return [Message(role, text.strip()) for role, text in zip(parts[::2], parts[1::2], strict=True)]


@cache
def _templates() -> Any:
    import jinja2

    loader = jinja2.FileSystemLoader(_PROMPTS)
    return jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True)
