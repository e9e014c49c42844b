"""Masks what is surely noise in text. Digests are stored for good, so a change here is a change of format.

Each pattern is anchored, bounded or possessive, so that it takes linear time.
"""

import re

from .terminal import on_screen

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
_WARNING = re.compile(r"(?m)^([^\n]{1,400}?)(:\d{1,9}: \w{0,80}Warning: .*+)")
_LIBRARY = re.compile(r".*[/\\](?:(?:site|dist)-packages|lib/python\d\.\d+)[/\\]")
_PROCESS = re.compile(r"(?i)\b(pid[=: ] ?)\d++")


def masked(text: str) -> str:
    """For streams, plain text and the messages of errors."""
    text = _applied(_LINES, masked_names(on_screen(text)))
    return _WARNING.sub(_warning, text) if "Warning: " in text else text


def masked_names(text: str) -> str:
    """Only addresses and temporary paths, which may stand in any kind of output."""
    return _applied(_PATHS, _ADDRESS.sub(_address, text))


def _applied(rules: tuple[_Rule, ...], text: str) -> str:
    for sign, pattern, mask in rules:
        if sign in text:
            text = re.sub(pattern, mask, text)
    return text


def _address(match: re.Match[str]) -> str:
    """Only in a repr: in "fault at 0xdeadbeef" the number is a result."""
    before = match.string[max(0, match.start() - 200) : match.start()].rpartition("\n")[2]
    unclosed = before.count("<") + before.count("&lt;") > before.count(">") + before.count("&gt;")
    in_repr = match[1] or (unclosed and re.search(r"(?:<|&lt;)[A-Za-z_]", before)) or _GENERATOR.search(before[-40:])
    return f" at 0x…{match[1] or ''}" if in_repr else match[0]


def _warning(match: re.Match[str]) -> str:
    prefix = _LIBRARY.match(match[1])
    file = match[1][prefix.end() :].replace("\\", "/") if prefix else match[1]
    return file + _PROCESS.sub(r"\1…", match[2])
