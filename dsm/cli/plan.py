"""`dsm plan`"""

from pathlib import Path
from typing import Any

import click
import msgspec

from dsm.cli import common, output
from dsm.core import figures, strategies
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
    settings = strategies.STRATEGIES[strategy].parameters.parse(parameters)
    hot = getattr(settings, "upper_threshold", 0.8)
    snapshot = files.read_snapshot(path)
    result = strategies.plan(snapshot, strategy, **parameters)
    outlook = figures.outlook(snapshot, result, **msgspec.structs.asdict(settings))
    if report:
        from dsm.report.html.pages import plan_page

        files.write(report, plan_page(snapshot, f"{path.name}, {strategy}", result, outlook, hot))
    if as_json:
        names = [host.name for host in snapshot.hosts]
        load = {when: _plain(one, names) for when, one in outlook._asdict().items()}
        common.print_json(result.to_dict() | load)
        return
    output.print_line(f"{wording.size_of(snapshot)}. {wording.plan_summary(result)}")
    common.print_table(*wording.before_and_after(outlook))
    for table in wording.plan_tables(snapshot, result, outlook):
        common.print_table(*table)


def _plain(reading: figures.Figures, hosts: list[str]) -> dict[str, Any]:
    plain = reading._asdict()
    columns = {name: plain.pop(name).tolist() for name in ("cpu_share", "memory_share", "awake")}
    plain["hosts"] = {
        host: {name: column[row] for name, column in columns.items()}
        for row, host in enumerate(hosts)
    }
    return plain
