"""Filters style sheets and style attributes, so that they load nothing and stay inside the output."""

import re
from collections.abc import Iterator
from typing import Any

import tinycss2

from .allowlist import CSS_FUNCTIONS, PAINTS, is_embedded_image

Node = Any  # tinycss2 has no type annotations

# HTML outputs and widgets, but not Markdown cells, input prompts or dialogs. `:where` adds no specificity.
SCOPE = ":where(.jp-RenderedHTML, .output_html, .jupyter-widgets)"
MAX_DEPTH = 16

_SCOPED = re.compile(re.escape(SCOPE) + r" (?:> )?[\w.#*:\[]")
_PANDAS = re.compile(r"(?:\.dataframe|#T_[\w-]++)(?![^\s.:>])")
_SELECTOR_START = re.compile(r"[\w.#*:\[]")
_POSITIONS = ("static", "relative", "absolute", "sticky", "-webkit-sticky")
_SCRIPTING = ("behavior", "-moz-binding")
# Inside <svg>, the content of <style> is read as markup.
_MARKUP = re.compile(r"<(?=[^\s=])|&(?=\S)")


def clean_sheet(css: str, *, confine: bool) -> str:
    """Filter a sheet, or return it as it is if all may stay. With `confine`, selectors match only inside outputs."""
    rules = tinycss2.parse_stylesheet(css)
    if not _is_shallow(rules):
        return ""
    kept = [_rule(rule, confine) for rule in rules]
    if any(text is not None for text in kept):
        css = _join(rules, kept)
    return _MARKUP.sub(lambda found: f"\\{ord(found[0]):x} ", css)


def clean_declarations(css: str) -> str:
    nodes = tinycss2.parse_component_value_list(css)
    kept = _declarations(nodes) if _is_shallow(nodes) else ""
    return css if kept is None else kept


def is_safe_value(name: str, value: str) -> bool:
    nodes = tinycss2.parse_component_value_list(value)
    return _is_shallow(nodes) and _is_safe(name, nodes)


def _rule(rule: Node, confine: bool) -> str | None:
    """Return the text to put in the rule's place, or None if it may stay as it is."""
    if rule.type in ("whitespace", "comment"):
        return None
    if rule.type == "error" or rule.content is None or not _is_well_formed(rule.prelude):
        return ""
    if rule.type == "at-rule":
        return _group(rule, confine) if rule.lower_at_keyword in ("media", "supports") else ""
    selectors = _confined(rule.prelude) if confine else None
    body = _declarations(rule.content)
    if selectors is None and body is None:
        return None
    if selectors == "":
        return ""
    body = tinycss2.serialize(rule.content) if body is None else body
    return f"{selectors or tinycss2.serialize(rule.prelude)}{{{body}}}"


def _group(rule: Node, confine: bool) -> str | None:
    rules = tinycss2.parse_rule_list(rule.content)
    kept = [_rule(inner, confine) for inner in rules]
    if all(text is None for text in kept):
        return None
    return f"@{rule.lower_at_keyword}{tinycss2.serialize(rule.prelude)}{{{_join(rules, kept)}}}"


def _join(rules: list[Node], kept: list[str | None]) -> str:
    return "".join(rule.serialize() if text is None else text for rule, text in zip(rules, kept, strict=True))


def _confined(prelude: list[Node]) -> str | None:
    groups: list[list[Node]] = [[]]
    for node in prelude:
        if node == ",":
            groups.append([])
        else:
            groups[-1].append(node)
    selectors = [tinycss2.serialize(group).strip(" \t\n") for group in groups]
    confined = [_confine(selector) for selector in selectors]
    return None if confined == selectors and all(confined) else ", ".join(filter(None, confined))


def _confine(selector: str) -> str:
    """Make a selector start inside an output. It then ends there too: combinators lead only down and sideways."""
    if _PANDAS.match(selector) or _SCOPED.match(selector):
        return selector
    if selector in (":root", "html", "body"):
        return f"{SCOPE} > *"
    return f"{SCOPE} {selector}" if _SELECTOR_START.match(selector) else ""


def _declarations(nodes: list[Node]) -> str | None:
    found = tinycss2.parse_blocks_contents(nodes, skip_comments=True, skip_whitespace=True)
    kept = [node for node in found if node.type == "declaration" and _is_safe(node.lower_name, node.value)]
    return None if len(kept) == len(found) else "; ".join(node.serialize() for node in kept)


def _is_safe(name: str, value: list[Node]) -> bool:
    if name in _SCRIPTING or not _is_well_formed(value):
        return False
    if name == "position":
        return tinycss2.serialize(value).strip().lower() in _POSITIONS
    return all(_loads_nothing(name, node) for node in _walk(value))


def _loads_nothing(name: str, node: Node) -> bool:
    if node.type == "url":
        return _is_local(name, node.value)
    if node.type == "function" and node.lower_name == "url":
        return all(
            part.type == "whitespace" or (part.type == "string" and _is_local(name, part.value))
            for part in node.arguments
        )
    if node.type == "function":
        return node.lower_name in CSS_FUNCTIONS
    return node.type not in ("{} block", "at-keyword")


def _is_local(name: str, url: str) -> bool:
    # As a paint, an embedded SVG would be opened as a document and not as an image.
    return url.startswith("#") if name in PAINTS else is_embedded_image(url)


def _is_well_formed(nodes: list[Node]) -> bool:
    return all(node.type != "error" for node in _walk(nodes))


def _walk(nodes: list[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from _walk(_children(node))


def _is_shallow(nodes: list[Node]) -> bool:
    """Return whether the nesting is within the limit. Check this first, since all else here is recursive."""
    for _ in range(MAX_DEPTH):
        nodes = [child for node in nodes for child in _children(node)]
    return not nodes


def _children(node: Node) -> list[Node]:
    if node.type in ("qualified-rule", "at-rule"):
        return [*node.prelude, *(node.content or ())]
    if node.type == "function":
        return list(node.arguments)
    return list(node.content) if node.type.endswith("block") else []
