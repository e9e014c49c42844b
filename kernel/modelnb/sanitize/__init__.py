"""The output filter: nothing that the sandbox or the model shows may run a script or load a resource."""

from modelnb.sanitize.bundle import ALLOWABLE, clean_bundle, clean_output
from modelnb.sanitize.comms import WidgetFilter
from modelnb.sanitize.markdown import clean_markdown
from modelnb.sanitize.replies import clean_reply
from modelnb.sanitize.terminal import clean_terminal

__all__ = [
    "ALLOWABLE",
    "WidgetFilter",
    "clean_bundle",
    "clean_markdown",
    "clean_output",
    "clean_reply",
    "clean_terminal",
]
