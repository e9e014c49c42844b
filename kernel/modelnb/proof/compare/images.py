"""Comparing raster images by their pixels."""

import base64
import hashlib
import io
import warnings
from typing import Any

from .result import SAME, Comparison, close, differs

MAX_PIXELS = 40_000_000
_MAX_FRAMES = 1000
_ROUNDING = 2
# Pillow's other decoders are less tried on untrusted input, and one of them starts a program.
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP")
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF", b"BM")


def decoded_base64(text: str) -> bytes | None:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        return None


def fingerprint(content: bytes) -> str:
    """Return a digest of the pixels, or of the bytes if they are no image that can be read."""
    frames = _frames(content)
    if frames is None:
        return f"bytes:{hashlib.sha256(content).hexdigest()}"
    found = hashlib.sha256()
    for frame in frames:
        found.update(f"{_size(frame)}x{frame.shape[2]};".encode())
        found.update(frame.tobytes())
    return f"pixels:{found.hexdigest()}"


def compare_images(old: bytes, new: bytes) -> Comparison:
    if old == new:
        return SAME
    before, after = _frames(old), _frames(new)
    if before is None or after is None:
        return differs(f"The bytes differ ({len(old):,} → {len(new):,}), and are no image that can be compared.")
    if len(before) != len(after):
        return differs(f"The number of frames changed: {len(before)} → {len(after)}.")
    found = SAME
    for one, other in zip(before, after, strict=True):
        frame = _compare_frames(one, other)
        if frame.status == "differs":
            return frame
        found = frame if frame.status == "close" else found
    return found


def _compare_frames(old: Any, new: Any) -> Comparison:
    import numpy as np

    if old.shape != new.shape:
        same_size = _size(old) == _size(new)
        return differs("The bit depth changed." if same_size else f"The size changed: {_size(old)} → {_size(new)}.")
    distance = (np.maximum(old, new) - np.minimum(old, new)).max(axis=2)
    count = np.count_nonzero(distance)
    if not count:
        return SAME
    rows, columns = np.flatnonzero(distance.any(axis=1)), np.flatnonzero(distance.any(axis=0))
    line = (
        f"{count:,} of {distance.size:,} pixels changed, by up to {distance.max()} levels, "
        f"within x {columns[0]}–{columns[-1]}, y {rows[0]}–{rows[-1]}."
    )
    return close(line) if distance.max() <= _ROUNDING and count <= max(1, distance.size // 100) else differs(line)


def _size(frame: Any) -> str:
    return f"{frame.shape[1]}x{frame.shape[0]}"


def _frames(content: bytes) -> list[Any] | None:
    """Return an array for each frame, or None if `content` is no image, broken or too large."""
    if not content.startswith(_SIGNATURES):
        return None
    from PIL import Image, ImageSequence

    frames: list[Any] = []
    pixels = 0
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(content), formats=_FORMATS) as image:
            for frame in ImageSequence.Iterator(image):
                pixels += frame.width * frame.height
                if pixels > MAX_PIXELS or len(frames) == _MAX_FRAMES:
                    return None
                frames.append(_array(frame))
    except Exception:  # Decoders raise all sorts on broken input.
        return None
    return frames


def _array(frame: Any) -> Any:
    import numpy as np

    if frame.mode.startswith("I"):
        # Converting 16-bit grey to RGBA would clip it.
        return np.asarray(frame).astype("<u2")[:, :, None]
    pixels = np.array(frame.convert("RGBA"))
    pixels[pixels[:, :, 3] == 0] = 0
    return pixels
