"""What Prometheus, Aetos and Gnocchi share: from named series to matrices of use."""

import abc
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from keystoneauth1.session import Session
from oslo_config import cfg

from dsm.core.errors import InvalidInput
from dsm.core.load.samples import is_fresh
from dsm.core.model.records import Host, Server
from dsm.core.model.usage import Floats, Mask, Usage, check_samples, last_columns
from dsm.telemetry import cpusets, grid, options
from dsm.telemetry.base import Telemetry, Window
from dsm.telemetry.connection import Connection

POLLING_INTERVAL_S = 300  # Ceilometer's default.


class Meter(NamedTuple):
    query: str
    polled: bool = False  # By Ceilometer, so it moves once in a polling interval.
    counter: bool = False
    scale: float = 1  # To cores, a share, MB or Mbit/s.
    per_cpu: bool = False  # It adds up a series for each CPU of a host, and so gives cores.
    fallback: "Meter | None" = None  # For the servers of which this one has no fresh sample.


class Store(Telemetry):
    averaged = True
    watcher_group: str  # The section of watcher.conf for the same source.

    def __init__(self, conf: cfg.ConfigOpts, keystone: Session | None = None) -> None:
        super().__init__(conf)
        self.settings = conf[options.GROUP]
        self.connection = self.connect(keystone)
        self.meters = self.default_meters() | {
            name: self.own_meter(name, query)
            for name in options.QUERIES
            if (query := self.settings[f"{name}_query"])
        }

    def of_watcher(self, name: str) -> str | None:
        return options.of_watcher(self.conf, self.watcher_group, name)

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

    @abc.abstractmethod
    def polling_interval(self, window: Window) -> float: ...

    def cpu_counts(self, hosts: Sequence[Host], measured: Mask, window: Window) -> Floats:
        """How many CPUs each machine has, or NaN."""
        return np.full(len(hosts), np.nan)

    def host_use(self, hosts: Sequence[Host], window: Window) -> Usage:
        names = [host.name for host in hosts]
        if not names:
            return Usage.unmeasured(0)
        use = Usage._make(self._read(f"host_{meter}", names, window) for meter in Usage._fields)
        busy = use.cpu
        counted = self.cpu_counts(hosts, is_fresh(busy), window)[:, None]
        for_servers = np.array([[cpusets.for_servers(host)] for host in hosts])
        machine = np.fmax(counted, for_servers)
        if self.meters["host_cpu"].per_cpu:
            # An exporter that lists fewer CPUs than Nova shares out shows a sample of them.
            shared = np.array([[cpusets.shared(host)] for host in hosts])
            busy *= np.fmax(shared / counted, 1)
        else:
            busy *= machine
        busy[busy > 1.05 * machine] = np.nan  # Such as across a reboot.
        if (reserved := machine - for_servers).any():
            on_reserved = last_columns(self._read("host_reserved", names, window), window.samples)
            busy -= np.minimum(np.nan_to_num(on_reserved), reserved)
        np.clip(busy, 0, for_servers, out=busy)
        return use

    def server_use(self, servers: Sequence[Server], window: Window) -> Usage:
        ids = [server.id for server in servers]
        use = Usage._make(self._read(f"server_{meter}", ids, window) for meter in Usage._fields)
        if self.meters["server_cpu"].counter:
            # No running guest uses no CPU at all: an exporter is repeating its last poll.
            repeated = use.cpu == 0
            use.cpu[repeated] = use.memory[repeated] = np.nan
        for name, matrix in use._asdict().items():
            self._fall_back(matrix, f"server_{name}", ids, window)
        np.minimum(use.cpu, np.array([server.vcpus for server in servers])[:, None], out=use.cpu)
        return use

    def resident(self, servers: Sequence[Server], window: Window) -> Floats | None:
        ids = [server.id for server in servers]
        held = self._read("server_resident", ids, window)
        self._fall_back(held, "server_resident", ids, window)
        return None if np.isnan(held).all() else held

    def _fall_back(self, matrix: Floats, name: str, ids: Sequence[str], window: Window) -> None:
        """Complete, from the meter's fallback, the rows that have no fresh sample."""
        fallback = self.meters[name].fallback if name in self.meters else None
        if fallback and (rows := np.flatnonzero(~is_fresh(matrix)).tolist()):
            found = self._matrix(fallback, "server", [ids[n] for n in rows], window)
            for row, samples in zip(rows, found, strict=True):
                np.copyto(matrix[row], samples, where=np.isnan(matrix[row]))

    def _read(self, name: str, names: Sequence[str], window: Window) -> Floats:
        if not names or name not in self.meters:
            return np.empty((len(names), 0))
        return self._matrix(self.meters[name], name.partition("_")[0], names, window)

    def _matrix(self, meter: Meter, owner: str, names: Sequence[str], window: Window) -> Floats:
        check_samples(len(names), window.samples)
        taken = window
        if meter.polled:
            taken = grid.in_whole_polls(window, self.polling_interval(window))
        matrix = self.fetch(meter, owner, names, taken)
        matrix *= meter.scale
        return grid.resampled(matrix, taken.interval, window)


def check_single(query: str, count: int) -> None:
    if count > 1:
        raise InvalidInput(f"`{query}` gives {count} series, not one. Sum them in the query.")
