"""Containment of notebook code.

`files/` decides what code works with, and `policy` turns that into rules. One of the `tiers/` enforces the rules.
`process` starts the code under the `supervisor/`, which enforces the limits and ends all of it.
"""

from .files.project import OUTPUTS, Project, find_project
from .files.workspace import Workspace
from .process import Ending, Process, start
from .tier import Tier
from .tiers.choice import TierReport, check_tier, check_tiers, choose_tier
