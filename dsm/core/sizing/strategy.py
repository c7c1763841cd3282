from dsm.core.parameters import Parameters
from dsm.core.plan import Plan
from dsm.core.snapshot import Snapshot

HISTORY_S = 168 * 3600


class RightsizeParameters(Parameters, frozen=True, kw_only=True):
    pass


def rightsize(snapshot: Snapshot, parameters: RightsizeParameters) -> Plan:
    raise NotImplementedError
