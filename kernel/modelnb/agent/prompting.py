"""Filling in the templates in prompts/."""

from functools import cache
from pathlib import Path
from typing import Any


def render(name: str, /, **values: object) -> str:
    text: str = _templates().get_template(f"{name}.md").render(**values)
    return text.strip("\n")


@cache
def _templates() -> Any:
    import jinja2

    loader = jinja2.FileSystemLoader(Path(__file__).with_name("prompts"))
    return jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True)
