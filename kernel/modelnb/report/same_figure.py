"""Finds the step's figure that an answer shows again, perhaps saved at another size or with other margins."""

import io
from collections.abc import Sequence
from typing import Any

from modelnb.notebook.cells import Output
from modelnb.proof.compare.images import decoded_base64

MAX_PIXELS = 40_000_000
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
    """Return a few pixels that stand for a picture without its white margins."""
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
    drawn = picture.convert("L").point(lambda value: 255 if value < 230 else 0).getbbox()
    return bytes(picture.crop(drawn).convert("RGB").resize((_SIDE, _SIDE), Image.Resampling.BILINEAR).tobytes())
