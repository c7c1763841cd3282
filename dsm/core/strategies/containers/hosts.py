"""RAPD's choice of host: for a new container, and again for one whose use is known."""

import numpy as np

from dsm.core import placement
from dsm.core.errors import DsmError
from dsm.core.model.records import Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats, Mask
from dsm.core.placement import formulas
from dsm.core.placement.parameters import METERS, HostSettings, PlacementParameters
from dsm.core.strategies.containers.limits import recent_mean

# A host is left only when it is this far past a limit, or one just filled would be left again.
OVERLOAD = 0.05


def choose_host(snapshot: Snapshot, server: Server, mode: str) -> str:
    verdicts = placement.judge(snapshot, server, mode=mode)
    if not verdicts[0].accepted:
        refusals = (f"{one.host}: {'; '.join(one.reasons)}." for one in verdicts)
        raise DsmError(f"No node can take {server.label}. {' '.join(refusals)}")
    return verdicts[0].host


class Loads:
    """What hosts use, as the plan's moves will leave them. Rows are cores and MB."""

    def __init__(self, snapshot: Snapshot, use: Floats, policy: PlacementParameters) -> None:
        self._settings = HostSettings.of([policy])
        self._capacity = np.array([(h.cpus, h.memory_mb) for h in snapshot.hosts]).reshape(-1, 2).T
        self._containers = np.array([snapshot.sum_by_host(row) for row in np.nan_to_num(use)])
        measured = np.array([recent_mean(meter) for meter in snapshot.host_use[:2]])
        # A container brings its samples along, while its new host's do not show it yet.
        self._others = np.maximum(measured - self._containers, 0)
        self.is_measured: Mask = ~np.isnan(measured).any(axis=0)

    @property
    def fullness(self) -> Floats:
        return (self._containers / self._capacity).sum(axis=0)

    def assess(self, use: Floats, home: int) -> formulas.Assessment:
        """Each host's verdict on a container, as if it had left `home` and were new."""
        used = self._containers + self._others
        used[:, home] -= use
        shares = np.zeros((len(METERS), used.shape[1]))
        shares[:2] = used / self._capacity
        none = np.zeros_like(used)
        # Its use is known, so that is its size, and it uses all of it.
        hosts = formulas.Hosts(self._capacity, shares, none, none, none)
        return formulas.assess(hosts, use[:, None], np.array([1.0, 1, 0, 0]), self._settings)

    def move(self, use: Floats, source: int, destination: int) -> None:
        self._containers[:, source] -= use
        self._containers[:, destination] += use
