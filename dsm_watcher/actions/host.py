"""What the actions that switch a host have in common."""

import contextlib
from collections.abc import Iterator

from dsm.core.errors import DsmError, Unavailable
from dsm_watcher.actions.base import Action, Input, Skip


class HostInput(Input, kw_only=True, frozen=True):
    host: str


class HostAction(Action):
    INPUT = HostInput
    step: HostInput


@contextlib.contextmanager
def skipping() -> Iterator[None]:
    """Around a check that a command makes too, for which an objection is an error."""
    try:
        yield
    except Unavailable:
        raise
    except DsmError as error:
        raise Skip(*error.args) from None
