"""`dsm explain`"""

import collections
from pathlib import Path
from typing import Any

import click
import msgspec
import numpy as np

from dsm.cli import common, output
from dsm.core import placement
from dsm.core.errors import InvalidInput
from dsm.core.model.flavor import Flavor
from dsm.core.model.records import Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.placement import overrides
from dsm.core.reasons import Placing, Reason, Room
from dsm.core.reasons.rules import CAUTIONS
from dsm.core.search import why_no_host
from dsm.core.state import COLD, LIVE, CloudState
from dsm.core.strategies.migration.explain import why
from dsm.core.wording import some
from dsm.report import files


@click.command()
@click.argument("path", metavar="SNAPSHOT", type=common.existing_file)
@click.option("--server", metavar="NAME_OR_ID", help="Why it stays, moves or failed to boot.")
@click.option("--flavor", metavar="NAME_OR_ID", help="Which hosts would take a new server of it.")
@click.option(
    "--size",
    type=click.IntRange(0, 10**12),
    nargs=3,
    metavar="VCPUS MB GB",
    help="The same, for a size that is not one of the snapshot's flavors.",
)
@click.option("--zone", help="The availability zone that the new server asks for.")
@click.option(
    "-s",
    "--strategy",
    type=click.Choice(["balance", "consolidate"]),
    default="balance",
    show_default=True,
    help="The strategy that judges --server.",
)
@common.parameter_option
@common.json_option
def explain(
    path: Path,
    server: str | None,
    flavor: str | None,
    size: tuple[int, int, int] | None,
    zone: str | None,
    strategy: str,
    parameters: dict[str, str],
    as_json: bool,
) -> None:
    """Say why a server stays or moves, or why each host would take or refuse a new one.

    \b
    Example:
      dsm explain cloud.json --server web-1 --strategy consolidate
      dsm explain cloud.json --flavor m1.large -p policy=spread
      dsm explain cloud.json --size 4 8192 40
    """
    if sum(map(bool, (server, flavor, size))) != 1:
        raise InvalidInput("Give one of --server, --flavor and --size.")
    if server and zone:
        raise InvalidInput("--zone is for a new server, with --flavor or --size.")
    snapshot = files.read_snapshot(path)
    if not server:
        wanted = Flavor.of_size(*size) if size else snapshot.find_flavor(str(flavor))
        _new(snapshot, wanted.as_server(zone=zone), wanted, parameters, as_json)
    elif (found := snapshot.find_server(server)).id in {b.server for b in snapshot.failed_boots}:
        own = next((one for one in snapshot.flavors if one.id == found.flavor), None)
        _new(snapshot, found, own or Flavor.of_size(*found.size), parameters, as_json)
    else:
        _existing(snapshot, found, strategy, parameters, as_json)


def _existing(
    snapshot: Snapshot, server: Server, strategy: str, parameters: dict[str, Any], as_json: bool
) -> None:
    answer = snapshot.word(why(snapshot, server.id, strategy, **parameters))
    cloud = CloudState(snapshot)
    refusals: dict[str, list[str]] = {}
    cautions: dict[str, list[str]] = {}
    for row, host in enumerate(snapshot.hosts):
        if host.name != server.host and not cloud.why_fixed(server, LIVE + COLD):
            reasons = [*filter(None, [cloud.why_out_of_service(row)]), *cloud.refusals(server, row)]
            refusals[host.name] = [str(one) for one in reasons if one.code not in CAUTIONS]
            cautions[host.name] = [str(one) for one in reasons if one.code in CAUTIONS]
    if as_json:
        verdicts = {"refusals": refusals, "cautions": cautions}
        common.print_json({"server": server.id, "host": server.host, "why": answer, **verdicts})
        return
    output.print_line(f"{server.label}, on {server.host or 'no host'}. {answer}")
    alike = collections.defaultdict(list)
    for name in refusals:
        alike["; ".join(refusals[name]) or "allowed", "; ".join(cautions[name])].append(name)
    if rows := [[", ".join(names), *said] for said, names in alike.items()]:
        common.print_table(["Other hosts", "By Nova's rules", "DSM's own cautions"], rows)


def _answer(snapshot: Snapshot, server: Server, best: str | None, unjudged: list[str]) -> str:
    if not best:
        cloud = CloudState(snapshot)
        lack = why_no_host(cloud, server, np.flatnonzero(cloud.in_service))
        return f"No host would take it: {lack or 'DSM holds those with room to be too busy'}."
    if unjudged:
        return f"DSM cannot judge {some(unjudged)}. Apart from that, {best} suits it best."
    return f"It would go to {best}."


def _new(
    snapshot: Snapshot, server: Server, flavor: Flavor, parameters: dict[str, Any], as_json: bool
) -> None:
    verdicts = placement.judge(snapshot, server, **_with_weights(flavor, parameters))
    best = next((one.host for one in verdicts if one.accepted), None)
    unjudged = flavor.unjudged_specs or ["its image or hints"] * server.needs_scheduler
    answer = _answer(snapshot, server, best, unjudged)
    for boot in snapshot.failed_boots:
        if boot.server == server.id:
            time = f"{boot.time:%Y-%m-%d %H:%M %Z}"
            answer = f"Nova found no host for {server.label} at {time}. As things stand: {answer}"
    if as_json:
        result = {"host": None if unjudged else best, "why": answer, "unjudged_specs": unjudged}
        common.print_json(result | {"verdicts": [one.to_dict() for one in verdicts]})
        return
    output.print_line(answer)
    rows = (
        [
            one.host,
            *(f"{share:.0%}" for share in (one.cpu_share, one.memory_share, one.load)),
            f"{one.score:.2f}",
            msgspec.structs.replace(one, reasons=[*map(_labelled, one.reasons)]).text,
        ]
        for one in verdicts
    )
    common.print_table(["Host", "CPU", "Memory", "Load", "Score", "Verdict"], rows)


def _labelled(reason: Reason) -> Reason:
    is_novas = reason.code not in CAUTIONS and reason.code.upper() not in Placing.__members__
    return reason if is_novas else Room.OWN_CAUTION(cause=reason)


def _with_weights(flavor: Flavor, parameters: dict[str, Any]) -> dict[str, Any]:
    """As in the scheduler, a flavor's weights override the operator's."""
    weights = overrides.of_flavor(flavor.name, flavor.extra_specs)
    settings, mistakes = overrides.apply(placement.PlacementParameters.parse(parameters), weights)
    if mistakes:
        raise InvalidInput(mistakes[0])
    return msgspec.structs.asdict(settings)
