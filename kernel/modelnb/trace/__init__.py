"""What happened in a turn, and what left the machine. Traces are the user's own: a notebook holds only an id."""

from .recorder import Trace
from .storage import MISSING, Event, latest, read
