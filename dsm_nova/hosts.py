"""The hosts that a worker has met, and which sample is whose."""

import itertools
import operator
from collections import defaultdict
from typing import Any

import numpy as np
from oslo_log import log

from dsm.core.model.usage import Floats, Indexes, Mask
from dsm.core.placement import formulas
from dsm.core.placement.ledger import Observation
from dsm.core.wording import some
from dsm.telemetry.names import match_hosts
from dsm_nova.cache import HostSamples, LoadCache
from dsm_nova.topologies import Topologies

LOG = log.getLogger(__name__)

NAMES_IN_A_LOG_LINE = 10
RETABULATE_S = 10
_key = operator.attrgetter("host", "nodename")


class KnownHosts:
    def __init__(self, cache: LoadCache, max_age_s: float) -> None:
        self._cache, self._max_age_s = cache, max_age_s
        self.topologies = Topologies()
        self._columns: dict[tuple[str, str], int] = defaultdict(itertools.count().__next__)
        self._samples, self._valid_to = cache.samples(), -np.inf
        self._sample_of: Indexes = np.empty(0, np.intp)
        self._stale: Mask = np.empty(0, bool)

    def __len__(self) -> int:
        return len(self._columns)

    def columns(self, hosts: list[Any]) -> Indexes:
        """A lasting number for each host, whose state Nova builds anew for each request."""
        return np.fromiter(map(self._columns.__getitem__, map(_key, hosts)), np.intp, len(hosts))

    def observe(
        self, columns: Indexes, capacity: Floats, allocated: Floats, now: float
    ) -> Observation:
        """The hosts with their samples. A stale one is NaN."""
        samples = self._cache.samples()
        if samples is not self._samples or len(self._sample_of) < len(self) or now > self._valid_to:
            self._tabulate(samples, now)
        rows = self._table.take(columns, axis=1)
        cpus, peak_and_cpu = rows[0], rows[2:4]
        if (cpus > capacity[0]).any():
            peak_and_cpu[:] = formulas.share_of_shared_cpus(
                peak_and_cpu, cpus, capacity[0], allocated[0]
            )
        return Observation(columns, capacity, allocated, rows[3:], rows[2], rows[1])

    def _tabulate(self, samples: HostSamples, now: float) -> None:
        if len(self._sample_of) < len(self) or samples.names != self._samples.names:
            self._match(samples.names)
        taken_at, oldest = samples.taken_at[self._sample_of], now - self._max_age_s
        fresh = taken_at >= oldest
        shares = np.where(fresh, samples.shares[:, self._sample_of], np.nan)
        # With no samples to wait for, what has arrived on a host ages by the clock.
        sampled_at = np.where(fresh, taken_at, oldest)
        cpus, peak = samples.cpus[self._sample_of], samples.cpu_peak[self._sample_of]
        self._table = np.vstack([cpus, sampled_at, peak, shares])
        self._samples = samples
        first = float(taken_at.min(where=fresh, initial=oldest + RETABULATE_S))
        self._valid_to = first + self._max_age_s
        self._report(np.isnan(shares[0] + shares[1]))

    def _match(self, names: list[str]) -> None:
        by_host = match_hosts((host for host, _ in self._columns), names)
        by_node = match_hosts((node for host, node in self._columns if host not in by_host), names)
        sample = {name: n for n, name in enumerate(names)}
        matches = (by_host.get(host) or by_node.get(node, "") for host, node in self._columns)
        self._sample_of = np.array([sample.get(name, -1) for name in matches], np.intp)

    def _report(self, stale: Mask) -> None:
        was_stale, self._stale = np.pad(self._stale, (0, len(self) - len(self._stale))), stale
        if lost := self._list(stale & ~was_stale):
            LOG.warning(
                "%s: no CPU or memory sample in the last %d s, so judged by allocations. Check "
                "that dsm-agent or the node exporter runs there, under the name that Nova uses.",
                lost,
                self._max_age_s,
            )
        if found := self._list(was_stale & ~stale):
            LOG.info("%s: judged by samples again.", found)

    def _list(self, which: Mask) -> str:
        names = [host for host, _ in itertools.compress(self._columns, which.tolist())]
        return some(names, NAMES_IN_A_LOG_LINE)
