"""The parser of an answer's markdown, with its fields, branches, loops, claims and pictures."""

import ast
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple, Optional, Union

MAX_FIELD_LENGTH, MAX_DEPTH = 1000, 20
# The start of a field or a tag, or a whole picture with its title and its path.
OPENING = r"\{[{%]|!\[([^\]\n]{0,300})\]\(([^:/()\n][^:()\n]{0,300}\.(?i:png|jpe?g|gif))\)"
TAGS = "`if`, `elif`, `else`, `endif`, `for`, `endfor`, `claim` and `endclaim`"


class Field(NamedTuple):
    """A `{{ expression:style }}`."""

    expression: str
    style: str = ""
    line: int = 1


class Tag(NamedTuple):
    """A `{% word expression %}`. The expression of a `for` is a generator of the values of its `names`."""

    word: str
    expression: str
    names: tuple[str, ...]
    line: int


class Picture(NamedTuple):
    """A `![title](path)` of a local file. Both may hold fields."""

    title: list["Node"]
    path: list["Node"]
    line: int


class Block(NamedTuple):
    """An `if`, a `for` or a `claim`: each of its tags but the last, with what follows that tag."""

    branches: list[tuple[Tag, list["Node"]]]


Token = Union[str, Field, Tag, Picture]
Node = Union[str, Field, Picture, Block]


def parse(template: str) -> list[Node]:
    """Return the template's nodes. Raises ValueError, which names the line and the fix."""
    top: list[Node] = []
    opened: list[Block] = []
    for token in trimmed(list(tokens(template))):
        body = opened[-1].branches[-1][1] if opened else top
        if not isinstance(token, Tag):
            body.append(token)
        elif token.word in ("if", "for", "claim"):
            opened.append(Block([(token, [])]))
            body.append(opened[-1])
            if len(opened) > MAX_DEPTH:
                raise mistake(token.line, f"blocks are nested more than {MAX_DEPTH} deep. Compute more in a step")
        else:
            continue_block(opened, token)
    if opened:
        tag = opened[-1].branches[0][0]
        raise mistake(tag.line, f"`{{% {tag.word} %}}` is never closed. Add `{{% end{tag.word} %}}`")
    return top


def continue_block(opened: list[Block], tag: Tag) -> None:
    if not opened:
        raise mistake(tag.line, f"`{{% {tag.word} %}}` belongs to no open block. Remove it, or open one above it")
    first, last = opened[-1].branches[0][0], opened[-1].branches[-1][0]
    if tag.word == f"end{first.word}":
        opened.pop()
    elif last.word != "else" and (first.word, tag.word) in (("if", "elif"), ("if", "else"), ("for", "else")):
        opened[-1].branches.append((tag, []))
    else:
        fix = f"Close the `{first.word}` of line {first.line} with `{{% end{first.word} %}}` first"
        raise mistake(tag.line, f"`{{% {tag.word} %}}` can't stand here. {fix}")


def walk(nodes: list[Node], local: tuple[str, ...] = ()) -> Iterator[tuple[Union[str, Field, Tag], tuple[str, ...]]]:
    """Yield the words, fields and tags of all branches, each with the names that the loops around it set."""
    for node in nodes:
        if isinstance(node, Block):
            for tag, body in node.branches:
                yield tag, local
                yield from walk(body, (*local, *tag.names, "loop") if tag.word == "for" else local)
        elif isinstance(node, Picture):
            yield from walk([each for each in (*node.title, *node.path) if isinstance(each, Field)], local)
        else:
            yield node, local


def tokens(template: str, line: int = 1) -> Iterator[tuple[Token, str]]:
    """Yield each token with its text. Together the texts are the template."""
    place = 0
    opening = re.compile(OPENING)
    while found := opening.search(template, place):
        words = template[place : found.start()]
        yield words, words
        line += words.count("\n")
        if found[0] == "{{":
            token, place = field_at(template, found.end(), line)
        elif found[0] == "{%":
            token, place = tag_at(template, found.end(), line)
        else:
            title, path = ([each for each, _ in tokens(text, line)] for text in found.groups())
            if any(isinstance(each, Tag) for each in (*title, *path)):
                raise mistake(line, "a picture can hold only words and fields. Put the block around it")
            token, place = Picture(title, path, line), found.end()  # type: ignore[arg-type]
        yield token, template[found.start() : place]
        line += template.count("\n", found.start(), place)
    yield template[place:], template[place:]


def trimmed(found: list[tuple[Token, str]]) -> list[Token]:
    """Drop the lines that hold only a tag, and the white space beside `{%-` and `-%}`. Every other token is words."""
    words = [text for _, text in found[::2]]
    kept = list(words)
    for index, (token, text) in enumerate(found[1::2]):
        if not isinstance(token, Tag):
            continue
        _, start, indent = words[index].rpartition("\n")
        rest, end, _ = words[index + 1].partition("\n")
        if (start or index == 0) and (end or index + 2 == len(words)) and not (indent + rest).strip():
            kept[index] = kept[index].rstrip(" \t")
            kept[index + 1] = kept[index + 1][len(rest + end) :]
        if text.startswith("{%-"):
            kept[index] = kept[index].rstrip()
        if text.endswith("-%}"):
            kept[index + 1] = kept[index + 1].lstrip()
    return [each for index, (token, _) in enumerate(found) if (each := token if index % 2 else kept[index // 2]) != ""]


def field_at(template: str, start: int, line: int) -> tuple[Token, int]:
    """Return a field and its end. Braces and colons are also Python's, so the shortest valid expression wins."""
    window = template[start : start + MAX_FIELD_LENGTH]
    for closing in re.finditer(r"(?=\}\})", window):
        text = window[: closing.start()].strip()
        for colon in [len(text), *(place for place, mark in enumerate(text) if mark == ":")]:
            if tree := tree_of(text[:colon]):
                return Field(ast.unparse(tree), text[colon + 1 :].strip(), line), start + closing.start() + 2
    shown = window.partition("}}")[0][:60]
    fix = "write `{{ expression }}` or `{{ expression:format }}`, in Python"
    raise mistake(line, f"`{{{{{shown}}}}}` is not a field: {fix}")


def tag_at(template: str, start: int, line: int) -> tuple[Token, int]:
    window = template[start : start + MAX_FIELD_LENGTH]
    for closing in re.finditer("%}", window):
        text = window[: closing.start()].removeprefix("-").removesuffix("-").strip().removesuffix(":")
        word, rest = re.findall(r"(?s)\A(\w*)\s*(.*)", text)[0]
        if word in ("else", "endif", "endfor", "endclaim") and not rest:
            return Tag(word, "", (), line), start + closing.end()
        if word in ("if", "elif", "claim") and (tree := tree_of(f"({rest}\n)" if rest else "")):
            return Tag(word, ast.unparse(tree), (), line), start + closing.end()
        if word == "for" and isinstance(loop := tree_of(f"(0 for {rest}\n)"), ast.GeneratorExp):
            targets = (node for each in loop.generators for node in ast.walk(each.target))
            names = tuple(dict.fromkeys(node.id for node in targets if isinstance(node, ast.Name)))
            loop.elt = ast.List([ast.Name(name, ast.Load()) for name in names], ast.Load())
            return Tag(word, ast.unparse(loop), names, line), start + closing.end()
    shown = window.partition("%}")[0][:60]
    fix = f"the tags are {TAGS}, with Python as in `{{% if x > 0 %}}` or `{{% for name, x in totals.items() %}}`"
    raise mistake(line, f"`{{%{shown}%}}` is not a tag: {fix}")


def tree_of(text: str) -> Optional[ast.expr]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text.strip(), mode="eval")
            # The parser alone lets `yield` pass.
            compile(tree, "field", "eval")
            return tree.body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def mistake(line: int, text: str) -> ValueError:
    return ValueError(f"In line {line} of the answer, {text}")
