"""`dsm pause` and `dsm resume`: the brake."""

import getpass
import re
import socket
from datetime import datetime, timezone
from typing import Any

import click

from dsm.cli import common, live, output
from dsm.core.errors import InvalidInput
from dsm.openstack.pause import MAX_LENGTH, end_pause, read_pauses, set_pause

aggregate_option = click.option("--aggregate", metavar="NAME", help="Only this aggregate's hosts.")


@click.command()
@click.option("--reason", required=True, help="Shown to whoever wonders why DSM does nothing.")
@click.option("--until", metavar="END", help="As in 90m, 2h, 3d, or 2030-01-31T18:00 (UTC).")
@common.credentials_options
@aggregate_option
def pause(reason: str, until: str | None, aggregate: str | None, **access: Any) -> None:
    """Let DSM start no further step. Those that are running finish.

    \b
    Example:
      dsm pause --reason "Ceph is recovering"
      dsm pause --reason "New switches" --aggregate rack-7 --until 4h
    """
    if not reason.strip() or len(reason) > MAX_LENGTH:
        raise InvalidInput(f"--reason must have from 1 to {MAX_LENGTH} characters.")
    end = None if until is None else _end(until, datetime.now(timezone.utc))
    cloud, _ = live.reach(**access)
    # Administrators often share an account in Keystone.
    by = f"{getpass.getuser()}@{socket.gethostname()}"
    output.print_line(str(set_pause(cloud.compute, by, reason, end, aggregate).reason))


@click.command()
@common.credentials_options
@aggregate_option
def resume(aggregate: str | None, **access: Any) -> None:
    """End a pause. Steps that it skipped stay skipped, and the next audit plans afresh.

    \b
    Example:
      dsm resume
      dsm resume --aggregate rack-7
    """
    cloud, _ = live.reach(**access)
    ended = end_pause(cloud.compute, aggregate)
    output.print_line(f"Ended: {ended.reason}" if ended else "There was no such pause.")
    for other in read_pauses(cloud.compute):
        output.print_line(f"Still in force: {other.reason}")


def _end(text: str, now: datetime) -> datetime:
    try:
        if span := common.as_span(text):
            end = now + span
        else:
            end = datetime.fromisoformat(re.sub("Z$", "+00:00", text))
        end = end.replace(tzinfo=end.tzinfo or timezone.utc).astimezone(timezone.utc)
    except (ValueError, OverflowError):
        raise InvalidInput("--until must be like 90m, 2h, 3d or 2030-01-31T18:00.") from None
    if end <= now:
        raise InvalidInput(f"--until is in the past: it is {now:%Y-%m-%dT%H:%M} UTC.")
    return end
