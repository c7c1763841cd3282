"""`dsm history`"""

from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import click
from oslo_config import cfg

from dsm import telemetry
from dsm.cli import common, live, output
from dsm.core.errors import DsmError
from dsm.core.model.snapshot import Snapshot
from dsm.openstack.actions import Action, ended_since, with_real_destinations
from dsm.openstack.cloud import Cloud
from dsm.openstack.inventory import read_inventory
from dsm.openstack.watcher import Watcher
from dsm.report import files
from dsm.report import history as steps


@click.command()
@click.option(
    "--since",
    type=common.Duration(),
    default="24h",
    show_default=True,
    help="How far to look back, as in 90m, 12h or 7d.",
)
@click.option("--server", metavar="NAME_OR_ID", help="Only the steps of this server.")
@click.option("--host", metavar="NAME", help="Only the steps from, to or on this host.")
@common.cloud_options
@output.report_option
@common.json_option
def history(
    since: timedelta,
    server: str | None,
    host: str | None,
    report: Path | None,
    as_json: bool,
    **access: Any,
) -> None:
    """Show what DSM did, why, and whether it helped. The cloud is not changed.

    \b
    Example:
      dsm history --since 12h --config-file /etc/watcher/watcher.conf
      dsm history --host compute-7 --os-cloud admin --telemetry http://prometheus:9090
    """
    cloud, conf = live.reach(**access)
    start = datetime.now(timezone.utc) - since
    actions = with_real_destinations(ended_since(cloud.beside_nova(Watcher), start), cloud.compute)
    shown = [action for action in actions if steps.concerns(action, server, host)]
    plans = {action.action_plan_uuid for action in shown}
    actions = [action for action in actions if action.action_plan_uuid in plans]
    entries = list(steps.entries(shown, actions, _measure(shown, actions, cloud, conf)))
    summary, tables = steps.summary(entries), steps.tables(entries)
    if report:
        from dsm.report.html.pages import tables_page

        subject = ", ".join(filter(None, (server, host, f"since {start:%Y-%m-%d %H:%M} UTC")))
        files.write(report, tables_page("history", subject, summary, tables, steps.METHOD))
    if as_json:
        common.print_json({"since": start, "steps": entries})
        return
    output.print_line(summary)
    for table in tables:
        common.print_table(*table)


def _measure(
    shown: Sequence[Action], actions: Sequence[Action], cloud: Cloud, conf: cfg.ConfigOpts
) -> Snapshot | None:
    """What was done is worth showing even when telemetry is down."""
    if not (hosts := {host for move in steps.moves(shown) for host in steps.hosts_of(move)}):
        return None
    try:
        source = telemetry.load_with_history(conf, cloud.compute.session)
        interval = live.audit_options(conf).sample_interval
        inventory = read_inventory(cloud, live.inventory_settings(conf), hosts)
        window = steps.window_for(actions, datetime.now(timezone.utc), interval)
        return inventory.measure(source, window)
    except DsmError as error:
        output.print_line(f"Load is not shown: {error}", err=True)
        return None
