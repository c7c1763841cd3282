"""RAPD's choice of host: for a new container, and again for one whose use is known."""

import numpy as np

from dsm.core import placement
from dsm.core.errors import DsmError
from dsm.core.model.records import Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats, recent_mean
from dsm.core.placement import formulas
from dsm.core.placement.parameters import METERS, HostSettings, PlacementParameters
from dsm.core.state import CloudState
from dsm.core.strategies.containers.sizes import RECENT_SAMPLES

# A host is left only when it is this far past a limit, or one just filled would be left again.
OVERLOAD = 0.05


def first_host(snapshot: Snapshot, server: Server, mode: str) -> str:
    verdicts = placement.judge(snapshot, server, mode=mode)
    if not verdicts[0].accepted:
        refusals = (f"{one.host}: {'; '.join(map(str, one.reasons))}." for one in verdicts)
        raise DsmError(f"No node can take {server.label}. {' '.join(refusals)}")
    return verdicts[0].host


class NodeLoads:
    """What hosts use, with the containers where `cloud` has them. Rows are cores and MB."""

    def __init__(self, cloud: CloudState, use: Floats, parameters: PlacementParameters) -> None:
        self._cloud, self._use = cloud, np.nan_to_num(use)
        self._settings = HostSettings.of([parameters])
        self._capacity = cloud.resources.max_unit[:2]
        measured = np.array(
            [recent_mean(meter, RECENT_SAMPLES) for meter in cloud.snapshot.host_use[:2]]
        )
        # A container brings its samples along, while its new host's do not show it yet.
        self._others = np.maximum(measured - self._containers(), 0)

    def fullness(self) -> Floats:
        return (self._containers() / self._capacity).sum(axis=0)

    def assess(self, container: int) -> formulas.Assessment:
        """Each host's verdict on a container, as if it had left its own and were new."""
        used, use = self._containers() + self._others, self._use[:, container]
        used[:, self._cloud.placement[container]] -= use
        shares = np.zeros((len(METERS), used.shape[1]))
        shares[:2] = used / self._capacity
        none = np.zeros_like(used)
        # Its use is known, so that is its size, and it uses all of it.
        hosts = formulas.Hosts(self._capacity, shares, none, none, none)
        return formulas.assess(hosts, use[:, None], np.array([1.0, 1, 0, 0]), self._settings)

    def _containers(self) -> Floats:
        cloud = self._cloud
        return np.array([cloud.snapshot.sum_by_host(row, cloud.placement) for row in self._use])
