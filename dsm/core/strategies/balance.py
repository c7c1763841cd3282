"""Dual-threshold migration, by the upper threshold alone."""

from dsm.core.model.plan import Plan
from dsm.core.model.snapshot import Snapshot
from dsm.core.strategies.migration import notes
from dsm.core.strategies.migration.parameters import BalanceParameters
from dsm.core.strategies.migration.planner import Planner
from dsm.core.strategies.migration.relief import relieve
from dsm.core.strategies.repairs import mend_groups


def balance(snapshot: Snapshot, parameters: BalanceParameters) -> Plan:
    """Relieve hot hosts, and mend broken anti-affinity groups."""
    cloud = Planner(snapshot, parameters)
    cloud.keep_to_budget("relief")
    cloud.wake_hosts_in_use()
    notes.note_exclusions(cloud)
    notes.note_unrelieved(cloud, relieve(cloud))
    mend_groups(cloud)
    return cloud.plan
