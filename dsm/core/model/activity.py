"""What DSM itself is doing, and what it has been told not to."""

from datetime import datetime, timezone
from typing import Literal

from dsm.core.model.records import Record, Time
from dsm.core.reasons import Held, Reason

# Why a server is moved: for a hot host, because an operator asked, or for a gain that can wait.
Purpose = Literal["relief", "request", "routine"]
# A move is `failed` if a hypervisor gave up on it, and `aborted` if it ended for another cause.
Status = Literal["pending", "running", "completed", "failed", "aborted"]


class Activity(Record, kw_only=True, frozen=True):
    """A step of a plan that runs, or a move that DSM has made lately."""

    action: str
    time: Time
    status: Status = "pending"
    purpose: Purpose | None = None  # None if it moves no server.
    server: str | None = None
    project: str | None = None
    host: str | None = None  # Of a move, the source.
    destination: str | None = None


class Pause(Record, kw_only=True, frozen=True):
    aggregate: str | None = None  # None for the whole cloud.
    by: str
    comment: str
    since: Time
    until: Time | None = None
    automatic: bool = False  # DSM paused itself.

    def is_over(self, now: datetime) -> bool:
        return self.until is not None and self.until <= now

    @property
    def reason(self) -> Reason:
        return Held.PAUSED(
            what=f"Aggregate {self.aggregate}" if self.aggregate else "DSM",
            by=self.by,
            since=_minute(self.since),
            end=_minute(self.until) if self.until else "`dsm resume`",
            comment=self.comment,
        )


def _minute(time: datetime) -> str:
    return f"{time.astimezone(timezone.utc):%Y-%m-%d %H:%M} UTC"
