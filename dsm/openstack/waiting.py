"""Wait for something that OpenStack does in the background."""

from collections.abc import Callable
from typing import TypeVar

import tenacity

from dsm.core.errors import Unavailable

Result = TypeVar("Result")


def wait_for(
    outcome: Callable[[], Result | None], timeout_s: float, interval_s: float = 2
) -> Result | None:
    """Poll until `outcome` gives something true, or else None. An outage is waited out too."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_not_result(bool) | tenacity.retry_if_exception_type(Unavailable),
        # Soon at first, since many things take a moment.
        wait=tenacity.wait_exponential(multiplier=0.2, max=interval_s),
        stop=tenacity.stop_after_delay(timeout_s),
        retry_error_callback=lambda attempt: attempt.outcome.result() or None,  # type: ignore[union-attr]
    )(outcome)
