"""The elements, attributes, CSS functions and addresses that may stay.

An address is tested as it is written, so an entity can't disguise its scheme.
"""

import binascii
import re

_LINK = re.compile(r"\s*+(?:https?:|mailto:|[^:&/?#]*+(?:[/?#]|\Z))", re.IGNORECASE)
_IMAGE = re.compile(r"data:image/(?:png|jpe?g|gif|webp|bmp|avif|svg\+xml)[;,]")
_RECORDING = re.compile(r"data:(?:audio|video)/[\w.+-]++;base64,([\w+/\s]{16,64})", re.ASCII)
_CONTAINER = re.compile(rb"RIFF|ID3|OggS|fLaC|\x1a\x45\xdf\xa3|\0...ftyp|\xff[\xe0-\xfd]", re.DOTALL)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.lower().split())


# No form, dialog, animation or foreignObject, and nothing whose content is read as raw text, except
# `title`: it is harmless, since no attribute that stays can hold its end tag.
ELEMENTS = _words("""
    a abbr acronym address article aside audio b bdi bdo big blockquote br button caption center cite code
    col colgroup dd del details dfn div dl dt em fieldset figcaption figure font footer h1 h2 h3 h4 h5 h6
    header hr i img input ins kbd label legend li main mark meter nav nobr ol p pre progress q rp rt ruby s
    samp section small source span strike strong sub summary sup table tbody td tfoot th thead time tr tt u
    ul var video wbr

    svg circle clipPath defs desc ellipse feBlend feColorMatrix feComposite feDropShadow feFlood
    feGaussianBlur feMerge feMergeNode feOffset filter g image line linearGradient marker mask metadata path
    pattern polygon polyline radialGradient rect stop symbol text textPath title tspan use
    rdf:RDF cc:Work cc:Agent dc:creator dc:date dc:description dc:format dc:title dc:type

    math menclose mfrac mi mmultiscripts mn mo mover mpadded mphantom mroot mrow ms mspace msqrt mstyle msub
    msubsup msup mtable mtd mtext mtr munder munderover
""")

# Their removal gets a note.
ACTIVE_ELEMENTS = _words("applet animate canvas embed foreignObject frame iframe link object script set")

INERT_ATTRIBUTES = _words("""
    abbr align alt autoplay bgcolor border cellpadding cellspacing checked color cols colspan controls
    datetime dir disabled face halign headers height hidden high lang loop low max media min muted nowrap
    open optimum placeholder readonly rel reversed role rowspan scope scoped size span start summary
    tabindex target title type valign value width

    alignment-baseline baseline-shift baseProfile clip-rule clipPathUnits cx cy d display dominant-baseline
    dx dy fill-opacity fill-rule filterUnits flood-color flood-opacity font-family font-size font-stretch
    font-style font-variant font-weight fx fy gradientTransform gradientUnits image-rendering in in2 k1 k2
    k3 k4 letter-spacing markerHeight markerUnits markerWidth maskUnits mode offset opacity operator orient
    overflow patternContentUnits patternTransform patternUnits pointer-events points preserveAspectRatio r
    rdf:resource refX refY result rotate rx ry shape-rendering spreadMethod startOffset stdDeviation
    stop-color stop-opacity stroke-dasharray stroke-dashoffset stroke-linecap stroke-linejoin
    stroke-miterlimit stroke-opacity stroke-width text-anchor text-decoration text-rendering textLength
    transform values vector-effect version viewBox visibility x x1 x2 xlink:title xml:space y y1 y2

    accent columnalign displaystyle fence linethickness mathvariant notation stretchy
""")

# Both attributes and CSS properties. They may point at a part of the same drawing, as `url(#id)`.
PAINTS = _words("clip-path fill filter marker marker-end marker-mid marker-start mask stroke")

CSS_FUNCTIONS = _words("""
    blur brightness calc circle clamp color color-mix conic-gradient contrast counter counters cubic-bezier
    drop-shadow ellipse fit-content grayscale hsl hsla hue-rotate hwb inset invert lab lch light-dark
    linear-gradient matrix max min minmax oklab oklch opacity polygon radial-gradient rect repeat
    repeating-linear-gradient repeating-radial-gradient rgb rgba rotate saturate scale scaleX scaleY sepia
    skew skewX skewY steps translate translateX translateY var
""")

# JupyterLab acts on some data attributes, and the classic notebook's Bootstrap on others.
_EXTRA_ATTRIBUTE = re.compile(
    r"xmlns(?::\w+)?|aria-[a-z]+"
    r"|data-(?!command|jp|jupyter|lm-|p-|path|toggle|target|dismiss|spy|slide|ride|parent)[a-z0-9_-]+"
)
_INTERFACE_NAME = re.compile(r"&|(?<![\w-])(?:jp-(?!Rendered)|lm-|cm-|Toastify|jupyter-config|modal(?!\w))")


def is_inert(attribute: str) -> bool:
    return attribute in INERT_ATTRIBUTES or _EXTRA_ATTRIBUTE.fullmatch(attribute) is not None


def borrows_interface(names: str) -> bool:
    """Return whether classes or an id could take on the look and position of JupyterLab's own elements."""
    return _INTERFACE_NAME.search(names) is not None


def is_link(url: str) -> bool:
    """Return whether a click leads to a web page, a mail program, an anchor or a file."""
    return _LINK.match(url) is not None


def is_embedded_image(url: str) -> bool:
    """Return whether `url` holds an image. An SVG that is shown as an image can neither run nor load anything."""
    return _IMAGE.match(url) is not None


def is_embedded_recording(url: str) -> bool:
    found = _RECORDING.match(url)
    try:
        return found is not None and is_recording(binascii.a2b_base64("".join(found[1].split())[:16]))
    except binascii.Error:
        return False


def is_recording(start: bytes) -> bool:
    """Return whether these bytes start audio or video. Players ignore the declared type, and would fetch a playlist."""
    return _CONTAINER.match(start) is not None
