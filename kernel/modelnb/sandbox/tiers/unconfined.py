"""The tier `none`: limits and a scrubbed environment, and no boundary."""

from collections.abc import Sequence

from modelnb.sandbox.policy import Policy
from modelnb.sandbox.supervisor.plan import Launch
from modelnb.sandbox.tier import Tier

from . import filters


def tier() -> Tier:
    return Tier(
        "none",
        ("Code can read and change all your files, and use the network.",),
        launch,
        monitored=filters.is_known_machine(),
    )


def launch(policy: Policy, argv: Sequence[str]) -> Launch:
    return Launch(list(argv), dict(policy.env), str(policy.cwd), monitoring=policy.monitoring)
