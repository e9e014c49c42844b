"""Filters one tag, and writes what stays in a form that every parser reads alike."""

import html
import re

from . import allowlist

# Scans from different `<` can overlap only in different quoting states, so matching stays linear.
TAG = re.compile(r"""<(/?)([a-zA-Z][^\s/<>"']*+)((?:[^<>"']++|"[^"]*+"|'[^']*+'){0,400})>""")

_ATTRIBUTE = re.compile(r"""([^\s/="']++)(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|([^\s"']*+)))?""")
_STRICT = re.compile(
    r"""(?:[ \t\r\n]++[\w:-]++(?:[ ]*+=[ ]*+(?:"[^"<>]*+"|'[^'<>]*+'|[\w#%.-]++(?!/)))?)*[ \t\r\n]*+/?""",
    re.ASCII,
)
_UNUSUAL_ENTITY = re.compile(r"&(?!(?:amp|lt|gt|quot|apos|#39|#x27|#34);)")
# Nearly all style attributes: no escape, string or comment, and no function that could load.
_PLAIN_STYLE = re.compile(r"(?:[\w \t\r\n:;,.#%!-]++|(?<=rgb)\([\d ,.%]*+\)){0,200}", re.ASCII)
_STYLE_TO_PARSE = re.compile(r"position|behavior|binding", re.IGNORECASE)
_PLAIN_PAINT = re.compile(r"[\w#]*+|url\(#[\w-]++\)", re.ASCII)
_LOADING = ("src", "srcset", "poster", "background", "href", "xlink:href")


def clean_tag(tag: re.Match[str]) -> tuple[str, bool]:
    """Return the tag as it may stay, and whether a script or a resource was removed from it."""
    closing, name, rest = tag.groups()
    element = name.lower()
    if not name.isascii() or (element not in allowlist.ELEMENTS and element != "style"):
        return "", element in allowlist.ACTIVE_ELEMENTS
    if closing:
        return (f"</{name}>" if rest.strip(" \t\r\n") else tag[0]), False
    given = [(found[1], found[2] or found[3] or found[4] or "") for found in _ATTRIBUTE.finditer(rest)]
    kept = [(key, _clean_value(element, key.lower(), value) if key.isascii() else None) for key, value in given]
    if kept == given and _STRICT.fullmatch(rest):
        return tag[0], False
    written = "".join(f' {key}="{_quote(value)}"' for key, value in kept if value is not None)
    lost = any(value is None and (key.lower() in _LOADING or key.lower()[:2] == "on") for key, value in kept)
    return f"<{name}{written}{'/' if rest.endswith('/') else ''}>", lost


def _clean_value(element: str, attribute: str, value: str) -> str | None:
    if attribute == "style":
        return _clean_style(value)
    return value if _may_stay(element, attribute, value) else None


def _may_stay(element: str, attribute: str, value: str) -> bool:
    if attribute in ("class", "id", "for"):
        return not allowlist.borrows_interface(value)
    if attribute in ("href", "xlink:href"):
        if element == "a":
            return allowlist.is_link(value)
        return allowlist.is_embedded_image(value) if element == "image" else value.startswith("#")
    if attribute == "src":
        return allowlist.is_embedded_image(value) if element == "img" else allowlist.is_embedded_recording(value)
    if attribute in allowlist.PAINTS:
        return _PLAIN_PAINT.fullmatch(value) is not None or _is_safe_paint(attribute, value)
    if attribute in ("name", "download"):
        # On other elements, a name replaces that property of `document`.
        return element in ("a", "input", "details")
    if attribute == "type" and element == "input":
        # The browser would fill in a saved password.
        return value.lower() in ("checkbox", "radio", "text", "button", "range", "number")
    return allowlist.is_inert(attribute)


def is_plain_style(value: str) -> bool:
    return _PLAIN_STYLE.fullmatch(value) is not None and not _STYLE_TO_PARSE.search(value)


def _clean_style(value: str) -> str | None:
    if is_plain_style(value):
        return value
    if _UNUSUAL_ENTITY.search(value):
        return None
    from . import css

    given = html.unescape(value)
    kept = css.clean_declarations(given)
    return value if kept == given else html.escape(kept) or None


def _is_safe_paint(attribute: str, value: str) -> bool:
    from . import css

    return "&" not in value and css.is_safe_value(attribute, value)


def _quote(value: str) -> str:
    return value.replace('"', "&quot;").replace("<", "&lt;").replace(">", "&gt;")
