"""Rewrites what versions of libraries show differently for the same values. Texts that then agree are `close`.

No digest depends on this module, so it may grow within a format. Each pattern takes linear time.
"""

import re

_SPELLINGS = (
    # NumPy 2 names a scalar's type.
    (r"\bnp\.(?:u?int|float|complex)\d{1,3}\(([^()\n]{1,80}+)\)", r"\1"),
    (r"""\bnp\.(?:str|bytes)_\((b?'[^'\n]{0,1000}+'|b?"[^"\n]{0,1000}+")\)""", r"\1"),
    (r"\bnp\.(True|False)_\b", r"\1"),
    (r"\bnumpy\.(datetime64|timedelta64)\(", r"np.\1("),
    # Names of one kind of value. That `int64` became `object` is a change.
    (r"(\bdtype(?:: |='?))(?:object|str(?:ing)?)\b", r"\1str"),
    (r"(\bdtype(?:: |='?))int32\b", r"\1int64"),
    (r"(\bdtype(?:: |='?)(?:datetime|timedelta)64\[)[mun]?s\b", r"\1ns"),
    (r"(\bCategories \(\d{1,12}, )(?:object|str)\)", r"\1str)"),
    (r"\b(?:U?Int|Float)64Index\(", "Index("),
    (r"<class 'pandas\.core\.(?:frame|series)\.", "<class 'pandas."),
    (r"<(?:matplotlib\.axes\.(?:_subplots\.)?)?AxesSubplot(?: at 0x…|: ?)", "<Axes: "),
    # Python 2 marked a string in a container.
    (r"(?:(?<=[\[({])|(?<=[,:] ))u(?='[^'\n]{0,1000}+'[\]),:}])", ""),
)
_NUMBERS_IN_BRACKETS = re.compile(r"\[(?>(?:[-+\d.,e\s]++|nan|inf|True|False)+)\]")

_FRAME = re.compile(r"""class=["']dataframe\b""")
# Only what pandas and polars write themselves is layout. Any other class or style may be a highlight or a bar.
_ALIGNMENT = r"(?>(?:\s*+(?:text-align|vertical-align|white-space):[\w -]++;?)*)\s*+"
_FRAME_STYLE = re.compile(
    rf"<style\b[^<>]{{0,100}}+>(?>(?:\s*+\.dataframe\b[^<{{}}]*+\{{{_ALIGNMENT}\}})*)\s*+</style>"
)
_LAYOUT = re.compile(r"<(?:table|tr|th)\b[^<>]*+>")
_ATTRIBUTE = re.compile(r"""\s(?:border="\d"|class="dataframe"|style="text-align: \w++;"|h?v?align="\w++")""")
_WRAPPER = re.compile(r"""(?s)<div(?: style="(?>(?:(?:max-height|max-width|overflow):\w++;)+)")?>(.*)</div>""")
_SIZE = re.compile(r"<p>\d++ rows (?:×|&times;|x) \d++ columns</p>")
_BETWEEN_TAGS = re.compile(r"(?<=>)\s++(?=<)")

_WARNING = re.compile(r"([^\n]{1,400}?):\d{1,9}: (\w{0,80}Warning): (.*+)")
_ABOUT_VERSIONS = re.compile(r"Deprecation|Future|Pandas\d")
_MAX_WARNING_LINES = 30


def plain_text(text: str) -> str:
    for pattern, replacement in _SPELLINGS:
        text = re.sub(pattern, replacement, text)
    # NumPy has changed how it pads an array.
    return _NUMBERS_IN_BRACKETS.sub(
        lambda match: "[" + " ".join(match[0][1:-1].replace(",", " , ").split()) + "]", text
    )


def plain_html(text: str) -> str:
    """Drop the layout of a DataFrame's table. A Styler's is kept, since a highlight may be a result."""
    if not _FRAME.search(text):
        return text
    if wrapped := _WRAPPER.fullmatch(text.strip()):
        text = wrapped[1]
    text = _SIZE.sub("", _FRAME_STYLE.sub("", text))
    text = _LAYOUT.sub(lambda tag: _ATTRIBUTE.sub("", tag[0]), text)
    return plain_text(_BETWEEN_TAGS.sub("", text).strip())


def without_warnings(old: str, new: str) -> tuple[str, str]:
    """Take Python's warnings out of two texts of stderr. One whose words have changed stays: it may hold a value."""
    (old_rest, before), (new_rest, after) = split_warnings(old), split_warnings(new)
    changed = {kind for kind, _ in before - after} & {kind for kind, _ in after - before}
    if any(not _ABOUT_VERSIONS.search(kind) for kind in changed):
        return old, new
    return old_rest, new_rest


def split_warnings(text: str) -> tuple[str, set[tuple[str, str]]]:
    """Return the text without its warnings, and the category and message of each."""
    lines, kept, warnings = text.split("\n"), [], set()
    place = 0
    while place < len(lines):
        found = _WARNING.fullmatch(lines[place]) if "Warning: " in lines[place] else None
        if found is None:
            kept.append(lines[place])
            place += 1
            continue
        end = _source_line(lines, place) if found[1].endswith((".py", "[cell]")) else place
        # Text that was written without a line's end stands before the file's name.
        before = found[1].removesuffix("[cell]") if found[1].endswith("[cell]") else ""
        warnings.add((found[2], "\n".join([before + found[3], *lines[place + 1 : end]])))
        place = end + 1
    return "\n".join(kept), warnings


def _source_line(lines: list[str], start: int) -> int:
    """Return the place of the line of code that ends a warning, or `start` if it has none."""
    for place in range(start + 1, min(len(lines), start + _MAX_WARNING_LINES)):
        if re.match(r"  \S", lines[place]):
            return place
        if "Warning: " in lines[place]:
            break
    return start
