"""Finds the step's figure that an answer shows again, perhaps saved at another size or with other margins."""

import io
from collections.abc import Sequence
from typing import Any

from modelnb.notebook.cells import Output
from modelnb.proof.compare.images import decoded_base64

MAX_PIXELS = 20_000_000
_SIDE = 24
# Another resolution changes a thumbnail by less than this, and another bar or line by more.
_TOLERANCE = 0.2


def repeated(answered: Sequence[Output], drawn: Sequence[Output]) -> list[Output]:
    """Return for each figure in `answered` the one in `drawn` that looks most like it, if any does."""
    wanted = [thumbnail for thumbnail in map(_thumbnail, answered) if thumbnail]
    candidates = [(each, _thumbnail(each)) for each in drawn] if wanted else []
    found = []
    for one in wanted:
        distances = [(_distance(one, other), each) for each, other in candidates if other]
        distance, nearest = min(distances, key=lambda pair: pair[0], default=(1, {}))
        if distance <= _TOLERANCE:
            found.append(nearest)
    return found


def _distance(one: bytes, other: bytes) -> float:
    """Return the largest difference as a share of the darkest place, since thin lines make a faint thumbnail."""
    return max(abs(a - b) for a, b in zip(one, other, strict=True)) / max(1, 255 - min(one + other))


def _thumbnail(output: Output) -> bytes | None:
    """Return a few pixels that stand for what a picture shows between its axes."""
    data = output.get("data", {})
    content = decoded_base64(data.get("image/png") or data.get("image/jpeg") or "")
    if not content:
        return None
    from PIL import Image

    try:
        picture: Any = Image.open(io.BytesIO(content), formats=["PNG", "JPEG"])
        if picture.width * picture.height > MAX_PIXELS:
            return None
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    ink = picture.convert("L").point(lambda value: 255 if value < 240 else 0)
    inside = picture.crop(_axes_box(ink) or ink.getbbox()).convert("RGB")
    return bytes(inside.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR).tobytes())


def _axes_box(ink: Any) -> tuple[int, int, int, int] | None:
    """Return the box that the long, straight lines span. The labels around it may be cut off in a saved figure."""
    import numpy

    spans = []
    for pixels in (numpy.asarray(ink) > 0, numpy.asarray(ink).T > 0):
        length = max(1, pixels.shape[1] // 10)
        sums = pixels.cumsum(axis=1, dtype="int32")
        starts = numpy.flatnonzero((sums[:, length:] - sums[:, :-length] == length).any(axis=0))
        if not starts.size:
            return None
        spans.append((int(starts[0]) + 1, int(starts[-1]) + 1 + length))
    (left, right), (top, bottom) = spans
    return left, top, right, bottom
