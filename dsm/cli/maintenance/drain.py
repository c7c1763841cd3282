"""`dsm drain`, `dsm undrain` and `dsm wake`"""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import click

from dsm.cli import common, live, output
from dsm.cli.maintenance.evacuation import Evacuation, find_nodes
from dsm.core.errors import DsmError
from dsm.core.wording import some
from dsm.openstack import returning
from dsm.openstack.nodes import Node, read_nodes
from dsm.openstack.parking import Parking, is_drained
from dsm.openstack.power import Ironic

HOSTS_AT_ONCE = 8

timeout_option = click.option(
    "--timeout",
    "timeout_s",
    type=common.Amount(0, min_open=True),
    default=1800,
    show_default=True,
    help="Seconds to wait for a host to be ready for servers.",
)


@click.command()
@click.argument("hosts", nargs=-1, required=True)
@click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing.")
@common.parameter_option
@common.credentials_options
def drain(hosts: tuple[str, ...], dry_run: bool, parameters: dict[str, str], **access: Any) -> None:
    """Disable HOSTS and move their servers away, until `dsm undrain` returns them.

    The exit status is 0 only if the hosts are empty, or in a dry run would be.

    \b
    Example:
      dsm drain compute-7 compute-8 --dry-run
      dsm drain compute-7 -p cold=false
    """
    cloud, _ = live.reach(**access)
    evacuation, nodes = Evacuation(cloud, parameters), find_nodes(cloud, hosts)
    if dry_run:
        evacuation.rehearse(nodes)
        return
    evacuation.follow_running_plans()
    evacuation.run(nodes)
    for host in nodes:
        if is_drained(cloud.compute.service(host)):
            output.print_line(f"{host} is empty. `dsm undrain {host}` returns it.")
        else:
            output.print_line(f"{host} is empty. Whoever disabled it has to enable it.")


@click.command()
@click.argument("hosts", nargs=-1, required=True)
@timeout_option
@common.credentials_options
def undrain(hosts: tuple[str, ...], timeout_s: float, **access: Any) -> None:
    """Put HOSTS that DSM drained back in service. This works while DSM is paused.

    \b
    Example:
      dsm undrain compute-7
    """
    cloud, _ = live.reach(**access)
    _return_each(find_nodes(cloud, hosts), lambda node: returning.undrain(cloud, node, timeout_s))


@click.command()
@timeout_option
@common.credentials_options
def wake(timeout_s: float, **access: Any) -> None:
    """Power on and enable every host that DSM parked. This works while DSM is paused.

    Pause DSM or cancel dsm_consolidate first, or that parks them again.

    \b
    Example:
      dsm wake --os-cloud admin
    """
    cloud, conf = live.reach(**access)
    settings = live.inventory_settings(conf)
    parked = {h: node for h, node in read_nodes(cloud).items() if Parking.of_node(node, settings)}
    if not parked:
        output.print_line("No host is parked.")

    def wake_one(node: Node) -> None:
        waking = returning.Waking(cloud, node, settings)
        waking.check()
        waking.run(cloud.beside_nova(Ironic), timeout_s)

    _return_each(parked, wake_one)


def _return_each(nodes: Mapping[str, Node], put_back: Callable[[Node], None]) -> None:
    """One host's failure keeps no other out of service."""
    failed = []
    with ThreadPoolExecutor(HOSTS_AT_ONCE) as pool:
        hosts = {pool.submit(put_back, node): host for host, node in nodes.items()}
        for done in as_completed(hosts):
            try:
                done.result()
                output.print_line(f"{hosts[done]} is in service.")
            except DsmError as error:
                output.print_line(str(error), err=True)
                failed.append(hosts[done])
    if failed:
        raise DsmError(f"Not in service: {some(sorted(failed))}.")
