"""RAPD's makers, as Nova weighers. List them last in `weight_classes`."""

from typing import Any

import numpy as np
from nova.scheduler import weights
from oslo_log import log

from dsm_nova import plugins
from dsm_nova.worker import Worker, this_worker

LOG = log.getLogger(__name__)


class _UseWeigher(weights.BaseHostWeigher):
    # Fixed, or Nova would stretch 10% against 11% as far as 10% against 90%.
    minval = 0
    maxval = 1
    meters: list[int]

    def __init__(self, worker: Worker | None = None) -> None:
        self._worker = worker or this_worker()
        self._worker.ranks = True

    def weight_multiplier(self, host_state: Any) -> int:
        return 1  # DSM's own `weight_multiplier` is already in the scores.

    def weigh_objects(self, weighed_obj_list: list[Any], weight_properties: Any) -> list[float]:
        try:
            # Held to the end, so that no other request can count on the room that this one takes.
            with self._worker.lock:
                return self._weigh(weighed_obj_list, weight_properties)
        except Exception:
            LOG.exception("%s failed, and weighs every host alike.", type(self).__name__)
            return [0.0] * len(weighed_obj_list)

    def _weigh(self, weighed: list[Any], spec: Any) -> list[float]:
        hosts = [one.obj for one in weighed]
        if (current := self._worker.round(hosts, spec, type(self))) is None:
            return [0.0] * len(hosts)
        positions = current.positions(hosts)
        scores = current.assessment.scores.take(self.meters, axis=0).sum(axis=0) - current.penalty
        # Rounded, so that like hosts tie for `shuffle_best_same_weighed_hosts`.
        scores = np.rint(scores[positions] * (positions >= 0) * 1000) / 1000
        totals = scores + np.fromiter([one.weight for one in weighed], float, len(weighed))
        if (chosen := positions[totals.argmax()]) >= 0:
            self._worker.expect(current, chosen)
        return scores.tolist()

    def _weigh_object(self, obj: Any, weight_properties: Any) -> float:
        return self.weigh_objects([weights.WeighedHost(obj, 0.0)], weight_properties)[0]


class DsmCpuWeigher(_UseWeigher):
    """Weighs hosts by their CPU use and, where those have a weight, by disk and network use.

    The default is to pack: a busier host wins, until it nears its limit. `policy = spread` in
    nova.conf, or `dsm:policy` on an aggregate, prefers the least loaded.
    """

    meters = [0, 2, 3]


class DsmMemoryWeigher(_UseWeigher):
    """Weighs hosts by their memory use, under the same policy as `DsmCpuWeigher`."""

    meters = [1]


def all_weighers() -> list[type]:
    return plugins.find("dsm.nova.weighers")
