"""`dsm snapshot`: read a live cloud into a file."""

import contextlib
import dataclasses
import math
import os
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace
from oslo_config import cfg
from rich.console import Console

from dsm import telemetry
from dsm.cli import common, live, output
from dsm.core.errors import DsmError, InvalidInput
from dsm.core.load.samples import is_fresh
from dsm.core.model.plan import Note
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Scaling
from dsm.core.strategies import STRATEGIES
from dsm.openstack import actions
from dsm.openstack.api import Api
from dsm.openstack.cloud import Cloud
from dsm.openstack.inventory import LOOKBACK, read_inventory
from dsm.openstack.scaling import declared
from dsm.openstack.watcher import Watcher
from dsm.report import files
from dsm.telemetry.base import Window

HOURS = math.ceil(max(strategy.history_s for strategy in STRATEGIES.values()) / 3600)


class Identity(Api):
    name = "Keystone"
    service_type = "identity"


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, resolve_path=True, path_type=Path))
@common.cloud_options
@click.option(
    "--hours",
    type=common.Amount(0, 24 * 366, min_open=True),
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
@common.json_option
def snapshot(
    file: Path, hours: float, interval: int | None, anonymize: bool, as_json: bool, **access: Any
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
    taken = read_cloud(*live.reach(**access), hours, interval)
    files.write_snapshot(file, taken, anonymize)
    _report(file, taken, as_json)


def read_cloud(
    cloud: Cloud, conf: cfg.ConfigOpts, hours: float = HOURS, interval: int | None = None
) -> Snapshot:
    source = telemetry.load_with_history(conf, cloud.compute.session)
    interval = interval or live.audit_options(conf).sample_interval
    samples = max(1, round(hours * 3600 / interval))
    with Console(stderr=True).status("Reading the cloud and its history"):
        inventory = read_inventory(cloud, live.inventory_settings(conf))
        now, ended = datetime.now(timezone.utc), []
        with contextlib.suppress(DsmError):  # There may be no Watcher yet. A later note says so.
            ended = actions.ended_since(cloud.beside_nova(Watcher), now - LOOKBACK)
        actions.remember(inventory, ended, now)
        taken = inventory.measure(source, Window(now, interval, samples))
        taken = inventory.with_flavors(taken, cloud.compute)
        if conf.config_file:  # Otherwise the audits' limits are unknown.
            taken = actions.with_limits(taken, live.audit_options(conf), ended)
        return with_project_names(with_scaled_services(taken, cloud), cloud)


def with_scaled_services(snapshot: Snapshot, cloud: Cloud) -> Snapshot:
    """Those that Watcher's audits declare."""
    try:
        audits = cloud.beside_nova(Watcher).audits()
    except DsmError as error:
        note = Note("Watcher", Scaling.SERVICES_UNREAD(error=str(error)))
        return dataclasses.replace(snapshot, notes=[*snapshot.notes, note])
    running = (
        audit["parameters"]
        for audit in audits
        if audit.get("strategy_name") == declared.STRATEGY and audit["state"] in declared.RUNNING
    )
    return declared.with_services(snapshot, cloud, running)


def with_project_names(snapshot: Snapshot, cloud: Cloud) -> Snapshot:
    keystone = cloud.beside_nova(Identity, version=3)
    try:
        names = {
            project["id"]: project["name"] for project in keystone.get("/projects")["projects"]
        }
    except DsmError:
        return snapshot  # Their ids will do.
    servers = [replace(one, project_name=names.get(one.project)) for one in snapshot.servers]
    return dataclasses.replace(snapshot, servers=servers)


def _report(file: Path, taken: Snapshot, as_json: bool) -> None:
    counts: dict[str, Any] = {
        "hosts": len(taken.hosts),
        "servers": len(taken.servers),
        "measured_hosts": int(is_fresh(taken.host_use.cpu).sum()),
        "measured_servers": int(is_fresh(taken.server_use.cpu).sum()),
    }
    if as_json:
        notes = [note.to_dict() for note in taken.notes]
        common.print_json({"file": str(file), "time": taken.time, **counts, "notes": notes})
        return
    click.echo(
        "Wrote {file}: {hosts:,} hosts and {servers:,} servers, of which {measured_hosts:,} and "
        "{measured_servers:,} have fresh samples.".format(file=file, **counts)
    )
    for note in taken.notes:
        output.print_line(f"{note.subject}: {taken.word(note.reason)}")
    if counts["measured_hosts"] < sum(host.up for host in taken.hosts):
        click.echo("Strategies leave alone what is not measured. `dsm check` says why it is not.")
