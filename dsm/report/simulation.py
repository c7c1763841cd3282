"""A simulation's results in words and rows."""

from collections.abc import Mapping

from dsm.core.load.cost import SETUP_S
from dsm.core.model.records import Settings
from dsm.report.wording import Table, size_of
from dsm.simulation.executor import Costs
from dsm.simulation.replay import Summary
from dsm.simulation.scenario import Scenario

_COLUMNS = {
    "Hosts awake": ("hosts_awake", ",.1f"),
    "Overload": ("overload", ".2%"),
    "Unserved CPU": ("unserved_cpu", ".2%"),
    "Migrations": ("migrations", ",.0f"),
    "GB copied": ("copied_gb", ",.0f"),
    "Refused steps": ("refused_steps", ",.0f"),
    "Balance degree": ("balance_degree", ".3f"),
}


def extent(scenario: Scenario) -> str:
    hours = (scenario.samples - scenario.warm_up) * scenario.cloud.interval / 3600
    return f"{scenario.title}: {size_of(scenario.cloud)}, {round(hours, 1):,g} h scored"


def comparison(summaries: Mapping[str, Summary]) -> Table:
    rows = [
        [
            name,
            f"{one.kwh:,.{1 if one.kwh > 100 else 2}f}",
            *(format(getattr(one, field), style) for field, style in _COLUMNS.values()),
        ]
        for name, one in summaries.items()
    ]
    return Table(["Policy", "kWh", *_COLUMNS], rows)


def verdict(name: str, result: Summary, baseline: Summary) -> str:
    saved = 1 - result.kwh / baseline.kwh if baseline.kwh else 0
    energy = f"{abs(saved):.0%} {'less' if saved > 0 else 'more'}"
    old, new = f"{baseline.overload:.1%}", f"{result.overload:.1%}"
    return (
        f"{policy_name(name)} uses {energy if abs(saved) >= 0.005 else 'the same'} energy"
        f"{' if parked hosts are powered off' * (result.hosts_awake < baseline.hosts_awake)}, "
        f"and overload {'stays at' if old == new else f'goes from {old} to'} {new}."
    )


def assumptions(settings: Settings, costs: Costs) -> str:
    return (
        f"Assumed: a parked host is powered off, which DSM does only where you tell it to, and "
        f"wakes in {settings.wake_s:g} s. A migration takes {SETUP_S} s and "
        f"{round(1024 / settings.migration_mb_s, 1):g} s for each GB, and {costs.copy_cores:g} "
        "CPU at each end."
    )


def policy_name(name: str) -> str:
    names = {"nothing": "Doing nothing", "paper": "DSM in paper mode", "safe": "DSM in safe mode"}
    return names.get(name, name)
