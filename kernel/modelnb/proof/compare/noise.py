"""Masking the noise in text, HTML and SVG. Digests are stored for good, so a change here is a change of format.

That is why escape codes have their own patterns here, and not those of the output filter, which may grow.
Each pattern is anchored, bounded or possessive, so that it takes linear time.
"""

import re
from dataclasses import dataclass, field

from modelnb.notebook.cells import Notebook
from modelnb.notebook.masks import DeclaredMasks, declared

from .images import decoded_base64, fingerprint


@dataclass(frozen=True)
class Masks:
    """The masks in force. A new built-in one gets a name here, so that an older format's digests can leave it out."""

    declared: DeclaredMasks = field(default_factory=DeclaredMasks)
    built_in: frozenset[str] = frozenset(
        {"addresses", "paths", "timings", "warnings", "markup", "log-times", "duckdb-progress"}
    )


STANDARD = Masks()

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{6,16}\b(>|&gt;)?")
_GENERATOR = re.compile(r"(?:Generator|RandomState)\(\w{1,20}\)\Z")
_PATH_START = r"(?<![\w.+@~-])"
_SPAN = r"(?:[\d.e+]{1,12} ?(?:[nuµμm]?s|min|h|d) ?){1,4}"

# A rule is tried only on a text that holds its first item.
_Rule = tuple[str, str, str]
_PATHS: tuple[_Rule, ...] = (
    ("/modelnb-", _PATH_START + r"(?:/[\w.+@~-]++){0,20}?/modelnb-\d++/[\w-]++/tmp\b", "/tmp"),
    ("/var/folders/", _PATH_START + r"(?:/private)?/var/folders/[\w+-]++/[\w+-]++/T\b", "/tmp"),
    ("\\Temp\\", r"\b[A-Z]:\\Users\\[^\\\n]{1,64}\\AppData\\Local\\Temp[\\/]", "/tmp/"),
    ("/tmp/tmp", _PATH_START + r"/tmp/tmp[a-z0-9_]{8}", "/tmp/tmp…"),
    ("ipykernel_", _PATH_START + r"(?:/[\w.+@~-]++){0,20}?/ipykernel_\d++[/\\]\d++\.py", "[cell]"),
    ("<ipython-input-", r"<ipython-input-\d++-[0-9a-f]++>", "[cell]"),
    (".py, line ", r"\(\d{5,10}\.py(?=, line \d)", "([cell]"),
    ("Cell In", r"\bCell In ?\[\d++\](?=, line \d)", "[cell]"),
)
_LINES: tuple[_Rule, ...] = (
    ("modelnb: ", r"(?m)^modelnb: .*+\n?", ""),
    ("CPU times: ", rf"(?m)CPU times: (?:user {_SPAN}, sys: {_SPAN}, )?total: {_SPAN}$", "CPU times: …"),
    ("CPU times: ", rf"(?m)^CPU times: …\nWall time: {_SPAN}$(?>(?:\n(?:Compiler |Parser   ): {_SPAN}$)*)", "[%time]"),
    (
        " per loop (mean",
        rf"(?m)(?:^|(?<=<TimeitResult : )){_SPAN}(?:±|\+-) {_SPAN}per loop "
        r"\(mean (?:±|\+-) std\. dev\. of \d++ runs?, [\d,]++ loops? each\)",
        "[%timeit]",
    ),
    (", best of ", rf"(?m)^\d++ loops?, best of \d++: {_SPAN}per loop$", "[%timeit]"),
    ("The slowest run", r"(?m)^The slowest run took [\d.]++ times longer than the fastest\. This could mean.*+\n", ""),
    (
        ":",
        r"(?m)\[[\d:]{5,12}(?:<[\d:?]{1,12})?, {1,8}(?:\?|[\d.]{1,12}) ?(?:[\w ]{1,20}/s|s/[\w ]{1,20})"
        r"(, [^\]\n]{0,200}+)?\](?: ++$)?",
        r"[tqdm\1]",
    ),
    # The bar takes up the width that the rate leaves.
    ("[tqdm", r"(?<=%\|)[ #\d▏▎▍▌▋▊▉█]++(?=\| [^ \n]{1,40} \[tqdm)", "…"),
)
_DUCKDB_PROGRESS: tuple[_Rule, ...] = (
    ("% ▕", r"(?m)^ {0,2}\d{1,3}% ▕[ ▏▎▍▌▋▊▉█]{20,100}(?<=[▏ ])(?:\([^()\n]{1,40}(?:elapsed|remaining)\))? *+$\n?", ""),
)
_WARNING = re.compile(r"(?m)^([^\n]{1,400}?)(:\d{1,9}: \w{0,80}Warning: .*+)")
_LIBRARY = re.compile(r".*[/\\](?:(?:site|dist)-packages|lib/python\d\.\d+)[/\\]")
_PROCESS = re.compile(r"(?i)\b(pid[=: ] ?)\d++")

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*+[A-Za-z]")
_MOVE = re.compile(r"(\r|\n|\x1b\[1?A|\x1b\[2K|(?<=\r)\x1b\[0?K)")
_REWIND = re.compile(r"(?<![\r\x08])[\r\x08]++(?<=\r)")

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


def masks_of(notebook: Notebook) -> Masks:
    return Masks(declared(notebook))


def masked(text: str, masks: Masks = STANDARD) -> str:
    """Mask the noise in a stream, plain text or an error's message."""
    text = masked_names(_on_screen(text), masks)
    if "timings" in masks.built_in:
        text = _applied(_LINES, text)
    if "duckdb-progress" in masks.built_in:
        text = _applied(_DUCKDB_PROGRESS, text)
    if "warnings" in masks.built_in and "Warning: " in text:
        text = _WARNING.sub(_warning, text)
    return text


def masked_names(text: str, masks: Masks = STANDARD) -> str:
    """Mask only addresses and temporary paths, which may stand in any kind of output."""
    if "addresses" in masks.built_in:
        text = _ADDRESS.sub(_address, text)
    return _applied(_PATHS, text) if "paths" in masks.built_in else text


def _applied(rules: tuple[_Rule, ...], text: str) -> str:
    for sign, pattern, mask in rules:
        if sign in text:
            text = re.sub(pattern, mask, text)
    return text


def _address(match: re.Match[str]) -> str:
    """Mask an address only in a repr. In "fault at 0xdeadbeef" the number is a result."""
    before = match.string[max(0, match.start() - 200) : match.start()].rpartition("\n")[2]
    unclosed = before.count("<") + before.count("&lt;") > before.count(">") + before.count("&gt;")
    in_repr = match[1] or (unclosed and re.search(r"(?:<|&lt;)[A-Za-z_]", before)) or _GENERATOR.search(before[-40:])
    return f" at 0x…{match[1] or ''}" if in_repr else match[0]


def _warning(match: re.Match[str]) -> str:
    prefix = _LIBRARY.match(match[1])
    file = match[1][prefix.end() :].replace("\\", "/") if prefix else match[1]
    return file + _PROCESS.sub(r"\1…", match[2])


def masked_markup(text: str) -> str:
    """Drop comments, put digests in place of embedded images, and number the ids that a library generated."""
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


def _on_screen(text: str) -> str:
    """Return what a terminal shows in the end: no colours, and only the last state of redrawn lines."""
    if "\r" not in text:
        return _ESCAPE.sub("", text)
    rows: list[list[str]] = [[]]
    row = 0
    for piece in _MOVE.split(_REWIND.sub("\r", text).replace("\r\n", "\n")):
        if piece == "\n":
            row += 1
            if row == len(rows):
                rows.append([])
        elif piece in ("\x1b[A", "\x1b[1A"):
            row = max(0, row - 1)
        elif piece in ("\x1b[K", "\x1b[0K", "\x1b[2K"):
            rows[row].clear()
        elif piece and piece != "\r":
            rows[row].append(_ESCAPE.sub("", piece))
    return "\n".join(map(_overlaid, rows))


def _overlaid(frames: list[str]) -> str:
    """Draw a line's frames over each other. As in JupyterLab, a longer one shows past the end of a later one."""
    parts, width = [], 0
    for frame in reversed(frames):
        parts.append(frame[width:])
        width = max(width, len(frame))
    line = "".join(parts)
    return line.rstrip(" ") if len(frames) > 1 else line
