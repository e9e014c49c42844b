"""HTML and SVG without what a library makes up anew on each run."""

import re

from .images import decoded_base64, fingerprint

# An element that is never closed runs to the end, so no part of the text is searched twice.
_UNSEEN = re.compile(r"(?s)<!--.*?(?:-->|\Z)|<metadata>.*?(?:</metadata>|\Z)")
_CODE = re.compile(r"(?si)<(script|style)\b.*?(?:</\1>|\Z)|<[a-z][^<>]*+>")
_ID = re.compile(r"""\sid=\\?["']([^"'<>\s\\]++)""")
_GENERATED = re.compile(
    r"""(?x)
      [0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}        # xarray, plotly, old Styler
    | (?<![0-9a-z])[0-9a-f]{32}(?![0-9a-z])                    # altair, folium
    | \bT_[0-9a-f]{5}(?![0-9a-z])                              # Styler
    | \bsk-(?:container|estimator)-id-\d++                     # scikit-learn
    | \b(?:[pmh]|(?:Im_)?image|C[0-9a-f]{1,6}_[0-9a-f]{1,6}_)[0-9a-f]{10}\b   # matplotlib
    """
)
_EMBEDDED = re.compile(r"data:image/(?:png|jpeg|gif|webp|bmp);base64,((?>(?:[A-Za-z0-9+/=\s]++|&#10;)+))(?=[\"')])")


def masked_markup(text: str) -> str:
    text = _UNSEEN.sub(_kept_if_unclosed, text.replace("\r\n", "\n"))
    text = _EMBEDDED.sub(_pixels, text)
    names: dict[str, str] = {}
    for code in _CODE.finditer(text):
        for value in _ID.findall(code[0]):
            for generated in _GENERATED.findall(value):
                names.setdefault(generated, f"id…{len(names)}")
    if not names:
        return text
    # Text that the reader sees is never renamed, even where it repeats an id.
    return _CODE.sub(lambda code: _GENERATED.sub(lambda name: names.get(name[0], name[0]), code[0]), text)


def _kept_if_unclosed(match: re.Match[str]) -> str:
    return "" if match[0].endswith(("-->", "</metadata>")) else match[0]


def _pixels(match: re.Match[str]) -> str:
    content = decoded_base64(match[1].replace("&#10;", ""))
    return match[0] if content is None else f"data:{fingerprint(content)}"
