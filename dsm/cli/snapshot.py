"""`dsm snapshot`: read a live cloud into a file."""

import contextlib
import math
import os
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import click
from oslo_config import cfg
from rich.console import Console

from dsm import telemetry
from dsm.cli import live
from dsm.cli.common import Amount, json_option, print_json
from dsm.cli.extras import with_project_names, with_scaled_services
from dsm.core.errors import DsmError, InvalidInput
from dsm.core.load import samples as history
from dsm.core.model.snapshot import Snapshot
from dsm.core.strategies import STRATEGIES
from dsm.core.wording import printable
from dsm.openstack import actions
from dsm.openstack.cloud import Cloud
from dsm.openstack.inventory import LOOKBACK, read_inventory
from dsm.openstack.watcher import Watcher
from dsm.report import files
from dsm.telemetry.base import Telemetry, Window

HOURS = math.ceil(max(strategy.history_s for strategy in STRATEGIES.values()) / 3600)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, resolve_path=True, path_type=Path))
@live.cloud_options
@click.option(
    "--hours",
    type=Amount(0, 24 * 366, min_open=True),
    default=HOURS,
    show_default=True,
    help="How much history to read. The default serves every strategy.",
)
@click.option(
    "--interval",
    type=click.IntRange(1, 86400),
    help="Seconds between samples. By default [dsm] sample_interval, or 300.",
)
@click.option("--anonymize", is_flag=True, help="Replace every name, as for a bug report.")
@json_option
def snapshot(
    file: Path,
    os_cloud: str | None,
    url: str | None,
    driver: str | None,
    config_file: tuple[Path, ...],
    hours: float,
    interval: int | None,
    anonymize: bool,
    as_json: bool,
) -> None:
    """Read a live cloud into FILE, as an audit would see it. The cloud is not changed.

    \b
    Example:
      dsm snapshot cloud.json --os-cloud admin --telemetry http://prometheus:9090
      dsm snapshot report.json --config-file /etc/watcher/watcher.conf --anonymize
    """
    if file.exists() and not file.is_file():
        raise InvalidInput(f"{file} is not a regular file.")
    if not os.access(file.parent, os.W_OK):
        raise InvalidInput(f"{file}: Its folder does not exist, or cannot be written to.")
    conf = live.read_config(*config_file, url=url, driver=driver)
    taken = read_cloud(os_cloud, conf, hours, interval)
    files.write_snapshot(file, taken, anonymize)
    _report(file, taken, as_json)


def read_cloud(
    os_cloud: str | None, conf: cfg.ConfigOpts, hours: float = HOURS, interval: int | None = None
) -> Snapshot:
    cloud = live.connect(os_cloud, conf)
    source = telemetry.load_with_history(conf, cloud.compute.session)
    interval = interval or live.audit_options(conf).sample_interval
    window = Window(datetime.now(timezone.utc), interval, max(1, round(hours * 3600 / interval)))
    with Console(stderr=True).status("Reading the cloud and its history"):
        taken = _as_an_audit_sees_it(cloud, source, window, conf)
        return with_project_names(with_scaled_services(taken, cloud), cloud)


def _as_an_audit_sees_it(
    cloud: Cloud, source: Telemetry, window: Window, conf: cfg.ConfigOpts
) -> Snapshot:
    inventory = read_inventory(cloud, live.inventory_settings(conf))
    now, ended = datetime.now(timezone.utc), []
    with contextlib.suppress(DsmError):  # There may be no Watcher yet. A later note says so.
        ended = actions.ended_since(cloud.beside_nova(Watcher), now - LOOKBACK)
    actions.remember(inventory, ended, now)
    taken = inventory.measure(source, window._replace(end=now))
    taken = inventory.with_flavors(taken, cloud.compute)
    if not conf.config_file:  # Then the audits' limits are unknown.
        return taken
    return actions.with_limits(taken, live.audit_options(conf), ended)


def _report(file: Path, taken: Snapshot, as_json: bool) -> None:
    counts: dict[str, Any] = {
        "hosts": len(taken.hosts),
        "servers": len(taken.servers),
        "measured_hosts": int(history.is_fresh(taken.host_use.cpu).sum()),
        "measured_servers": int(history.is_fresh(taken.server_use.cpu).sum()),
    }
    if as_json:
        notes = [note.to_dict() for note in taken.notes]
        print_json({"file": str(file), "time": taken.time, **counts, "notes": notes})
        return
    click.echo(
        "Wrote {file}: {hosts:,} hosts and {servers:,} servers, of which {measured_hosts:,} and "
        "{measured_servers:,} have fresh samples.".format(file=file, **counts)
    )
    for note in taken.notes:
        click.echo(printable(f"{note.subject}: {taken.word(note.reason)}"))
    if counts["measured_hosts"] < sum(host.up for host in taken.hosts):
        click.echo("Strategies leave alone what is not measured. `dsm check` says why it is not.")
