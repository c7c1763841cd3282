"""`dsm explain`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import click
import msgspec

from dsm.cli import common, output
from dsm.core import placement
from dsm.core.errors import InvalidInput
from dsm.core.model.flavor import Flavor
from dsm.core.model.records import Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.placement import overrides
from dsm.core.state import CloudState
from dsm.core.strategies.migration.explain import why
from dsm.core.wording import some
from dsm.report import files, wording

Named = TypeVar("Named", Server, Flavor)


@click.command()
@click.argument("path", metavar="SNAPSHOT", type=common.existing_file)
@click.option("--server", metavar="NAME_OR_ID", help="Why this server stays or moves.")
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
    if server:
        _existing(
            snapshot, _find("server", server, snapshot.servers), strategy, parameters, as_json
        )
    elif size:
        vcpus, memory_mb, disk_gb = size
        wanted = Flavor(id="", name="", vcpus=vcpus, memory_mb=memory_mb, disk_gb=disk_gb)
        _new(snapshot, wanted, zone, parameters, as_json)
    elif flavor:
        _new(snapshot, _find("flavor", flavor, snapshot.flavors), zone, parameters, as_json)


def _existing(
    snapshot: Snapshot, server: Server, strategy: str, parameters: dict[str, Any], as_json: bool
) -> None:
    answer = snapshot.word(why(snapshot, server.id, strategy, **parameters))
    cloud = CloudState(snapshot)
    refusals = {
        host.name: [
            str(reason)
            for reason in (cloud.why_out_of_service(row), *cloud.refusals(server, row))
            if reason
        ]
        for row, host in enumerate(snapshot.hosts)
        if host.name != server.host and not cloud.why_fixed(server)
    }
    if as_json:
        common.print_json(
            {"server": server.id, "host": server.host, "why": answer, "refusals": refusals}
        )
        return
    output.print_line(f"{server.label}, on {server.host or 'no host'}. {answer}")
    if refusals:
        remarks = ((host, "; ".join(said) or "allowed") for host, said in refusals.items())
        common.print_table(["Other hosts", "By Nova's rules"], wording.grouped(remarks))


def _new(
    snapshot: Snapshot, flavor: Flavor, zone: str | None, parameters: dict[str, Any], as_json: bool
) -> None:
    settings = _with_weights(flavor, parameters)
    verdicts = placement.judge(snapshot, flavor.as_server(zone=zone), **settings)
    chosen = next((one.host for one in verdicts if one.accepted), None)
    if as_json:
        common.print_json({"host": chosen, "verdicts": [one.to_dict() for one in verdicts]})
        return
    output.print_line(f"It would go to {chosen}." if chosen else "No host would take it.")
    rows = (
        [
            one.host,
            *(f"{share:.0%}" for share in (one.cpu_share, one.memory_share, one.load)),
            f"{one.score:.2f}",
            one.text,
        ]
        for one in verdicts
    )
    common.print_table(["Host", "CPU", "Memory", "Load", "Score", "Verdict"], rows)


def _find(kind: str, wanted: str, items: Sequence[Named]) -> Named:
    found = [one for one in items if one.id == wanted] or [
        one for one in items if one.name == wanted
    ]
    if not found:
        remedy = " Use --size." if kind == "flavor" else ""
        raise InvalidInput(f"The snapshot has no {kind} {wanted!r}.{remedy}")
    if len(found) > 1:
        ids = some([one.id for one in found])
        raise InvalidInput(f"{len(found)} {kind}s are named {wanted!r}. Give an id: {ids}.")
    return found[0]


def _with_weights(flavor: Flavor, parameters: dict[str, Any]) -> dict[str, Any]:
    """As in the scheduler, a flavor's weights override the operator's."""
    weights = overrides.of_flavor(flavor.name, flavor.extra_specs)
    settings, mistakes = overrides.apply(placement.PlacementParameters.parse(parameters), weights)
    if mistakes:
        raise InvalidInput(mistakes[0])
    return msgspec.structs.asdict(settings)
