from dsm.core.parameters import Parameters
from dsm.core.plan import Plan
from dsm.core.snapshot import Snapshot

HISTORY_S = 2 * 3600


class ScaleParameters(Parameters, frozen=True, kw_only=True):
    pass


def scale(snapshot: Snapshot, parameters: ScaleParameters) -> Plan:
    raise NotImplementedError
