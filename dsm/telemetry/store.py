"""What Prometheus, Aetos and Gnocchi share: from named series to matrices of use."""

import abc
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from keystoneauth1.session import Session
from oslo_config import cfg

from dsm.core.errors import InvalidInput
from dsm.core.model.records import Host, Server
from dsm.core.model.usage import MAX_SAMPLES, Floats, Usage
from dsm.telemetry import grid, options
from dsm.telemetry.base import Telemetry, Window
from dsm.telemetry.connection import Connection


class Meter(NamedTuple):
    query: str
    polled: bool = False  # By Ceilometer, so it moves once in a polling interval.
    counter: bool = False
    scale: float = 1  # To a share of the host, cores, MB or Mbit/s.


class Store(Telemetry):
    def __init__(self, conf: cfg.ConfigOpts, keystone: Session | None = None) -> None:
        super().__init__(conf)
        self.settings = conf[options.GROUP]
        self.connection = self.connect(keystone)
        self.meters = self.default_meters()
        for owner in ("host", "server"):
            for name in (f"{owner}_{resource}" for resource in Usage._fields):
                if query := self.settings[f"{name}_query"]:
                    self.meters[name] = self.own_meter(name, query)

    @abc.abstractmethod
    def connect(self, keystone: Session | None) -> Connection: ...

    @abc.abstractmethod
    def default_meters(self) -> dict[str, Meter]:
        """Under names such as `host_cpu`."""

    @abc.abstractmethod
    def own_meter(self, name: str, query: str) -> Meter: ...

    @abc.abstractmethod
    def fetch(self, meter: Meter, owner: str, names: Sequence[str], window: Window) -> Floats:
        """A row for each of the named hosts or servers."""

    def host_use(self, hosts: Sequence[Host], window: Window) -> Usage:
        use = self._use("host", [host.name for host in hosts], window)
        use.cpu[use.cpu > 1.05] = np.nan  # Such as across a reboot.
        np.minimum(use.cpu, 1, out=use.cpu)
        use.cpu[:] *= np.array([host.cpus for host in hosts])[:, None]
        return use

    def server_use(self, servers: Sequence[Server], window: Window) -> Usage:
        use = self._use("server", [server.id for server in servers], window)
        if self.meters["server_cpu"].counter:
            # No running guest uses no CPU at all: an exporter is repeating its last poll.
            repeated = use.cpu == 0
            use.cpu[repeated] = use.memory[repeated] = np.nan
        np.minimum(use.cpu, np.array([server.vcpus for server in servers])[:, None], out=use.cpu)
        return use

    def resident(self, servers: Sequence[Server], window: Window) -> Floats | None:
        held = self._matrix("server", "resident", [server.id for server in servers], window)
        return None if np.isnan(held).all() else held

    def _use(self, owner: str, names: Sequence[str], window: Window) -> Usage:
        return Usage(*(self._matrix(owner, meter, names, window) for meter in Usage._fields))

    def _matrix(self, owner: str, resource: str, names: Sequence[str], window: Window) -> Floats:
        if len(names) * window.samples > MAX_SAMPLES:
            raise InvalidInput(
                f"{window.samples:,} samples for each of {len(names):,} {owner}s pass the limit "
                f"of {MAX_SAMPLES:,}. Use a shorter history or a longer interval."
            )
        if not names or not (meter := self.meters.get(f"{owner}_{resource}")):
            return np.empty((len(names), 0))
        taken = window
        if meter.polled:
            taken = grid.in_whole_polls(window, self.settings.polling_interval)
        matrix = self.fetch(meter, owner, names, taken)
        matrix *= meter.scale
        return grid.resampled(matrix, taken.interval, window)


def check_single(query: str, count: int) -> None:
    if count > 1:
        raise InvalidInput(f"`{query}` gives {count} series, not one. Sum them in the query.")
