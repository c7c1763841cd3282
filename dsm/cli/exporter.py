"""`dsm exporter`: serve Prometheus's metrics from the last reading of the cloud."""

import functools
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timezone
from typing import Any

import click
from oslo_config import cfg
from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.registry import Collector

from dsm import telemetry
from dsm.cli import common, live
from dsm.core.errors import DsmError, InvalidInput, Unavailable
from dsm.core.load.samples import MAX_AGE
from dsm.core.model.usage import Usage
from dsm.openstack import actions, audits
from dsm.openstack.cache import ListCache
from dsm.openstack.cloud import Cloud
from dsm.openstack.inventory import Inventory, read_inventory
from dsm.openstack.pause import read_pauses
from dsm.openstack.watcher import Watcher
from dsm.report import metrics
from dsm.telemetry.base import Window

LOG = logging.getLogger(__name__)

Source = Callable[[], Iterable[Metric]]


@click.command()
@common.cloud_options
@click.option("--address", default="127.0.0.1", show_default=True, help="Where to listen.")
@click.option("--port", type=click.IntRange(1, 65535), default=9788, show_default=True)
@click.option(
    "--interval",
    type=click.IntRange(1, 600),
    default=120,
    show_default=True,
    help="Seconds between readings of the cloud.",
)
def exporter(address: str, port: int, interval: int, **access: Any) -> None:
    """Serve metrics of DSM's audits, steps and hosts. The cloud is not changed.

    They name hosts and need no password, so choose --address with care.

    \b
    Example:
      dsm exporter --config-file /etc/watcher/watcher.conf
    """
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    readings = Readings(Sources(*live.reach(**access)).by_name())
    registry = CollectorRegistry()
    registry.register(readings)
    try:
        start_http_server(port, address, registry)
    except (OSError, UnicodeError) as error:
        raise InvalidInput(f"Cannot listen on {address}, port {port}: {error}") from None
    click.echo(f"Serving /metrics on {address}, port {port}.")
    while True:
        readings.refresh()
        time.sleep(interval)


class Readings(Collector):
    """A scrape gets what was last read. A source that fails keeps its last metrics."""

    def __init__(self, sources: dict[str, Source]) -> None:
        self._sources = sources
        self._metrics: dict[str, list[Metric]] = {name: [] for name in sources}
        self._read_at = dict.fromkeys(sources, 0.0)

    def refresh(self) -> None:
        for name, read in self._sources.items():
            try:
                self._metrics[name], self._read_at[name] = list(read()), time.time()
            except Exception as error:
                unexpected = not isinstance(error, DsmError)
                LOG.warning("Cannot read %s: %s", name, error, exc_info=unexpected)

    def collect(self) -> Iterator[Metric]:
        yield metrics.gauge(
            "exporter_last_success_timestamp_seconds",
            "When the exporter last read each of its sources. 0 if it never has.",
            "source",
            self._read_at,
        )
        for families in self._metrics.values():
            yield from families


class Sources:
    def __init__(self, cloud: Cloud, conf: cfg.ConfigOpts) -> None:
        self._cloud, self._watcher = cloud, cloud.beside_nova(Watcher)
        settings, cache = live.inventory_settings(conf), ListCache(cloud.compute)
        self._read_inventory = functools.partial(read_inventory, cloud, settings, cache=cache)
        self._inventory: Inventory | None = None
        self._telemetry = telemetry.load_with_history(conf, cloud.compute.session)
        self._interval = live.audit_options(conf).sample_interval

    def by_name(self) -> dict[str, Source]:
        return {
            "pauses": lambda: metrics.of_pauses(read_pauses(self._cloud.compute)),
            "audits": self._audits,
            "steps": self._steps,
            "hosts": self._hosts,
            "telemetry": self._samples,
        }

    def _audits(self) -> Iterable[Metric]:
        continuous, now = audits.continuous_audits(self._watcher), datetime.now(timezone.utc)
        begun = (audit for audit in audits.running(continuous) if audits.has_begun(audit, now))
        runs = [audits.last_run(self._watcher, audit) for audit in begun]
        return metrics.of_audits(runs, audits.stopped(continuous))

    def _steps(self) -> Iterable[Metric]:
        since = datetime.now(timezone.utc) - metrics.RECENT
        return metrics.of_steps(actions.ended_since(self._watcher, since))

    def _hosts(self) -> Iterable[Metric]:
        self._inventory = None
        self._inventory = cloud = self._read_inventory()
        unmeasured = (Usage.unmeasured(len(rows)) for rows in (cloud.hosts, cloud.servers))
        return metrics.of_hosts(cloud.snapshot(self._window(), *unmeasured))

    def _samples(self) -> Iterable[Metric]:
        if (cloud := self._inventory) is None:
            raise Unavailable("The hosts are not known.")
        window = self._window()
        use = self._telemetry.host_use(cloud.hosts, window)
        return metrics.of_samples(cloud.snapshot(window, use))

    def _window(self) -> Window:
        return Window(datetime.now(timezone.utc), self._interval, MAX_AGE + 1)
