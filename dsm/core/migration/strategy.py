from dsm.core.migration.parameters import BalanceParameters, ConsolidateParameters
from dsm.core.plan import Plan
from dsm.core.snapshot import Snapshot

HISTORY_S = 12 * 3600


def balance(snapshot: Snapshot, parameters: BalanceParameters) -> Plan:
    raise NotImplementedError


def consolidate(snapshot: Snapshot, parameters: ConsolidateParameters) -> Plan:
    raise NotImplementedError
