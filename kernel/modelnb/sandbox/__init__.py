"""Containment of notebook code: what it may see, the tiers that enforce it, and its processes."""

from .process import Ending, Process, start
from .project import OUTPUTS, Project, find_project
from .tier import Tier
from .tiers import TierReport, check_tier, check_tiers, choose_tier
from .workspace import Workspace

__all__ = [
    "OUTPUTS",
    "Ending",
    "Process",
    "Project",
    "Tier",
    "TierReport",
    "Workspace",
    "check_tier",
    "check_tiers",
    "choose_tier",
    "find_project",
    "start",
]
