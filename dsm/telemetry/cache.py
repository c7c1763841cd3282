"""History that is kept between audits, so that each fetches only what is new.

A sample is filed under the multiple of the interval that is nearest to it. So a window's newest
samples are exact, and its older ones were taken less than an interval from their moments.
"""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dsm.core.model.records import Host, Server
from dsm.core.model.usage import Floats, Usage
from dsm.telemetry.base import Reading, Telemetry, Window

LATE_S = 900  # A sample may arrive or change for so long, and is read again until then.
KEPT_S = 8 * 86400

Read = Callable[[Sequence[Any], Window], Usage]


class Cache(Telemetry):
    """It keeps four bytes a sample, for the hosts and servers that were last asked about."""

    def __init__(self, source: Telemetry, interval: float) -> None:
        super().__init__(source.conf)
        self.source, self.averaged = source, source.averaged
        self._hosts = _History(source.host_use, interval)
        self._servers = _History(source.server_use, interval)

    def host_use(self, hosts: Sequence[Host], window: Window) -> Usage:
        return self._hosts.use(hosts, [host.name for host in hosts], window)

    def server_use(self, servers: Sequence[Server], window: Window) -> Usage:
        return self._servers.use(servers, [server.id for server in servers], window)

    def resident(self, servers: Sequence[Server], window: Window) -> Floats | None:
        return self.source.resident(servers, window)

    def series(self, query: str, window: Window) -> Floats:
        return self.source.series(query, window)

    def readings(self) -> dict[str, Reading]:
        return self.source.readings()


class _Table(NamedTuple):
    rows: dict[str, int]
    last: int  # The newest sample's multiple of the interval.
    use: Usage

    @property
    def samples(self) -> int:
        return self.use.cpu.shape[1]


class _History:
    def __init__(self, read: Read, interval: float) -> None:
        self._read, self._interval = read, interval
        self._late = max(3, math.ceil(LATE_S / interval))
        self._table = _Table({}, 0, Usage.unmeasured(0))
        self._lock = threading.Lock()  # Audits run side by side.

    def use(self, items: Sequence[Any], names: list[str], window: Window) -> Usage:
        # An action's glance at a few hosts must neither wait for an audit nor evict its week.
        worth_keeping = 10 * self._late < window.samples <= KEPT_S / self._interval
        if window.interval != self._interval or not worth_keeping or not items:
            return self._read(items, window)
        with self._lock:
            last = round(window.end.timestamp() / self._interval)
            kept, elapsed = self._table, last - self._table.last
            if kept.samples >= window.samples and 0 <= elapsed < kept.samples - 2 * self._late:
                use = self._advanced(items, names, window, elapsed)
            else:
                use = Usage._make(meter.astype(np.float32) for meter in self._read(items, window))
            self._table = _Table({name: n for n, name in enumerate(names)}, last, use)
        return Usage(*(meter[:, -window.samples :].astype(float) for meter in use))

    def _advanced(
        self, items: Sequence[Any], names: list[str], window: Window, elapsed: int
    ) -> Usage:
        kept = self._table
        rows = np.array([kept.rows.get(name, -1) for name in names])
        recent = self._read(items, window._replace(samples=elapsed + self._late + 1))
        meters = []
        for before, since in zip(kept.use, recent, strict=True):
            older = before[rows, elapsed : -self._late - 1]
            older[rows < 0] = np.nan
            meters.append(
                np.concatenate([older, since], axis=1, dtype=np.float32) if since.size else since
            )
        use = Usage._make(meters)
        # Most that are new have no past, and a query for one costs as much as for the whole cloud.
        # Those that were measured well before the last audit, and yet are blank, do have one.
        has_past = np.isfinite(recent.cpu[:, :2]).any(axis=1)
        blank = (rows < 0) | np.isnan(np.fmax.reduce(kept.use.cpu, axis=1)[rows])
        if (missed := np.flatnonzero(has_past & blank)).size:
            whole = self._read(
                [items[n] for n in missed.tolist()], window._replace(samples=kept.samples)
            )
            for meter, past in zip(use, whole, strict=True):
                meter[missed] = past
        return use
