"""`dsm capacity`"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from msgspec import Struct, to_builtins
from msgspec.structs import astuple

from dsm.cli import common, output
from dsm.core.capacity import WHOLE, Fit, count_fits, named_places, offered_flavors
from dsm.core.errors import InvalidInput
from dsm.core.growth import LEAST_DAYS, Growth, find_growth
from dsm.core.loss import Loss, after_loss, hosts_named
from dsm.core.model.snapshot import Snapshot
from dsm.core.placement import PlacementParameters
from dsm.core.reasons import Reason, Room
from dsm.core.state import CloudState
from dsm.report import files, wording
from dsm.report.wording import Table

SHORT = 3  # The exit status. Click takes 1 and 2 for errors.
METHOD = (
    "Each flavor is counted as if no other were booted, and parked hosts count. `dsm plan -s "
    "make_room` finds the moves for a number up to the last column's."
)


class _Result(Struct):
    fits: list[Fit]
    loss: Loss | None
    growth: list[Growth]


@click.command(context_settings={"show_default": True})
@click.argument("path", metavar="[SNAPSHOT]", type=common.existing_file, required=False)
@common.cloud_options
@click.option("--flavor", "flavors", multiple=True, help="Count only this flavor. Repeatable.")
@click.option("--lose", multiple=True, help="A host, zone or aggregate that fails. Repeatable.")
@click.option("--at-least", type=click.IntRange(0), default=1, help="Of each flavor must fit.")
@click.option("--days", type=common.Amount(0, 36600), default=30, help="That room must last.")
@common.parameter_option
@output.report_option
@common.json_option
def capacity(
    path: Path | None,
    flavors: tuple[str, ...],
    lose: tuple[str, ...],
    at_least: int,
    days: float,
    parameters: dict[str, str],
    report: Path | None,
    as_json: bool,
    **access: Any,
) -> None:
    """Say how much more fits, what a failure would strand, and when room runs out.

    It reads SNAPSHOT, or else the live cloud, and changes nothing. It exits with 3 if too few of
    a flavor fit, a server would be stranded, or room runs out too soon.

    \b
    Example:
      dsm capacity cloud.json --lose rack-7
      dsm capacity --config-file /etc/watcher/watcher.conf --flavor m1.large --at-least 10
    """
    limits = PlacementParameters.parse(parameters)
    if path and any(access.values()):
        raise InvalidInput("Give either a snapshot or the options for a live cloud.")
    snapshot = files.read_snapshot(path) if path else _read_live(access)
    cloud, places = CloudState(snapshot), named_places(snapshot)
    chosen = [*map(snapshot.find_flavor, flavors)] or offered_flavors(snapshot)
    result = _Result(
        list(count_fits(cloud, places, chosen, limits)),
        after_loss(cloud, places, hosts_named(cloud, places, lose)) if lose else None,
        list(find_growth(cloud, places, limits)),
    )
    alarms = list(_alarms(result, at_least, days, every_flavor=bool(flavors)))
    headline = " ".join(map(snapshot.word, alarms)) or "There is room."
    tables = [table for table in _tables(snapshot, result) if table.rows]
    if report:
        from dsm.report.html.pages import tables_page

        subject = wording.size_and_time(snapshot)
        files.write(report, tables_page("capacity", subject, headline, tables, METHOD))
    if as_json:
        worded = [{"text": snapshot.word(alarm), **to_builtins(alarm)} for alarm in alarms]
        common.print_json({"alarms": worded, **to_builtins(result)})
    else:
        output.print_line(f"{wording.size_of(snapshot)}. {headline}")
        for table in tables:
            common.print_table(*table)
        output.print_line(METHOD)
    sys.exit(SHORT if alarms else 0)


def _read_live(access: dict[str, Any]) -> Snapshot:
    from dsm.cli import live, snapshot  # OpenStack's clients would double the start-up.

    return snapshot.read_cloud(*live.reach(**access))


def _alarms(result: _Result, at_least: int, days: float, every_flavor: bool) -> Iterator[Reason]:
    """A flavor that no host could ever hold counts only if it was asked for."""
    whole = (fit for fit in result.fits if fit.place == WHOLE)
    counted = (fit for fit in whole if every_flavor or fit.allocation_limit)
    if short := [fit.flavor for fit in counted if fit.by_load < at_least]:
        yield Room.TOO_FEW_FIT(count=at_least, flavors=short)
    if result.loss and result.loss.stranded:
        yield Room.WOULD_STRAND(servers=[one.server for one in result.loss.stranded])
    for one in result.growth:
        if one.days_left < days:
            yield Room.RUNS_OUT(place=one.place, resource=one.resource, days=one.days_left)


def _tables(snapshot: Snapshot, result: _Result) -> Iterator[Table]:
    headers = ["Flavor", "By allocation", "Limit", "By load", "Limit", "With moves, at most"]
    for place in dict.fromkeys(fit.place for fit in result.fits):
        rows = [_row(fit) for fit in result.fits if fit.place == place]
        yield Table(headers, rows, f"Room in {place}")

    if loss := result.loss:
        rows = [[place, *map(_percent, shares)] for place, *shares in map(astuple, loss.use)]
        title = (
            f"Without {wording.count(len(loss.hosts), 'host')}: {loss.restarted:,} restarted, "
            f"{len(loss.stranded):,} stranded, {wording.count(len(loss.woken), 'host')} woken"
        )
        yield Table(["Place", "CPU before", "after", "Memory before", "after"], rows, title)
        remarks = (
            (snapshot.name_of(one.server), snapshot.word(one.reason)) for one in loss.stranded
        )
        yield Table(["Servers", "Why"], wording.grouped(remarks), "Stranded")

    rows = [[g.place, g.resource, f"{g.per_day:.1%}", f"{g.days_left:,.0f}"] for g in result.growth]
    untold = [WHOLE, "", f"no steady rise over {LEAST_DAYS} or more days of history", ""]
    yield Table(["Place", "Resource", "Growth a day", "Days left"], rows or [untold], "Growth")


def _row(fit: Fit) -> list[str]:
    unjudged = f" (without {', '.join(fit.unjudged_specs)})" * bool(fit.unjudged_specs)
    return [
        fit.flavor + unjudged,
        f"{fit.by_allocation:,}",
        fit.allocation_limit or "no host suits it",
        f"{fit.by_load:,}",
        fit.load_limit or "",
        f"{fit.at_most_with_moves:,}",
    ]


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"
