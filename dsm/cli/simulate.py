"""`dsm simulate`"""

import importlib.util
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from dsm.cli import common, output
from dsm.core.errors import InvalidInput
from dsm.core.figures import HotThresholds
from dsm.core.model.snapshot import MAX_ITEMS
from dsm.core.strategies import STRATEGIES
from dsm.reading import blaming
from dsm.report import files, simulation
from dsm.simulation import policies, scenario, traces
from dsm.simulation.executor import Costs
from dsm.simulation.replay import Run, replay

WATCHER_POLICIES = {
    "balance": ("workload_balance", "workload_stabilization"),
    "consolidate": ("vm_workload_consolidation",),
}
# Hosts and servers, times audits. Watcher's strategies take about 5 s for this many.
QUICK_FOR_WATCHER = 200_000
SECONDS = common.Amount(0, 86400)


@click.command(context_settings={"show_default": True})
@click.argument("source", required=False, type=click.Path(exists=True, path_type=Path))
@click.option(
    "-s",
    "--strategy",
    type=click.Choice(list(WATCHER_POLICIES)),
    default="consolidate",
    help="What DSM plans for.",
)
@common.parameter_option
@click.option(
    "--policy",
    "names",
    multiple=True,
    default=["safe"],
    metavar="NAME",
    help="What to compare with doing nothing: safe, paper or a strategy of Watcher's. Repeatable.",
)
@click.option(
    "--watcher/--no-watcher",
    default=None,
    help="Add Watcher's own strategies for the same goal. By default, where they are quick.",
)
@click.option(
    "--days", type=common.Amount(0, 3660, min_open=True), help="Replay no more than this."
)
@click.option("--folder", help="Which of a trace's folders to read, such as a PlanetLab day.")
@click.option(
    "--cpu-unit",
    type=click.Choice(list(traces.CPU_UNITS)),
    help="Of plain numbers in a CSV that has a column for each server.",
)
@click.option(
    "--hosts",
    type=click.IntRange(1, MAX_ITEMS["hosts"]),
    help="Hosts for a trace's servers. By default, enough to be half allocated.",
)
@click.option(
    "--servers",
    type=click.IntRange(1, MAX_ITEMS["servers"]),
    default=500,
    help="Servers to generate.",
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Of the generated load.")
@click.option("--audit-s", type=common.Amount(1, 1e7), default=300, help="Seconds between audits.")
@click.option(
    "--copy-s-per-gb",
    type=SECONDS,
    help="Seconds that a migration takes for each GB that it copies.",
)
@click.option(
    "--copy-cores",
    type=common.Amount(0, 86400),
    default=Costs().copy_cores,
    help="Cores that a migration keeps busy at each end.",
)
@click.option("--wake-s", type=SECONDS, help="Seconds that a parked host takes to wake.")
@click.option("--parallel", type=click.IntRange(1, 10_000), help="Migrations at once.")
@click.option(
    "--save-snapshot",
    type=output.new_file,
    metavar="FILE.json",
    help="Write the cloud as doing nothing leaves it, for `dsm plan`.",
)
@output.report_option
@common.json_option
def simulate(
    source: Path | None,
    strategy: str,
    parameters: dict[str, str],
    names: tuple[str, ...],
    watcher: bool | None,
    audit_s: float,
    copy_s_per_gb: float | None,
    copy_cores: float,
    wake_s: float | None,
    parallel: int | None,
    save_snapshot: Path | None,
    report: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Replay days of load under each policy, and compare the results.

    SOURCE is a snapshot (.json), a CSV of time, server and cpu, a CSV from Grafana, or a
    PlanetLab, Google, Bitbrains or Materna trace as a folder or tar archive. With none, a day of
    load is generated, after a week of history.

    \b
    Example:
      dsm simulate --servers 1000 --report day.html
      dsm simulate cloud.json --strategy balance
    """
    if "mode" in parameters:
        raise InvalidInput("A simulation compares the modes. Choose one with `--policy`.")
    if save_snapshot and save_snapshot.exists():
        raise InvalidInput(f"{save_snapshot} exists. Remove it, or choose another name.")
    thresholds = HotThresholds.of(STRATEGIES[strategy].parameters.parse(parameters))
    hot, costs = thresholds.cpu, Costs(copy_cores)
    chosen = {
        name: policies.load(name, strategy, parameters, hot)
        for name in ("nothing", *names, *(WATCHER_POLICIES[strategy] if watcher else ()))
    }
    settings = {"wake_s": wake_s, "parallel_migrations": parallel}
    if copy_s_per_gb is not None:
        settings["migration_mb_s"] = 1024 / max(copy_s_per_gb, 1e-9)
    load = _scenario(source, **options).with_settings(
        **{name: value for name, value in settings.items() if value is not None}
    )

    def run(name: str, policy: policies.Policy) -> Run:
        with output.progress(name, load.samples - load.warm_up) as advance:
            return replay(
                load,
                policy,
                costs,
                audit_s=audit_s,
                history_s=STRATEGIES[strategy].history_s,
                thresholds=thresholds,
                on_sample=advance,
            )

    runs = {name: run(name, policy) for name, policy in chosen.items()}
    if watcher is None and not _is_given("names"):
        try:
            _require_quick_watcher(load, audit_s)
            for name in WATCHER_POLICIES[strategy]:
                runs[name] = run(name, policies.load(name, strategy, parameters, hot))
        except InvalidInput as error:  # Nobody asked for them, so the other results stand.
            output.print_line(f"Left out of the comparison: {error}", err=True)

    summaries = {name: run.summary for name, run in runs.items()}
    lead = "safe" if "safe" in runs else names[0]
    assumed = simulation.assumptions(load.cloud.settings, costs)
    if as_json:
        results = {name: summary._asdict() for name, summary in summaries.items()}
        common.print_json(
            {"scenario": simulation.extent(load), "assumptions": assumed, "policies": results}
        )
    else:
        output.print_line(simulation.extent(load))
        common.print_table(*simulation.comparison(summaries).transposed())
        output.print_line(simulation.verdict(lead, summaries[lead], summaries["nothing"]))
        output.print_line(assumed)
    if save_snapshot:
        files.write_snapshot(save_snapshot, runs["nothing"].end)
    if report:
        from dsm.report.html.pages import simulation_page

        files.write(report, simulation_page(load, runs, lead, costs, hot))


def _scenario(
    source: Path | None,
    days: float | None,
    folder: str | None,
    cpu_unit: str | None,
    hosts: int | None,
    servers: int,
    seed: int,
) -> scenario.Scenario:
    if source is None:
        _refuse_options("generated load", "folder", "cpu_unit")
        return scenario.generated(servers, days or 1, seed, hosts)
    if source.suffix.lower() == ".json":
        _refuse_options("a snapshot", "folder", "cpu_unit", "hosts", "servers", "seed")
        snapshot = files.read_snapshot(source)
        with blaming(source):
            whole = scenario.from_snapshot(snapshot, source.name)
    else:
        _refuse_options("a trace", "servers", "seed")
        trace = traces.read(source, folder, cpu_unit)
        with blaming(source):
            whole = scenario.from_trace(trace, hosts)
    return whole.first_days(days) if days else whole


def _require_quick_watcher(load: scenario.Scenario, audit_s: float) -> None:
    if not importlib.util.find_spec("watcher"):
        raise InvalidInput("Watcher's own strategies, which need DSM's `watcher` extra.")
    audits = (load.samples - load.warm_up) * min(load.cloud.interval / audit_s, 1)
    if (len(load.cloud.hosts) + len(load.cloud.servers)) * audits > QUICK_FOR_WATCHER:
        raise InvalidInput(
            "Watcher's own strategies, which are slow on this much load. Add --watcher to run them."
        )


def _refuse_options(source: str, *names: str) -> None:
    for name in filter(_is_given, names):
        raise InvalidInput(f"--{name.replace('_', '-')} does not apply to {source}.")


def _is_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is not ParameterSource.DEFAULT
