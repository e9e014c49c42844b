"""Containment of notebook code: what it may see, the tiers that enforce it, and its processes."""

from .files.project import OUTPUTS, Project, find_project
from .files.workspace import Workspace
from .process import Ending, Process, start
from .tier import Tier
from .tiers.choice import TierReport, check_tier, check_tiers, choose_tier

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
