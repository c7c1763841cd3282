"""`dsm usage`: what projects reserve, use and could free."""

import csv
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from msgspec.structs import astuple

from dsm.cli.common import existing_file, json_option, parameter_option, print_json, print_table
from dsm.core.strategies.rightsize.advice import advise
from dsm.core.strategies.rightsize.missing import MissingFlavor, missing_flavors
from dsm.core.strategies.rightsize.parameters import RightsizeParameters
from dsm.core.strategies.rightsize.report import Amounts, ProjectUse, ServerUse, by_project
from dsm.core.wording import printable
from dsm.report.files import read_snapshot

_CSV_AMOUNTS = [f"{r}_{a}" for r in ("vcpus", "memory_mb") for a in Amounts.__struct_fields__]
_TABLE_AMOUNTS = ["", "Reserved", "Used", "Spare", "Short"]
# What a spreadsheet would take for a formula, or else for a number, a date or a truth value.
_NOT_TEXT = re.compile(r"\s*[=+\-@＝＋－＠].*|[\d\s.,:/%$()e+-]+|true|false", re.I | re.S)


@click.command()
@click.argument("snapshot", type=existing_file)
@click.option("--servers", is_flag=True, help="A row for each server. JSON always has them.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@parameter_option
def usage(
    snapshot: Path, servers: bool, as_json: bool, as_csv: bool, parameters: dict[str, str]
) -> None:
    """List, by project, what is reserved, what is used and what resizing could free.

    `used` adds up the servers' peaks. The snapshot should hold a week of history.

    \b
    Example:
      dsm usage cloud.json
      dsm usage cloud.json --servers --csv > usage.csv
    """
    if as_json and as_csv:
        raise click.UsageError("Choose one of --json and --csv.")
    settings = RightsizeParameters.parse(parameters)
    cloud = read_snapshot(snapshot)
    advised = list(advise(cloud, settings))
    report, missing = by_project(advised), missing_flavors(cloud, advised)
    if as_json:
        print_json({"projects": report, "missing_flavors": missing})
    elif as_csv:
        writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows(map(_as_cell, row) for row in _csv_rows(report, servers))
    else:
        _print_tables(report, servers)
        _print_missing(missing)


def _csv_rows(report: list[ProjectUse], by_server: bool) -> Iterator[list[Any]]:
    if not by_server:
        yield ["project", "servers", *_CSV_AMOUNTS, "project_name"]
        yield from ([p.project, len(p.servers), *_amounts(p), p.project_name] for p in report)
        return
    yield ["project", "id", "name", *_CSV_AMOUNTS, "new_flavor", "note", "project_name"]
    for p in report:
        for s in p.servers:
            yield [p.project, s.id, s.name, *_amounts(s), s.new_flavor, s.note, p.project_name]


def _as_cell(value: Any) -> Any:
    """A tenant chooses a server's name, and a leading apostrophe keeps it text."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, str):
        return value
    return "'" * bool(_NOT_TEXT.fullmatch(text := printable(value))) + text


def _print_tables(report: list[ProjectUse], by_server: bool) -> None:
    for project in report if by_server else ():
        rows = (
            [*row, flavor]
            for s in project.servers
            for row, flavor in zip(_rows(s.name or s.id, s), (s.new_flavor or "", ""), strict=True)
        )
        print_table(["Server", *_TABLE_AMOUNTS, "New flavor"], rows, f"Project {_name(project)}")
    totals = (row for project in report for row in _rows(_name(project), project))
    print_table(["Project", *_TABLE_AMOUNTS], totals)
    if noted := sum(bool(server.note) for project in report for server in project.servers):
        click.echo(f"Not fully judged or not resizable: {noted:,} server(s). --json says why.")


def _print_missing(flavors: list[MissingFlavor]) -> None:
    headers = ["vCPUs", "GB", "Disks and specs of", "Servers", "vCPUs freed", "GB freed"]
    rows = [
        [*_size(f.vcpus, f.memory_mb), f.like, f.servers, *_size(f.vcpus_freed, f.memory_mb_freed)]
        for f in flavors
    ]
    if rows:
        print_table(headers, rows, "Flavors that would free more, if they existed")


def _name(use: ProjectUse) -> str:
    return use.project_name or use.project or "-"


def _size(vcpus: float, memory_mb: float) -> list[str]:
    return [_figure(vcpus), _figure(memory_mb, 1024)]


def _figure(amount: float | None, unit: int = 1) -> str:
    return "-" if amount is None else f"{round(amount / unit, 1):,.10g}"


def _amounts(use: ProjectUse | ServerUse) -> list[Any]:
    return [*astuple(use.vcpus), *astuple(use.memory_mb)]


def _rows(name: str, use: ProjectUse | ServerUse) -> list[list[str]]:
    """A line for each resource, so that a project's id fits in 80 columns."""
    return [
        [name, "vCPUs", *(_figure(vcpus) for vcpus in astuple(use.vcpus))],
        ["", "GB", *(_figure(mb, 1024) for mb in astuple(use.memory_mb))],
    ]
