"""`dsm pause` and `dsm resume`: the brake."""

import getpass
import re
import socket
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import click

from dsm.cli import live
from dsm.cli.common import as_span
from dsm.core.errors import InvalidInput
from dsm.core.wording import printable
from dsm.openstack.pause import MAX_LENGTH, end_pause, read_pauses, set_pause


def _where(command: Any) -> Any:
    for option in (
        click.option("--aggregate", metavar="NAME", help="Only this aggregate's hosts."),
        live.credentials_options,
    ):
        command = option(command)
    return command


@click.command()
@click.option("--reason", required=True, help="Shown to whoever wonders why DSM does nothing.")
@click.option("--until", metavar="END", help="As in 90m, 2h, 3d, or 2030-01-31T18:00 (UTC).")
@_where
def pause(
    reason: str,
    until: str | None,
    aggregate: str | None,
    config_file: tuple[Path, ...],
    os_cloud: str | None,
) -> None:
    """Let DSM start no further step. Those that are running finish.

    \b
    Example:
      dsm pause --reason "Ceph is recovering"
      dsm pause --reason "New switches" --aggregate rack-7 --until 4h
    """
    if not reason.strip() or len(reason) > MAX_LENGTH:
        raise InvalidInput(f"--reason must have from 1 to {MAX_LENGTH} characters.")
    end = None if until is None else _end(until, datetime.now(timezone.utc))
    compute = live.connect(os_cloud, live.read_config(*config_file)).compute
    # Administrators often share an account in Keystone.
    by = f"{getpass.getuser()}@{socket.gethostname()}"
    click.echo(printable(str(set_pause(compute, by, reason, end, aggregate).reason)))


@click.command()
@_where
def resume(aggregate: str | None, config_file: tuple[Path, ...], os_cloud: str | None) -> None:
    """End a pause. Steps that it skipped stay skipped, and the next audit plans afresh.

    \b
    Example:
      dsm resume
      dsm resume --aggregate rack-7
    """
    compute = live.connect(os_cloud, live.read_config(*config_file)).compute
    ended = end_pause(compute, aggregate)
    click.echo(printable(f"Ended: {ended.reason}" if ended else "There was no such pause."))
    for other in read_pauses(compute):
        click.echo(printable(f"Still in force: {other.reason}"))


def _end(text: str, now: datetime) -> datetime:
    try:
        if span := as_span(text):
            end = now + span
        else:
            end = datetime.fromisoformat(re.sub("Z$", "+00:00", text))
        end = end.replace(tzinfo=end.tzinfo or timezone.utc).astimezone(timezone.utc)
    except (ValueError, OverflowError):
        raise InvalidInput("--until must be like 90m, 2h, 3d or 2030-01-31T18:00.") from None
    if end <= now:
        raise InvalidInput(f"--until is in the past: it is {now:%Y-%m-%dT%H:%M} UTC.")
    return end
