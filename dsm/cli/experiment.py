"""`dsm experiment`"""

from pathlib import Path

import click

from dsm.cli import common, output
from dsm.report import files, simulation
from dsm.simulation import experiment as paper


@click.command()
@click.option(
    "--runs",
    type=click.IntRange(1, 1000),
    default=10,
    show_default=True,
    help="Random clouds to average over.",
)
@output.report_option
@common.json_option
def experiment(runs: int, report: Path | None, as_json: bool) -> None:
    """Repeat the experiment of Deng, Duan and Li (2016).

    It runs 300 servers on 100 hosts for 20 minutes with no migration, the upper threshold, the
    lower one and both. The report draws the paper's two figures: balance degree and energy.

    \b
    Example:
      dsm experiment --report experiment.html
    """
    with output.progress("experiment", runs * len(paper.POLICIES) * (paper.SAMPLES - 1)) as advance:
        results = paper.run(range(runs), advance)
    summaries, _ = paper.averages(results)
    assumed = simulation.assumptions(paper.SETTINGS, paper.COSTS)
    if as_json:
        policies = {name: one._asdict() for name, one in summaries.items()}
        common.print_json({"assumptions": assumed, "policies": policies})
    else:
        common.print_table(*simulation.comparison(summaries).transposed())
        output.print_line(paper.findings(summaries))
        output.print_line(assumed)
    if report:
        from dsm.report.html.pages import experiment_page

        files.write(report, experiment_page(results))
