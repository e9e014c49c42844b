"""`modelnb tools`: list the host tools, with what the model is told about them."""

import argparse
import contextlib
import textwrap
from pathlib import Path

from modelnb.config import config_file
from modelnb.tools.toolbox import Toolbox

from .printing import show, show_json, tell


def run(arguments: argparse.Namespace) -> int:
    with contextlib.closing(Toolbox(Path.cwd())) as toolbox:
        listing = toolbox.listing()
    if arguments.json:
        names = ("name", "description", "effect", "schema")
        tools = [{name: getattr(tool, name) for name in names} for tool in listing.tools]
        show_json({"tools": tools, "context": listing.context, "problems": listing.problems})
    else:
        for tool in listing.tools:
            show(f"{tool.signature()}  [{tool.effect}]\n{textwrap.indent(tool.description, '    ')}".rstrip())
        for text in listing.context:
            show(f"\n{text}")
    for problem in listing.problems:
        tell(problem)
    if not listing.tools and not listing.problems:
        tell(f"No tool is enabled. They are named in {config_file()}; see docs/tools.md.")
    return 3 if listing.problems else 0
