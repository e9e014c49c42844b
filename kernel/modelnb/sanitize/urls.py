"""Which addresses may stay. Each test reads the text as written, so an entity can't disguise a scheme."""

import binascii
import re

_LINK = re.compile(r"\s*+(?:https?:|mailto:|[^:&/?#]*+(?:[/?#]|\Z))", re.IGNORECASE)
_IMAGE = re.compile(r"data:image/(?:png|jpe?g|gif|webp|bmp|avif|svg\+xml)[;,]")
_RECORDING = re.compile(r"data:(?:audio|video)/[\w.+-]++;base64,([\w+/\s]{16,64})", re.ASCII)
_CONTAINER = re.compile(rb"RIFF|ID3|OggS|fLaC|\x1a\x45\xdf\xa3|\0...ftyp|\xff[\xe0-\xfd]", re.DOTALL)


def is_link(url: str) -> bool:
    """Whether a click leads to a web page, a mail program, an anchor or a file."""
    return _LINK.match(url) is not None


def is_embedded_image(url: str) -> bool:
    """Browsers let an SVG that is shown as an image neither run nor load anything."""
    return _IMAGE.match(url) is not None


def is_embedded_recording(url: str) -> bool:
    found = _RECORDING.match(url)
    try:
        return found is not None and is_recording(binascii.a2b_base64("".join(found[1].split())[:16]))
    except binascii.Error:
        return False


def is_recording(start: bytes) -> bool:
    """Players go by content, not by declared type, and would fetch the entries of a playlist."""
    return _CONTAINER.match(start) is not None
