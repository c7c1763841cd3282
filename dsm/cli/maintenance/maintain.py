"""`dsm maintain`"""

import shlex
import shutil
from typing import Any

import click

from dsm.cli import common, live, output
from dsm.cli.maintenance import rolling
from dsm.cli.maintenance.drain import timeout_option
from dsm.cli.maintenance.evacuation import Evacuation, find_nodes
from dsm.cli.maintenance.patching import Patching
from dsm.core.errors import DsmError, InvalidInput
from dsm.core.wording import some
from dsm.openstack.cloud import Cloud
from dsm.openstack.nodes import read_nodes


@click.command()
@click.argument("hosts", nargs=-1)
@click.option(
    "--run",
    "command",
    metavar="COMMAND",
    help="What patches a host, whose name is added as the last argument. No shell reads it.",
)
@click.option("--aggregate", metavar="NAME", help="Only the hosts of this aggregate.")
@click.option("--zone", metavar="NAME", help="Only the hosts of this availability zone.")
@click.option(
    "--spare-hosts",
    type=click.IntRange(0, 10_000),
    default=1,
    show_default=True,
    help="How many more hosts may fail during a wave.",
)
@click.option("--wave-size", type=click.IntRange(1), help="The most hosts in a wave.")
@click.option(
    "--settle",
    "settle_s",
    type=common.Amount(0, 86400),
    default=90,
    show_default=True,
    help="Seconds after the command in which a host may yet go down. It is back once it reports "
    "after that. Give 0 if the command waits for the host itself.",
)
@timeout_option
@click.option(
    "--resume/--start-over",
    default=None,
    help="What to do about an unfinished run of this command. One from the last day is resumed.",
)
@click.option(
    "--assume",
    type=click.Choice(["patched", "unpatched"]),
    help="How to take a host whose command was killed, or failed.",
)
@click.option("--abandon", is_flag=True, help="Forget unfinished runs. Drained hosts stay drained.")
@click.option("--dry-run", is_flag=True, help="List the waves, and change nothing.")
@common.json_option
@common.parameter_option
@common.credentials_options
def maintain(
    hosts: tuple[str, ...],
    command: str | None,
    aggregate: str | None,
    zone: str | None,
    spare_hosts: int,
    wave_size: int | None,
    settle_s: float,
    timeout_s: float,
    resume: bool | None,
    assume: str | None,
    abandon: bool,
    dry_run: bool,
    as_json: bool,
    parameters: dict[str, str],
    **access: Any,
) -> None:
    """Patch HOSTS, or the whole cloud, in waves: drain, run COMMAND, wait, and put back.

    It stops at a failure. Run it again with the same COMMAND to carry on, also after a kill.

    \b
    Example:
      dsm maintain --zone az1 --run "ansible-playbook patch.yaml --limit"
      dsm maintain --dry-run --json
    """
    if as_json and not dry_run:
        raise InvalidInput("--json goes with --dry-run.")
    if abandon and (command or dry_run):
        raise InvalidInput("--abandon goes with neither --run nor --dry-run.")
    arguments = [] if (dry_run or abandon) and not command else _split(command or "")
    cloud, conf = live.reach(**access)
    settings = live.inventory_settings(conf)
    chosen = _select(cloud, hosts, aggregate, zone)
    if abandon:
        marked = rolling.abandon(cloud, chosen)
        output.print_line(f"Progress forgotten for: {some(marked) or 'no host'}.")
        return
    patch = rolling.RollingPatch(
        Patching(cloud, settings, arguments, settle_s, timeout_s),
        Evacuation(cloud, parameters),
        chosen,
        {"spare_hosts": spare_hosts, "wave_size": wave_size},
    )
    left_out = patch.leave_out_others()
    if hosts and left_out:
        raise DsmError("\n".join(f"{h} cannot be patched: {why}." for h, why in left_out.items()))
    for host, why in left_out.items():
        output.print_line(f"{host} is left out: {why}.", err=True)
    if not dry_run:
        patch.run(resume, assume)
        return
    waves, blocked = patch.rehearse(resume)
    if as_json:
        common.print_json({"waves": waves, "blocked": blocked, "left_out": left_out})
    else:
        common.print_table(["Wave", "Hosts"], enumerate(map(", ".join, waves), start=1))
    if blocked:
        raise DsmError("\n".join(f"{host}: {why}" for host, why in blocked.items()))


def _split(command: str) -> list[str]:
    try:
        arguments = shlex.split(command)
    except ValueError as error:
        raise InvalidInput(f"--run: {error}.") from None
    if not arguments:
        raise InvalidInput("Give the command that patches a host with --run, or use --dry-run.")
    if not shutil.which(arguments[0]):
        raise InvalidInput(f"--run: {arguments[0]} is not a program that can be run.")
    return arguments


def _select(
    cloud: Cloud, hosts: tuple[str, ...], aggregate: str | None, zone: str | None
) -> list[str]:
    """Those that meet every condition given."""
    nodes = find_nodes(cloud, hosts) if hosts else read_nodes(cloud)
    chosen = [
        host
        for host, node in nodes.items()
        if zone in (None, node.service["zone"])
        and aggregate in (None, *(one["name"] for one in node.aggregates))
    ]
    if not chosen:
        raise InvalidInput("No compute host is in that aggregate or zone.")
    return chosen
