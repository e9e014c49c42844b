"""What happened in a turn, and what left the machine. Traces are the user's own: a notebook holds only an id."""

from .events import Event
from .folder import MISSING, latest, read
from .recorder import Trace

__all__ = ["MISSING", "Event", "Trace", "latest", "read"]
