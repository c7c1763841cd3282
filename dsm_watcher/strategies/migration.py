"""`dsm_balance` and `dsm_consolidate`."""

from dsm.core.figures import HotThresholds, before_and_after
from dsm.core.model.plan import Plan
from dsm.core.model.snapshot import Snapshot
from dsm_watcher.goal import Goal, Indicator
from dsm_watcher.strategies.base import Strategy

_FIGURES = {
    "hot_hosts": ("Hosts above the upper threshold", "hosts"),
    "balance_degree": ("Standard deviation of the awake hosts' workloads", None),
    "hosts_in_use": ("Hosts that are up and not parked", "hosts"),
    "watts": ("Estimated power of the hosts in use", "W"),
}


def _indicators(headline: str) -> list[Indicator]:
    return [
        Indicator(f"{name}_{when}", f"{meaning}, {when} the plan.", unit, name == headline)
        for name, (meaning, unit) in _FIGURES.items()
        for when in ("before", "after")
    ]


class BalanceGoal(Goal):
    NAME = "dsm_balance"
    DISPLAY_NAME = "DSM: relieve hot hosts"
    INDICATORS = _indicators(headline="hot_hosts")


class ConsolidateGoal(Goal):
    NAME = "dsm_consolidate"
    DISPLAY_NAME = "DSM: relieve hot hosts and park idle ones"
    INDICATORS = _indicators(headline="hosts_in_use")


class Balance(Strategy):
    """Live-migrates servers off hosts that are, or are about to be, overloaded."""

    GOAL: type[Goal] = BalanceGoal
    CORE = "balance"
    CACHES_LISTS = True

    def indicators(self, snapshot: Snapshot, plan: Plan) -> dict[str, float]:
        figures = before_and_after(snapshot, plan, HotThresholds.of(self.parameters))
        return {
            f"{name}_{when}": getattr(getattr(figures, when), name)
            for name in _FIGURES
            for when in ("before", "after")
        }


class Consolidate(Balance):
    """Also empties and parks hosts that the cloud can do without, and wakes them when it cannot."""

    GOAL = ConsolidateGoal
    CORE = "consolidate"
