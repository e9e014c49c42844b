"""The output filter: nothing that the sandbox or the model shows may run a script or load a resource."""

from .bundle import ALLOWABLE, clean_bundle, clean_output, clean_reply
from .comms import WidgetFilter
from .markdown import clean_markdown
from .run_notes import UNSAVED, Unsaved, unsaved, without_unsaved
from .terminal import clean_terminal
from .widgets import is_standard as is_standard_widget
