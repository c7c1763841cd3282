"""The page of each command that has `--report`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jinja2
import numpy as np

from dsm.core.figures import BeforeAndAfter
from dsm.core.model.plan import Migrate, Plan, Resize
from dsm.core.model.records import Settings
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats
from dsm.core.wording import printable
from dsm.report import simulation, wording
from dsm.report.html import pictures
from dsm.simulation import experiment
from dsm.simulation.executor import Costs
from dsm.simulation.replay import Run, Summary
from dsm.simulation.scenario import Scenario

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    # Markup is the template's own.
    finalize=lambda value: printable(value) if type(value) is str else value,
)


class _Card(NamedTuple):
    label: str
    value: str
    detail: str
    gain: float = 0  # Its sign colours the card.


def plan_page(
    snapshot: Snapshot, title: str, plan: Plan, effect: BeforeAndAfter, hot: float
) -> str:
    names = [host.name for host in snapshot.hosts]
    legend = {"Before": pictures.GREY, "After": pictures.GREEN}
    past = {
        "CPU": snapshot.host_use.cpu / np.c_[[host.cpus for host in snapshot.hosts]],
        "Memory": snapshot.host_use.memory / np.c_[[host.memory_mb for host in snapshot.hosts]],
    }
    heat_maps = [
        pictures.heat_map(
            meter, shares, names, np.arange(1 - shares.shape[1], 1) * snapshot.interval / 3600, hot
        )
        for meter, shares in past.items()
        if shares.size
    ]
    ranked = {
        "CPU, %": [-np.sort(-100 * one.cpu_share) for one in effect],
        "Memory, %": [-np.sort(-100 * one.memory_share) for one in effect],
    }
    charts = pictures.charts(
        np.arange(1, len(names) + 1, dtype=float), "hosts, busiest first", ranked, legend.values()
    )
    return _render(
        command="plan",
        subject=f"{title}: {wording.size_and_time(snapshot)}",
        headline=wording.plan_summary(snapshot, plan),
        cards=_resize_cards(snapshot, plan) or _migration_cards(snapshot, plan, effect),
        heat_title="Each host's load up to now",
        heat_maps=heat_maps,
        hot=hot,
        grey="no sample",
        chart_title="Before and after the plan",
        charts=charts,
        legend=legend,
        tables=wording.plan_tables(snapshot, plan, effect),
        method="Nothing was changed. Load after the plan is the newest samples, moved with their "
        "servers. A parked host saves energy only if it is powered off.",
    )


def simulation_page(
    scenario: Scenario, runs: Mapping[str, Run], lead: str, costs: Costs, hot: float
) -> str:
    result, baseline = runs[lead].summary, runs["nothing"].summary
    names = [host.name for host in scenario.cloud.hosts]
    hours, curves = runs[lead].hours, [run.curves for run in runs.values()]
    legend = pictures.legend(map(simulation.policy_name, runs))
    lines: dict[str, list[Floats]] = {
        "Power, kW": [one.watts / 1000 for one in curves],
        "Hosts awake": [one.hosts_awake for one in curves],
        "Hot hosts": [one.hot_hosts for one in curves],
        "Migrations so far": [one.migrations for one in curves],
        "Balance degree": [one.balance_degree for one in curves],
        "Busiest host's CPU, %": [
            100 * np.nanmax(run.cpu_share, axis=0, initial=0) for run in runs.values()
        ],
    }
    return _render(
        command="simulate",
        subject=simulation.extent(scenario),
        headline=simulation.verdict(lead, result, baseline),
        cards=_simulation_cards(result, baseline),
        comparison=simulation.comparison(
            {simulation.policy_name(name): run.summary for name, run in runs.items()}
        ),
        heat_title="Each host's CPU",
        heat_maps=[
            pictures.heat_map(simulation.policy_name(name), run.cpu_share, names, hours, hot)
            for name, run in runs.items()
        ],
        hot=hot,
        grey="parked",
        chart_title="Over time",
        charts=pictures.charts(hours, "hours", lines, legend.values()),
        legend=legend,
        method=_method(scenario.cloud.settings, costs),
    )


def experiment_page(runs: Mapping[str, Sequence[Run]]) -> str:
    summaries, curves = experiment.averages(runs)
    some = next(iter(runs.values()))
    minutes, legend = some[0].hours * 60, pictures.legend(runs)
    lines: dict[str, list[Floats]] = {
        "Balance degree": [one.balance_degree for one in curves.values()],
        "Energy so far, kWh": [
            one.watts.cumsum() * experiment.INTERVAL_S / 3.6e6 for one in curves.values()
        ],
    }
    return _render(
        command="experiment",
        subject=f"Deng, Duan and Li (2016): {wording.size_of(some[0].end)}, "
        f"the mean of {wording.count(len(some), 'run')}",
        headline=experiment.findings(summaries),
        comparison=simulation.comparison(summaries),
        chart_title="The paper's two figures",
        charts=pictures.charts(minutes, "minutes", lines, legend.values()),
        legend=legend,
        method=_method(experiment.SETTINGS, experiment.COSTS),
    )


def tables_page(
    command: str, subject: str, headline: str, tables: Sequence[wording.Table], method: str
) -> str:
    return _render(
        command=command, subject=subject, headline=headline, tables=tables, method=method
    )


def _migration_cards(snapshot: Snapshot, plan: Plan, effect: BeforeAndAfter) -> list[_Card]:
    before, after = effect
    old_kwh, new_kwh = (one.watts * 24 / 1000 for one in effect)
    energy = _saving("Energy", old_kwh, new_kwh, " kWh", "a day")
    if (before.powered == after.powered).all():
        energy = _Card("Energy", f"{new_kwh:,.0f} kWh", "a day; no host is powered off or on")
    cooled = before.hot_hosts - after.hot_hosts
    return [
        energy,
        _saving("Hosts", before.hosts_in_use, after.hosts_in_use, "", "awake"),
        _Card("Hot hosts", f"{after.hot_hosts:,}", f"against {before.hot_hosts:,}", cooled),
        _Card("Migrations", f"{len(plan.of(Migrate)):,}", wording.expected_cost(snapshot, plan)),
    ]


def _resize_cards(snapshot: Snapshot, plan: Plan) -> list[_Card]:
    if not (resizes := plan.of(Resize)):
        return []
    old = [snapshot.servers[snapshot.server_index[step.server]] for step in resizes]
    vcpus = [sum(one.vcpus for one in sizes) for sizes in (old, resizes)]
    gb = [sum(one.memory_mb for one in sizes) / 1024 for sizes in (old, resizes)]
    return [
        _saving("vCPUs", vcpus[0], vcpus[1], "", "in these servers"),
        _saving("Memory", gb[0], gb[1], " GB", "in these servers"),
        _Card("Resizes", f"{len(resizes):,}", "each restarts its server"),
    ]


def _simulation_cards(result: Summary, baseline: Summary) -> list[_Card]:
    relief = round(baseline.overload - result.overload, 4)
    return [
        _saving("Energy", baseline.kwh, result.kwh, " kWh", "used with parked hosts off"),
        _saving("Hosts", baseline.hosts_awake, result.hosts_awake, "", "awake"),
        _Card("Overload", f"{result.overload:.2%}", f"against {baseline.overload:.2%}", relief),
        _Card("Migrations", f"{result.migrations:,}", f"{result.refused_steps:,} steps refused"),
    ]


def _saving(what: str, old: float, new: float, unit: str, detail: str) -> _Card:
    old, new, saved = (round(n, 1 if abs(n) < 100 else None) for n in (old, new, old - new))
    label = f"{what} {'added' if saved < 0 else 'saved'}"
    return _Card(
        label, f"{abs(saved):,.9g}{unit}", f"{new:,.9g} {detail}, against {old:,.9g}", saved
    )


def _method(settings: Settings, costs: Costs) -> str:
    return (
        "Overload is the share of occupied hosts' time past the CPU or memory threshold. Unserved "
        "CPU is demand that found no free core. Refused steps broke Nova's rules, and were "
        "skipped. Balance degree is the standard deviation of awake hosts' load: lower is more "
        f"even. {simulation.assumptions(settings, costs)}"
    )


def _render(**content: Any) -> str:
    return _TEMPLATES.get_template("page.html").render(
        content, cool=pictures.COOL, warm=pictures.HOT, off=pictures.OFF
    )
