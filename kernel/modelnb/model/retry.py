"""Whether to make a failed request again, and when."""

import math
import random
import time

from modelnb.errors import UnavailableError

from .failures import Failure

BACKOFF = (0.5, 1.5, 4.0)
LONGEST_WAIT = 120.0


def wait_after(failure: Failure, tries: int) -> float:
    """The seconds until the next try. Raises the error that the user sees if there is to be none."""
    if not failure.transient:
        raise UnavailableError(failure.code, failure.message) from None
    if tries > len(BACKOFF):
        message = f"{failure.cause}. Gave up after {tries} tries. {failure.fix}"
        raise UnavailableError(failure.code, message) from None
    asked = _seconds(failure.retry_after or "")
    if asked is None:
        # Runs that failed together should not return together. The user's seeded generator is left alone.
        return BACKOFF[tries - 1] * random.SystemRandom().uniform(0.8, 1.0)
    if asked > LONGEST_WAIT:
        message = f"{failure.cause}, and asks for a wait of {asked:,.0f} s. {failure.fix}"
        raise UnavailableError(failure.code, message) from None
    return asked


def _seconds(retry_after: str) -> float | None:
    try:
        seconds = float(retry_after)
    except ValueError:
        return _seconds_until(retry_after)
    return max(seconds, 0.0) if math.isfinite(seconds) else None


def _seconds_until(date: str) -> float | None:
    from email.utils import mktime_tz, parsedate_tz

    try:
        parts = parsedate_tz(date)
        return max(mktime_tz(parts) - time.time(), 0.0) if parts else None
    except (ValueError, OverflowError):
        return None
