"""The tier `none`: limits and a scrubbed environment, and no boundary."""

from collections.abc import Sequence

from .policy import Policy
from .tier import Tier
from .warden.plan import Launch


def tier() -> Tier:
    return Tier("none", ("Code can read and change all your files, and use the network.",), launch)


def launch(policy: Policy, argv: Sequence[str]) -> Launch:
    return Launch(list(argv), dict(policy.env), str(policy.cwd))
