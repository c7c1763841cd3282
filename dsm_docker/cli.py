"""`dsm container`."""

import functools
import socket
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec

from dsm.cli.common import Amount, existing_file, json_option, parameter_option, print_json
from dsm.core.errors import InvalidInput, Unavailable
from dsm.core.strategies.containers.parameters import ReschedulingParameters
from dsm.core.strategies.containers.strategy import reschedule as plan_rescheduling
from dsm_docker import lifecycle, output
from dsm_docker.channel import PORT, AgentClient, Key
from dsm_docker.cluster import Cluster
from dsm_docker.executor import execute
from dsm_docker.records import LEAST_CPUS, LEAST_MEMORY_MB, ContainerRequest

key_option = click.option(
    "--key",
    type=existing_file,
    envvar="DSM_KEY",
    default="/etc/dsm/cluster.pem",
    show_default=True,
    show_envvar=True,
    help="The cluster's key.",
)


def with_nodes(command: Callable[..., None]) -> Callable[..., None]:
    @click.option(
        "--nodes",
        envvar="DSM_NODES",
        required=True,
        show_envvar=True,
        metavar="HOST[:PORT],...",
        help="Every node's agent, by an address that the other nodes can reach too.",
    )
    @key_option
    @functools.wraps(command)
    def connected(nodes: str, key: Path, **options: Any) -> None:
        shared, addresses = Key(key), nodes.replace(",", " ").split() or [nodes]
        command([AgentClient(address, shared) for address in addresses], **options)

    return connected


@click.group()
def container() -> None:
    """Schedule, shrink and move Docker containers.

    \b
    Example:
      export DSM_NODES=node1,node2,node3
      dsm container run --name web --network fabric --cpus 4 --memory 1024 nginx
      dsm container reschedule --dry-run
    """


@container.command(context_settings={"allow_interspersed_args": False})
@click.option("--name", required=True, help="Letters, digits and `_.-`; 2 to 63 of them.")
@click.option("--cpus", type=Amount(LEAST_CPUS), required=True, help="May be a fraction.")
@click.option(
    "--memory", "memory_mb", type=click.IntRange(LEAST_MEMORY_MB), required=True, help="In MB."
)
@click.option("--network", default="bridge", show_default=True, help="A Docker network.")
@click.option("--privileged", is_flag=True, help="Only on a node that allows it.")
@click.option("--mode", type=click.Choice(["safe", "paper"]), default="safe", help="Of RAPD.")
@click.argument("image")
@click.argument("command", nargs=-1)
@json_option
@with_nodes
def run(nodes: list[AgentClient], mode: str, as_json: bool, **wishes: Any) -> None:
    """Start a container on the node that RAPD picks. IMAGE is on any node, or in Glance.

    \b
    Example:
      dsm container run --name web --cpus 4 --memory 1024 lab:1 httpd -f
    """
    try:
        request = msgspec.convert({"id": uuid.uuid4().hex, **wishes}, ContainerRequest)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"Bad request: {str(error).replace('$.', '')}") from None
    node, request = lifecycle.run(nodes, request, mode)
    if as_json:
        print_json({"node": node, **msgspec.structs.asdict(request)})
    else:
        click.echo(f"{request.name} runs on {node}.")


@container.command("list")
@json_option
@with_nodes
def list_(nodes: list[AgentClient], as_json: bool) -> None:
    """List the containers that DSM created.

    \b
    Example:
      dsm container list --nodes node1,node2
    """
    output.inventory(_look(nodes), as_json)


@container.command()
@json_option
@with_nodes
def stats(nodes: list[AgentClient], as_json: bool) -> None:
    """Show what nodes and containers use, now and at the last hour's peak.

    \b
    Example:
      dsm container stats --nodes node1,node2
    """
    output.use(_look(nodes, 3600).snapshot(), as_json)


@container.command()
@click.argument("names", nargs=-1, required=True)
@with_nodes
def rm(nodes: list[AgentClient], names: tuple[str, ...]) -> None:
    """Stop and remove containers, by name or id, with their files and Neutron ports.

    \b
    Example:
      dsm container rm web
    """
    cluster = Cluster(nodes)
    found = [cluster.find(name) for name in names]
    for node, request in dict.fromkeys((node, one.request) for node, one in found):
        lifecycle.remove(cluster.nodes[node], request)
        click.echo(f"Removed {request.name} from {node}.")


@container.command(epilog=f"Parameters: {', '.join(ReschedulingParameters.__struct_fields__)}.")
@click.option("--dry-run", is_flag=True, help="Show the plan and change nothing.")
@click.option("--every", type=Amount(1, 86400), metavar="SECONDS", help="Repeat until stopped.")
@parameter_option
@json_option
@with_nodes
def reschedule(
    nodes: list[AgentClient],
    dry_run: bool,
    every: float | None,
    parameters: dict[str, str],
    as_json: bool,
) -> None:
    """Size each container by its measured use, and schedule it again.

    \b
    Example:
      dsm container reschedule --dry-run
      dsm container reschedule --every 60
    """
    settings = ReschedulingParameters.parse(parameters)

    def one_round() -> bool:
        cluster = _look(nodes, settings.sizing.history_s)
        snapshot = cluster.snapshot()
        plan = plan_rescheduling(snapshot, cluster.requests(), settings, cluster.capped())
        outcomes = None if dry_run else execute(cluster, plan, settings.mode)
        return output.progress(snapshot, plan, outcomes, as_json)

    if every is None:
        sys.exit(0 if one_round() else 1)
    while True:
        try:
            one_round()
        except Unavailable as error:
            output.warn(str(error))
        time.sleep(every)


@container.command()
@click.option("--name", default=socket.gethostname, help="The node's name. Default: its host name.")
@click.option("--listen", default=f"127.0.0.1:{PORT}", show_default=True, metavar="HOST[:PORT]")
@click.option("--docker", "url", default="unix:///run/docker.sock", show_default=True)
@click.option("--cpus", type=Amount(LEAST_CPUS, 1e6), help="The node's share of the machine.")
@click.option("--memory", type=click.IntRange(LEAST_MEMORY_MB), help="The same, in MB.")
@click.option("--allow-privileged", is_flag=True, help="Take containers that are root on the node.")
@click.option(
    "--interval", type=click.IntRange(1, 300), default=10, help="Seconds between samples."
)
@key_option
def agent(
    name: str,
    listen: str,
    url: str,
    cpus: float | None,
    memory: int | None,
    allow_privileged: bool,
    interval: int,
    key: Path,
) -> None:
    """Make this machine a node: measure its containers and carry out requests.

    \b
    Example:
      dsm container agent --listen node1:9750
    """
    # Only a node needs Docker's library, and a log.
    from oslo_config import cfg
    from oslo_log import log

    from dsm_docker.node.agent import Agent
    from dsm_docker.node.engine import Engine

    if (cpus is None) != (memory is None):
        raise InvalidInput("Give both --cpus and --memory, or neither for the whole machine.")
    log.register_options(conf := cfg.ConfigOpts())
    conf([], default_config_files=[], default_config_dirs=[])
    conf.set_default("use_stderr", True)
    log.setup(conf, "dsm", fix_eventlet=False)
    engine = Engine(url, (cpus, memory) if cpus and memory else None, allow_privileged)
    Agent(name, engine, interval, Key(key)).serve(listen)


def _look(nodes: list[AgentClient], history_s: float = 0) -> Cluster:
    cluster = Cluster(nodes, history_s)
    for complaint in cluster.silent:
        output.warn(complaint)
    return cluster
