"""`dsm check`: find the usual mistakes in an installation."""

import contextlib
import itertools
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
from oslo_config import cfg

from dsm.cli import common, live
from dsm.cli.checks.access import check_roles, check_visibility
from dsm.cli.checks.config import check_precedence
from dsm.cli.checks.coverage import check_coverage
from dsm.cli.checks.destinations import check_destinations
from dsm.cli.checks.finding import Finding
from dsm.cli.checks.migration import check_convergence
from dsm.cli.checks.samples import check_readings, check_samples
from dsm.cli.checks.scheduler import check_scheduler
from dsm.cli.checks.scheduler_cloud import check_scheduler_in_cloud
from dsm.cli.checks.watcher import check_pauses, check_watcher
from dsm.core.errors import DsmError
from dsm.core.wording import printable
from dsm.openstack.api import Refused
from dsm.openstack.audits import continuous_audits
from dsm.openstack.cloud import Cloud
from dsm.openstack.inventory import read_inventory
from dsm.openstack.watcher import Watcher

_COLORS = {"ok": "green", "skipped": None, "warning": "yellow", "problem": "red"}


@click.command()
@common.config_option("--nova-config", "The scheduler's nova.conf.")
@common.config_option("--watcher-config", "Watcher's watcher.conf.")
@common.os_cloud_option
@common.telemetry_options
@common.json_option
def check(
    nova_config: tuple[Path, ...],
    watcher_config: tuple[Path, ...],
    os_cloud: str | None,
    url: str | None,
    driver: str | None,
    as_json: bool,
) -> None:
    """Find the usual mistakes in an installation, and say how to fix each.

    It changes nothing, and exits with 1 if it finds a problem.

    \b
    Example:
      dsm check --nova-config /etc/nova/nova.conf --watcher-config /etc/watcher/watcher.conf
      dsm check --os-cloud admin --telemetry http://prometheus:9090
    """
    nova = live.read_config(*nova_config) if nova_config else None
    conf = live.read_config(*watcher_config, url=url, driver=driver)
    findings = []
    for finding in itertools.chain(
        check_precedence(nova_config),
        check_precedence(watcher_config),
        _findings(nova, conf, os_cloud, bool(watcher_config)),
    ):
        findings.append(finding)
        if not as_json:
            _print(finding)
    problems = sum(finding.status == "problem" for finding in findings)
    if as_json:
        common.print_json({"problems": problems, "findings": [f._asdict() for f in findings]})
    else:
        click.echo(f"{problems or 'No'} problem{'' if problems == 1 else 's'} found.")
    sys.exit(1 if problems else 0)


def _findings(
    nova: cfg.ConfigOpts | None, conf: cfg.ConfigOpts, os_cloud: str | None, has_watcher_conf: bool
) -> Iterator[Finding]:
    if nova is None:
        yield Finding("skipped", "scheduler", "Give --nova-config to check it.")
    else:
        yield from _guarded("scheduler", check_scheduler(nova))
        yield from _guarded("live migration", check_convergence(nova))
    if not has_watcher_conf:
        yield Finding("skipped", "applier", "Give --watcher-config to check it.")
    try:
        cloud = live.connect(os_cloud, conf)
    except DsmError as error:
        only_nova = nova is not None and not os_cloud and not has_watcher_conf
        yield Finding("skipped" if only_nova else "problem", "cloud", str(error))
        return
    yield from _guarded("permissions", check_roles(cloud.compute.session))
    watcher = cloud.beside_nova(Watcher)
    yield from _guarded("watcher", check_watcher(watcher, conf if has_watcher_conf else None))
    if nova is not None:
        yield from _guarded("scheduler", check_scheduler_in_cloud(nova, cloud.compute, watcher))
    yield from _guarded("inventory", _measurements(cloud, conf, nova, has_watcher_conf))


def _measurements(
    cloud: Cloud, conf: cfg.ConfigOpts, nova: cfg.ConfigOpts | None, has_watcher_conf: bool
) -> Iterator[Finding]:
    inventory = read_inventory(cloud, live.inventory_settings(conf))
    yield check_visibility(inventory)
    yield check_destinations(inventory)
    yield from check_pauses(inventory.pauses)
    with contextlib.suppress(DsmError):  # The check of Watcher has said why.
        yield from check_coverage(continuous_audits(cloud.beside_nova(Watcher)), inventory)
    if has_watcher_conf or conf.dsm_telemetry.url or conf.dsm_telemetry.driver:
        yield from _guarded("telemetry", check_samples(inventory, conf, cloud.compute.session))
    else:
        yield Finding("skipped", "telemetry", "Give --watcher-config or --telemetry to check it.")
    if nova is not None:
        yield from _guarded("scheduler's samples", check_readings(inventory, nova))


def _guarded(name: str, findings: Iterable[Finding]) -> Iterator[Finding]:
    """A check that cannot go on has found a problem, and the other checks still run."""
    try:
        yield from findings
    except Refused as error:
        fix = "Give the user the admin role. DSM needs Nova 33 and Watcher 16, or later."
        yield Finding("problem", name, str(error), fix)
    except (DsmError, cfg.Error) as error:
        yield Finding("problem", name, str(error))


def _print(finding: Finding) -> None:
    status = click.style(f"{finding.status:8}", fg=_COLORS[finding.status])
    click.echo(f"{status}{finding.check}: {printable(finding.text)}")
    if finding.fix:
        click.echo(f"{'':8}Fix: {printable(finding.fix)}")
