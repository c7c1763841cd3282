"""The hosts that a worker has met, and which sample is whose."""

import operator
from typing import Any

import numpy as np
from oslo_log import log

from dsm.core.usage import Floats, Indexes, Mask
from dsm.telemetry.names import match_hosts
from dsm_nova.cache import LoadCache

LOG = log.getLogger(__name__)

NAMES_IN_A_LOG_LINE = 10
_key = operator.attrgetter("host", "nodename")


class Roster:
    def __init__(self, cache: LoadCache, max_age_s: float) -> None:
        self._cache, self._max_age_s = cache, max_age_s
        self._columns: dict[tuple[str, str], int] = {}
        self._names: list[str] = []
        self._sample_of: Indexes = np.empty(0, np.intp)
        self._stale: Mask = np.empty(0, bool)

    def __len__(self) -> int:
        return len(self._columns)

    def columns(self, hosts: list[Any]) -> Indexes:
        """A lasting number for each host, whose state Nova builds anew for each request."""
        try:
            return np.fromiter(
                map(self._columns.__getitem__, map(_key, hosts)), np.intp, len(hosts)
            )
        except KeyError:
            for key in map(_key, hosts):
                self._columns.setdefault(key, len(self._columns))
            self._stale = np.pad(self._stale, (0, len(self) - len(self._stale)))
            return self.columns(hosts)

    def measure(self, columns: Indexes, now: float) -> tuple[Floats, Floats, Floats]:
        """Each host's shares, NaN if they are stale, its CPU peak, and when it was sampled."""
        samples = self._cache.samples()
        if len(self._sample_of) < len(self) or (
            samples.names is not self._names and samples.names != self._names
        ):
            self._match(samples.names)
        self._names = samples.names
        which = self._sample_of[columns]
        taken_at = samples.taken_at[which]
        fresh = now - taken_at <= self._max_age_s
        shares = np.where(fresh, samples.shares.take(which, axis=1), np.nan)
        self._report(columns, np.isnan(shares[0] + shares[1]))
        # With no samples to wait for, what has arrived on a host ages by the clock.
        return shares, samples.cpu_peak[which], np.where(fresh, taken_at, now - self._max_age_s)

    def _match(self, names: list[str]) -> None:
        by_host = match_hosts((host for host, _ in self._columns), names)
        by_node = match_hosts((node for host, node in self._columns if host not in by_host), names)
        sample = {name: n for n, name in enumerate(names)}
        matches = (by_host.get(host) or by_node.get(node, "") for host, node in self._columns)
        self._sample_of = np.array([sample.get(name, -1) for name in matches], np.intp)

    def _report(self, columns: Indexes, stale: Mask) -> None:
        changed = stale != self._stale[columns]
        if not changed.any():
            return
        self._stale[columns] = stale
        if lost := self._list(columns[changed & stale]):
            LOG.warning(
                "%s: no CPU or memory sample in the last %d s, so judged by allocations. Check "
                "that dsm-agent or the node exporter runs there, under the name that Nova uses.",
                lost,
                self._max_age_s,
            )
        if found := self._list(columns[changed & ~stale]):
            LOG.info("%s: judged by samples again.", found)

    def _list(self, columns: Indexes) -> str:
        keys = list(self._columns)
        names = ", ".join(keys[column][0] for column in columns[:NAMES_IN_A_LOG_LINE])
        more = len(columns) - NAMES_IN_A_LOG_LINE
        return f"{names} and {more} more" if more > 0 else names
