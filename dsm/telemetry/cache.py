"""History that is kept between audits, so that each fetches only what is new.

A sample is filed under the multiple of the interval that is nearest to it. So a window's newest
samples are exact, and its older ones were taken less than an interval from their moments.
"""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dsm.core.model.records import Host, Server
from dsm.core.model.usage import Floats, Indexes, Usage
from dsm.telemetry.base import Reading, Telemetry, Window

LATE_S = 900  # A sample may arrive or change for so long, and is read again until then.
KEPT_S = 8 * 86400
# A glance at a few hosts or servers must neither wait for an audit nor evict its week.
GLANCE_SAMPLES = 24

Read = Callable[[Sequence[Any], Window], Usage]


class Cache(Telemetry):
    """It keeps the hosts and servers that were last asked about. Their samples are read-only."""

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


class _History:
    def __init__(self, read: Read, interval: float) -> None:
        self._read, self._interval = read, interval
        self._late = max(3, math.ceil(LATE_S / interval))
        self._use = Usage.unmeasured(0)
        self._rows: dict[str, int] = {}
        self._newest = 0  # The newest sample's multiple of the interval.
        self._lock = threading.Lock()  # Audits run side by side.

    def use(self, items: Sequence[Any], names: list[str], window: Window) -> Usage:
        worth_keeping = GLANCE_SAMPLES < window.samples <= KEPT_S / self._interval
        if window.interval != self._interval or not worth_keeping or not items:
            return self._read(items, window)
        with self._lock:
            newest = round(window.end.timestamp() / self._interval)
            kept, elapsed = self._use.cpu.shape[1], newest - self._newest
            if kept >= window.samples and 0 <= elapsed < kept - 2 * self._late:
                rows = np.array([self._rows.get(name, -1) for name in names])
                use = self._advanced(items, rows, window._replace(samples=kept), elapsed)
            else:
                use = self._read(items, window)
            for meter in use:
                meter.flags.writeable = False  # Shared, since a copy of a week is slow.
            self._use, self._newest = use, newest
            self._rows = {name: row for row, name in enumerate(names)}
        return Usage(*(meter[:, -window.samples :] for meter in use))

    def _advanced(self, items: Sequence[Any], rows: Indexes, window: Window, elapsed: int) -> Usage:
        """`rows` gives each item's among those kept, or -1."""
        recent = self._read(items, window._replace(samples=elapsed + self._late + 1))
        use = Usage._make(
            _joined(kept[:, elapsed : -self._late - 1], rows, since)
            for kept, since in zip(self._use, recent, strict=True)
        )
        # Most that are new have no past, and a query for one costs as much as for the whole cloud.
        # Those that were measured well before the last audit, and yet are blank, do have one.
        has_past = np.isfinite(recent.cpu[:, :2]).any(axis=1)
        blank = (rows < 0) | np.isnan(np.fmax.reduce(self._use.cpu, axis=1)[rows])
        if missed := np.flatnonzero(has_past & blank).tolist():
            whole = self._read([items[n] for n in missed], window)
            for meter, past in zip(use, whole, strict=True):
                meter[missed] = past
        return use


def _joined(older: Floats, rows: Indexes, newer: Floats) -> Floats:
    """`older[rows]` followed by `newer`, without the second copy that indexing would make."""
    count = older.shape[1]
    joined = np.empty((len(rows), count + newer.shape[1]))
    for into, row in zip(joined[:, :count], rows.tolist(), strict=True):
        into[:] = older[row] if row >= 0 else np.nan
    joined[:, count:] = newer
    return joined
