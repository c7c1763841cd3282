"""Does telemetry know the hosts and servers that Nova has?"""

import bisect
import math
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone

import numpy as np
from keystoneauth1.session import Session
from oslo_config import cfg

from dsm import telemetry
from dsm.cli.checks.finding import Finding
from dsm.core.load.samples import is_fresh
from dsm.core.model.records import Host
from dsm.core.model.usage import Floats
from dsm.core.strategies import STRATEGIES
from dsm.core.wording import some
from dsm.openstack.inventory import Inventory
from dsm.telemetry.base import LoadSource, Telemetry, Window
from dsm.telemetry.loading import driver_name
from dsm.telemetry.names import match_hosts
from dsm.telemetry.options import SAMPLE_INTERVAL
from dsm.telemetry.prometheus import Prometheus

SAMPLES = 12


def check_samples(
    inventory: Inventory, conf: cfg.ConfigOpts, keystone: Session
) -> Iterator[Finding]:
    source = telemetry.load_with_history(conf, keystone)
    conf.register_opt(SAMPLE_INTERVAL, "dsm")
    window = Window(datetime.now(timezone.utc), conf.dsm.sample_interval, SAMPLES)
    hosts = [host for host in inventory.hosts if host.up]
    names = [host.name for host in hosts]
    cpu = source.host_use(hosts, window).cpu
    if names and np.isnan(cpu).all():
        yield _no_host_matches(names, source)
    else:
        yield _freshness(
            "host",
            names,
            cpu,
            "Check that its exporter runs and is scraped, and that its label holds its name.",
        )
        if names:
            yield _retention(source, hosts, window)

    up = set(names)
    servers = [s for s in inventory.servers if s.state == "active" and s.host in up]
    use = source.server_use(servers, window)
    ids = [server.id for server in servers]
    yield _freshness(
        "server",
        ids,
        use.cpu,
        "A new server needs two polls. Otherwise check the polling agent or exporter on its "
        "host, and that any [dsm_telemetry] server_metrics or server_label is right.",
    )
    if blind := np.compress(is_fresh(use.cpu) & ~is_fresh(use.memory), ids).tolist():
        yield Finding(
            "warning",
            "server memory",
            f"{len(blind):,} server(s) report CPU but no memory use, so their memory is never "
            f"right-sized: {some(blind)}.",
            "Poll memory.usage, keep [libvirt] mem_stats_period_seconds above 0 in nova.conf, "
            "and give the guests the virtio balloon driver.",
        )


def _retention(source: Telemetry, hosts: list[Host], window: Window) -> Finding:
    def is_blank(hours_ago: int) -> bool:
        then = Window(window.end - timedelta(hours=hours_ago - 1), window.interval, 3)
        return bool(np.isnan(source.host_use(hosts, then).cpu).all())

    needs = {name: math.ceil(strategy.history_s / 3600) for name, strategy in STRATEGIES.items()}
    longest = max(needs.values())
    if not is_blank(longest):
        return Finding("ok", "retention", f"History reaches back the {longest} h that DSM reads.")
    kept = bisect.bisect(range(1, longest), False, key=is_blank)
    short = ", ".join(f"dsm_{name} {hours} h" for name, hours in needs.items() if hours > kept)
    return Finding(
        "warning",
        "retention",
        f"History reaches back under {max(kept, 1)} h, which is less than is read by {short}. "
        "Forecasts learn from what there is, and right-sizing shrinks nothing without a week.",
        "Unless the cloud is that new, keep 8 days or more, as with Prometheus's "
        "--storage.tsdb.retention.time=8d.",
    )


def _freshness(kind: str, names: list[str], cpu: Floats, fix: str) -> Finding:
    check = f"{kind} samples"
    if not (stale := np.compress(~is_fresh(cpu), names).tolist()):
        return Finding("ok", check, f"All {len(names):,} running {kind}s have fresh samples.")
    return Finding(
        "problem" if kind == "host" or len(stale) == len(names) else "warning",
        check,
        f"{len(stale):,} of {len(names):,} running {kind}s have no fresh CPU sample and are left "
        f"alone: {some(stale)}.",
        fix,
    )


def check_readings(inventory: Inventory, nova: cfg.ConfigOpts) -> Iterator[Finding]:
    """The scheduler has a source of its own, in nova.conf."""
    if driver_name(nova) == "agent":
        text = "Only the scheduler hears dsm-agent. Its log names the hosts that are silent."
        yield Finding("skipped", "scheduler's samples", text)
        return
    source = telemetry.load(nova)
    names = [host.name for host in inventory.hosts if host.up]
    matched = match_hosts(names, source.readings())
    if names and not matched:
        yield _no_host_matches(names, source)._replace(check="scheduler's samples")
    elif missing := [name for name in names if name not in matched]:
        yield Finding(
            "problem",
            "scheduler's samples",
            f"{len(missing):,} host(s) have no sample and are judged by their allocations: "
            f"{some(missing)}.",
            "Check that their exporters run and are scraped.",
        )
    else:
        yield Finding("ok", "scheduler's samples", f"All {len(names):,} running hosts have one.")


def _no_host_matches(names: list[str], source: LoadSource) -> Finding:
    where, fix = "Telemetry", "Check that the hosts are measured, under the names that Nova uses."
    if isinstance(source, Prometheus):
        where = "Prometheus"
        fix = (
            "Enable the node exporter's uname collector, or set [dsm_telemetry] host_label to the "
            "label that holds the host's name. Set scrape_interval if it is over a minute. Aetos "
            "shows hosts only to the admin and service roles."
        )
    known = some(sorted(source.readings())) or "no host"
    text = f"{where} names {known}, and none of Nova's hosts ({some(names)})."
    return Finding("problem", "host label", text, fix)
