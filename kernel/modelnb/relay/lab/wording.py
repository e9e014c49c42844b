"""Messages in JupyterLab's terms: its controls and the settings take the place of the command line's flags."""

import re

from modelnb.errors import Error

_FLAG_OR_VARIABLE = re.compile(r"(?<!\S)--\w|\b[A-Z]+_[A-Z_]+\b")
_LIMIT_FLAG = re.compile(r" \(--(max-[a-z]+|cell-timeout)\)\.")


def explained(error: Error) -> str:
    """Return an error's message. For the model's errors, the dialog takes the place of flags and variables."""
    message = without_flags(error.message).replace("with --base-url", "as the base URL")
    if not error.code.startswith(("model-", "no-model")):
        return message
    cause, *advice = re.split(r"(?<=\.) (?=[A-Z])|\n", message)
    kept = [sentence for sentence in advice if not _FLAG_OR_VARIABLE.search(sentence)]
    return " ".join([cause, *kept, "To set the model, its key or its base URL, click the model in the status bar."])


def without_flags(text: str, options_line: str = "") -> str:
    """Return a message without its advice on flags. A flag stays if the user has typed it in `options_line`."""

    def setting(flag: re.Match[str]) -> str:
        if f"--{flag[1]}" in options_line:
            return flag[0]
        then = ", and restart the kernel" if flag[1] == "cell-timeout" else ""
        return f". To allow more, run `modelnb config {flag[1].replace('-', '_')} NUMBER` in a terminal{then}."

    text = text.replace("`modelnb replay` runs it, and so does `--proof always`.", "Verify runs it.")
    text = text.replace("give --repeat-effects or set MODELNB_REPEAT_EFFECTS=1.", "choose Run when you are asked.")
    text = re.sub(r"(Choose another name|Name the file itself) with -o\.", "Move it, or rename the notebook.", text)
    text = text.replace(
        "Run it first, with `modelnb record NOTEBOOK --in-place` or in Jupyter.", "Run its cells first."
    )
    return _LIMIT_FLAG.sub(setting, text)
