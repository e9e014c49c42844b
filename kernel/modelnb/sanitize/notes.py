"""The notes that stand in place of removed output. Every note passes the filter unchanged."""


def note(what: str, setting: str = "all") -> str:
    return f"modelnb removed {what}. To allow it from the next kernel start, run: modelnb config output_allow {setting}"


def as_html(text: str) -> str:
    return f'<div style="font-size: smaller; opacity: 0.75">{text}</div>'


def as_svg(text: str) -> str:
    return f'<text x="2" y="10" font-size="8" fill="gray">{text}</text>'


UNCHECKED = note("output that is too large or too tangled to check")
