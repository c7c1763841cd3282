"""What competes with a service's members for each host."""

from collections.abc import Mapping

import numpy as np

from dsm.core.load.samples import MAX_AGE
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats, Indexes, Usage, latest, recent_mean
from dsm.core.strategies.scale.members import Members
from dsm.core.strategies.scale.parameters import ScalePolicy


class Contention:
    """Rows are cores, MB and servers; columns are hosts. All of a plan's services share one."""

    def __init__(
        self, snapshot: Snapshot, members: Mapping[str, Members], policy: ScalePolicy
    ) -> None:
        self._snapshot = snapshot
        self.cpus = np.array([host.cpus for host in snapshot.hosts], float)
        self.memory_mb = np.array([host.memory_mb for host in snapshot.hosts], float)
        sold = np.vstack([snapshot.server_sizes[:2], np.ones(len(snapshot.servers))])
        if not policy.measured_contention:
            self._by_server, self.used = sold, self._by_host(sold)
            self.unknown = np.zeros_like(self.used)
            return

        known = np.vstack([_recent(snapshot.server_use), sold[2]])
        self._estimate_members(known, sold, members)
        self._by_server = np.nan_to_num(known)
        hosts = np.vstack([_recent(snapshot.host_use), np.zeros(len(self.cpus))])
        self.used = np.fmax(hosts, self._by_host(self._by_server))
        # What a silent host's unmeasured servers may use on top. It steers new members away, but
        # slows none in the model, or a telemetry outage would multiply every service.
        self.unknown = np.isnan(hosts) * self._by_host(np.isnan(known) * sold)

    def share_of(self, members: Members) -> Floats:
        """The part of `used` that is a service's own."""
        rows = self._rows(members)
        return self._by_host(self._by_server[:, rows], self._snapshot.placement[rows])

    def _estimate_members(
        self, known: Floats, sold: Floats, members: Mapping[str, Members]
    ) -> None:
        """An unmeasured member's work shows in its host's use, and must not pass for a rival's."""
        for service in self._snapshot.services:
            own = members[service.name]
            rate = np.nan_to_num(latest(np.array([service.rate], float))[0][0])
            busy = min(1, rate / service.service_rate / max(len(own.serving), 1))
            rows = self._rows(own)
            estimate = sold[:, rows] * [[busy], [1], [1]]
            known[:, rows] = np.where(np.isnan(known[:, rows]), estimate, known[:, rows])

    def _rows(self, members: Members) -> list[int]:
        return [self._snapshot.server_index[server.id] for server in members.running]

    def _by_host(self, amounts: Floats, placement: Indexes | None = None) -> Floats:
        return np.array([self._snapshot.sum_by_host(row, placement) for row in amounts])


def _recent(use: Usage) -> Floats:
    """The mean of the fresh samples of CPU and of memory, NaN where there are none."""
    return np.array([recent_mean(meter, MAX_AGE + 1) for meter in (use.cpu, use.memory)])
