"""Comparing the outputs of two runs of a cell."""

import contextlib
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from modelnb.notebook.cells import Output

from . import dress, hidden
from .canonical import Bundle, canonical, has_digest, is_json
from .images import compare_images
from .noise import STANDARD, Masks
from .result import SAME, Comparison, close, differs, titled, worst
from .structured import compare_json
from .tables import explain_html, explain_text
from .text import close_texts, compare_text, line_diff


def compare(expected: Sequence[Output], actual: Sequence[Output], masks: Masks = STANDARD) -> Comparison:
    """Compare what the outputs show, and what they hide as far as both tell of it."""
    shown = compare_shown(expected, actual, masks)
    if shown.status == "differs":
        return shown
    old, new = hidden.summary(expected, masks), hidden.summary(actual, masks)
    rest = (hidden.compare_summaries(old, {name: new[name]}) for name in new)
    return worst([shown, *(each for each in rest if each.status != "unchecked")])


def compare_shown(expected: Sequence[Output], actual: Sequence[Output], masks: Masks) -> Comparison:
    return SAME if _identical(expected, actual) else worst(_parts(expected, actual, masks))


def compare_with_digest(recorded: str, actual: Sequence[Output], masks: Masks) -> Comparison:
    """Compare with outputs of which only the digest is left. Of all that is close, only a new warning can be told."""
    if has_digest(actual, recorded, masks):
        return SAME
    quiet = [
        each | {"text": dress.split_warnings(each["text"])[0]} if each.get("name") == "stderr" else each
        for each in actual
    ]
    if quiet != list(actual) and has_digest(quiet, recorded, masks):
        return close("There is a new warning on stderr.")
    shown = compare_shown([], actual, masks).diff
    return Comparison("differs", f"The outputs do not have the recorded digest. They are now:\n{shown}")


def masked_whole(outputs: Sequence[Output], masks: Masks) -> bool:
    """Return whether the notebook's own masks leave nothing of one of the outputs to compare."""
    if not masks.declared.masks:
        return False
    streams, bundles = canonical([*outputs, *hidden.shown_in_widgets(outputs)])
    values = (value for bundle in bundles for kind, value in bundle.items() if not is_json(kind))
    return any(masks.declared.hide_all_of(text) for text in (*streams.values(), *values) if isinstance(text, str))


def _identical(expected: object, actual: object) -> bool:
    """Return whether the two are equal, types included: `==` alone would take True for 1."""
    with contextlib.suppress(ValueError, RecursionError):
        return expected == actual and repr(expected) == repr(actual)
    return False


def _parts(expected: Sequence[Output], actual: Sequence[Output], masks: Masks) -> Iterator[Comparison]:
    (old_streams, old), (new_streams, new) = canonical(expected, masks, actual), canonical(actual, masks, expected)
    for name in sorted(old_streams.keys() | new_streams.keys(), reverse=True):
        yield titled(name, _compare_texts(name, old_streams.get(name, ""), new_streams.get(name, "")))
    for place, (one, other) in enumerate(zip_longest(old, new), 1):
        if one is None:
            yield differs(f"output {place} is new ({', '.join(other)}):", *_preview(other, gone=False))
        elif other is None:
            yield differs(f"output {place} is gone ({', '.join(one)}):", *_preview(one, gone=True))
        elif one != other:
            yield _compare_bundles(f"output {place}", one, other)


def _compare_bundles(title: str, old: Bundle, new: Bundle) -> Comparison:
    shared = sorted(old.keys() & new.keys())
    found = {kind: _compare_values(kind, old[kind], new[kind]) for kind in shared}
    # The types of one output repeat each other, so one of them tells the difference.
    if changed := [kind for kind in shared if found[kind].status == "differs"]:
        kind = min(changed, key=lambda kind: _diff_rank(kind, found[kind]))
        return titled(f"{title} ({kind})", found[kind])
    if old.keys() != new.keys():
        line = f"{title} has other types: {', '.join(old)} → {', '.join(new)}"
        if not _shared_types_suffice(old, new):
            was, now = _plain_text(old), _plain_text(new)
            return differs(line) if was == now else differs(line, *line_diff(was, now))
        return close(line)
    return next((titled(f"{title} ({kind})", found[kind]) for kind in shared if found[kind] != SAME), SAME)


def _shared_types_suffice(old: Bundle, new: Bundle) -> bool:
    """Return whether the shared types show the content. No text shows a picture, nor does "<Figure>" show anything."""
    shared = old.keys() & new.keys()
    if not (old.keys() <= new.keys() or new.keys() <= old.keys()) and shared <= {"text/plain"}:
        return False
    if _has_picture(old) or _has_picture(new):
        return any(kind.startswith("image/") or kind == "text/latex" for kind in shared)
    return shared != {"text/plain"} or not any(_plain_text(each).startswith("<") for each in (old, new))


def _has_picture(bundle: Bundle) -> bool:
    return any(kind.startswith("image/") for kind in bundle)


def _compare_values(kind: str, old: str | bytes, new: str | bytes) -> Comparison:
    if isinstance(old, bytes) and isinstance(new, bytes):
        return compare_images(old, new)
    if isinstance(old, bytes) or isinstance(new, bytes):
        return differs("One of the two is not valid base64.")
    if is_json(kind):
        found = compare_json(old, new)
        # The digest sees the spelling, so `same` must too.
        return close("The JSON is spelt differently.") if found == SAME and old != new else found
    return _compare_texts(kind, old, new)


def _compare_texts(kind: str, old: str, new: str) -> Comparison:
    """Compare two texts of a stream or a MIME type. They are close if they are the same values in another dress."""
    found = compare_text(old, new, explain_html if kind == "text/html" else explain_text)
    if found.status != "differs":
        return found
    plain = dress.plain_html if kind == "text/html" else dress.plain_text
    was, now = map(plain, dress.without_warnings(old, new) if kind == "stderr" else (old, new))
    if was == now or ((was, now) != (old, new) and close_texts(was, now)):
        return close(*line_diff(old, new))
    return found


def _diff_rank(kind: str, found: Comparison) -> int:
    """Return a lower number for a type whose diff is easier to read."""
    if kind.startswith("image/") or is_json(kind) or found.diff.startswith(("row", "column")):
        return 0
    return 1 if kind == "text/plain" else 2


def _plain_text(bundle: Bundle) -> str:
    return next((text for kind in ("text/plain", *bundle) if isinstance(text := bundle.get(kind), str)), "")


def _preview(bundle: Bundle, gone: bool) -> list[str]:
    words = _plain_text(bundle)
    if not words:
        return []
    return line_diff(words, "") if gone else line_diff("", words)
