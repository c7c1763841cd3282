"""`dsm plan`"""

from pathlib import Path
from typing import Any

import click

from dsm.cli import common, output
from dsm.core import figures, ordering, strategies
from dsm.report import files, wording


@click.command()
@click.argument("path", metavar="SNAPSHOT", type=common.existing_file)
@click.option(
    "-s",
    "--strategy",
    type=click.Choice(list(strategies.STRATEGIES)),
    default="balance",
    show_default=True,
    help="What to plan for.",
)
@common.parameter_option
@output.report_option
@common.json_option
def plan(
    path: Path, strategy: str, parameters: dict[str, str], report: Path | None, as_json: bool
) -> None:
    """Show what a strategy would do with a snapshot, and why. Nothing is changed.

    \b
    Example:
      dsm plan cloud.json --strategy balance -p upper_threshold=0.7
      dsm plan cloud.json --strategy consolidate --report plan.html
    """
    parsed = strategies.STRATEGIES[strategy].parameters.parse(parameters)
    thresholds = figures.HotThresholds.of(parsed)
    snapshot = files.read_snapshot(path)
    result = strategies.plan(snapshot, strategy, **parameters)
    effect = figures.before_and_after(snapshot, result, thresholds)
    if report:
        from dsm.report.html.pages import plan_page

        title = f"{path.name}, {strategy}"
        files.write(report, plan_page(snapshot, title, result, effect, thresholds.cpu))
    if as_json:
        names = [host.name for host in snapshot.hosts]
        load = {when: _plain(one, names) for when, one in effect._asdict().items()}
        common.print_json(
            result.to_dict() | load | {"seconds": ordering.duration_s(snapshot, result)}
        )
        return
    output.print_line(f"{wording.size_of(snapshot)}. {wording.plan_summary(snapshot, result)}")
    common.print_table(*wording.before_and_after(effect))
    for table in wording.plan_tables(snapshot, result, effect):
        common.print_table(*table)


def _plain(reading: figures.Figures, hosts: list[str]) -> dict[str, Any]:
    plain = reading._asdict()
    by_host = "cpu_share", "memory_share", "awake", "powered"
    columns = {name: plain.pop(name).tolist() for name in by_host}
    plain["hosts"] = {
        host: {name: column[row] for name, column in columns.items()}
        for row, host in enumerate(hosts)
    }
    return plain
