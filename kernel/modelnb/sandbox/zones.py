"""Turning a policy into the monitor's plan: its zones, and the calls that it must see."""

from collections.abc import Iterator

from .files.names import HIDDEN_NAME
from .files.workspace import Workspace
from .policy import Policy
from .supervisor.monitor.operations import OPERATIONS
from .supervisor.plan import Monitoring, Zone
from .tier import Tier
from .tiers import filters, landlock, seccomp


def plan_monitoring(policy: Policy, workspace: Workspace, tier: Tier) -> Monitoring:
    """Return the monitor's plan. In the tier `none`, it refuses nothing and serves no file."""
    kept = ~(Zone.HIDDEN | Zone.GUARDED | Zone.SERVED) if tier.name == "none" else ~0
    zones = {str(path): zone & kept for path, zone in policy.zones.items()}
    operations = set(_operations(policy, workspace))
    # Landlock can't tell where a mode or a time may be set.
    sets_attributes = tier.name == "landlock"
    if sets_attributes:
        operations |= {"chmod", "utime"}
    numbers = {name: seccomp.number_of(name) for name, (kind, _) in OPERATIONS.items() if kind in operations}
    names = {number: name for name, number in numbers.items() if number is not None}
    seccomp_call = seccomp.number_of("seccomp")
    assert seccomp_call is not None
    monitor = workspace.monitor
    return Monitoring(
        seccomp=filters.for_monitor(
            names.values(), all_opens="attribute" in operations, skippable=_may_be_skipped(policy, workspace)
        ),
        seccomp_call=seccomp_call,
        names=names,
        zones=zones,
        stored=[str(path) for path in workspace.stored],
        hidden_name=HIDDEN_NAME,
        log=monitor.log,
        channel=monitor.channel,
        folder=str(monitor.folder),
        mirror=workspace.mirror,
        sets_attributes=sets_attributes,
    )


def _may_be_skipped(policy: Policy, workspace: Workspace) -> bool:
    """Return whether a read gains nothing by skipping the monitor: Landlock refuses all that it guards or must note."""
    zones = policy.zones
    guarded = [path for path, zone in zones.items() if zone & Zone.GUARDED]
    readable = {path for path, zone in zones.items() if not zone & (Zone.HIDDEN | Zone.SERVED)}
    is_closed = all(readable.isdisjoint((path, *path.parents)) for path in guarded)
    return is_closed and workspace.view is None and landlock.has_inner_layer()


def _operations(policy: Policy, workspace: Workspace) -> Iterator[str]:
    """Yield only the operations that matter here, since each call that the monitor sees takes longer."""
    yield from ("open", "rename", "link", "mkdir", "make", "remove", "truncate")
    copies = workspace.stored or any(zone & Zone.COPIED for zone in policy.zones.values())
    if workspace.view or copies:
        yield from ("list", "execute")
    if workspace.probes or workspace.mirror or copies:
        yield from ("stat", "statx", "access", "chdir", "readlink")
    if copies:
        yield from ("attribute", "chmod", "utime", "list_attributes", "get_attribute")
    if policy.network:
        yield from ("send", "send_message")
