"""The manual's code blocks, and a shell that runs them as a reader would."""

import os
import re
import subprocess
from pathlib import Path

from markdown_it import MarkdownIt

from support import BIN

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text())


def blocks(page):
    return [token.content for token in tokens(page) if token.type in ("fence", "code_block")]


def block(page, opening):
    [found] = [text for text in blocks(page) if text.startswith(opening)]
    return found


def inline(page, *types):
    return [child for token in tokens(page) for child in token.children or () if child.type in types]


def code_in(page):
    """Each piece of inline code, and each line of a block."""
    return [*(each.content for each in inline(page, "code_inline")), *"".join(blocks(page)).splitlines()]


def shell(text, stdin=""):
    """Each line must exit with 0, or as its comment `# exits N` says. Returns what each printed."""
    printed = []
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    for line in text.splitlines():
        done = subprocess.run(["bash", "-c", line], input=stdin, env=environment, capture_output=True, text=True)
        expected = re.search(r"# exits (\d+)", line)
        assert done.returncode == (int(expected[1]) if expected else 0), f"{line}\n{done.stdout}{done.stderr}"
        printed.append(done.stdout + done.stderr)
    return printed
