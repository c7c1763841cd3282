"""`dsm sandbox`: a local OpenStack that stays up."""

import shlex
from pathlib import Path

import click

from dsm.cli.common import Amount, json_option, print_json
from dsm_sandbox.processes import SandboxError
from dsm_sandbox.sandbox import Sandbox
from dsm_sandbox.settings import Settings, like_hosts
from dsm_sandbox.world import HISTORY_S

folder_option = click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    envvar="DSM_SANDBOX",
    show_envvar=True,
    default=Path.home() / ".local" / "state" / "dsm-sandbox",
    help="The state folder.  [default: ~/.local/state/dsm-sandbox]",
)
libvirt_option = click.option(
    "--libvirt", is_flag=True, help="Run real guests on real hypervisors. It needs root."
)
share = Amount(0, 1)


def report_ready(name: str) -> None:
    click.echo(f"  {name} is ready", err=True)


@click.group()
def sandbox() -> None:
    """Run the real Keystone, Placement, Glance, Neutron, Nova and Watcher on this machine.

    \b
    Example:
      eval "$(dsm sandbox up)"
      openstack hypervisor list
      dsm sandbox down
    """


@sandbox.command()
@folder_option
@click.option("--hosts", type=click.IntRange(1, 100), help="[default: 4, or 3 on libvirt]")
@click.option(
    "--cpus",
    type=click.IntRange(1, 4096),
    default=16,
    show_default=True,
    help="Of each simulated host.",
)
@click.option(
    "--memory-gb",
    type=click.IntRange(1, 65536),
    default=64,
    show_default=True,
    help="Of each simulated host.",
)
@click.option("--stock", is_flag=True, help="Leave DSM's filters and weighers off.")
@click.option("--prometheus", is_flag=True, help="Measure through a real Prometheus.")
@click.option("--rabbitmq", is_flag=True, help="Send messages through a real RabbitMQ.")
@click.option("--mariadb", is_flag=True, help="Keep the databases in a real MariaDB.")
@libvirt_option
@json_option
def up(
    folder: Path,
    hosts: int | None,
    cpus: int,
    memory_gb: int,
    stock: bool,
    prometheus: bool,
    rabbitmq: bool,
    mariadb: bool,
    libvirt: bool,
    as_json: bool,
) -> None:
    """Start a sandbox, leave it running, and print the variables that point `openstack` at it.

    \b
    Example:
      eval "$(dsm sandbox up --hosts 6)"
    """
    settings = Settings(
        hosts=like_hosts(hosts or 4, cpus=cpus, memory_mb=memory_gb * 1024),
        dsm=not stock,
        prometheus=prometheus,
        rabbitmq=rabbitmq,
        mariadb=mariadb,
    )
    if libvirt:
        settings = Settings.on_libvirt(hosts or 3, dsm=not stock, mariadb=mariadb)
    started = Sandbox.up(settings, folder, report_ready)
    started.processes.detach()
    if as_json:
        print_json(started.environment)
        return
    for name, value in started.environment.items():
        click.echo(f"export {name}={shlex.quote(value)}")


@sandbox.command()
@folder_option
def down(folder: Path) -> None:
    """Stop a sandbox and delete its state folder.

    \b
    Example:
      dsm sandbox down
    """
    Sandbox(folder).down()


@sandbox.command()
@folder_option
@click.argument("services", nargs=-1, required=True)
def restart(folder: Path, services: tuple[str, ...]) -> None:
    """Kill services and start them again, which loads edited code.

    \b
    Example:
      dsm sandbox restart watcher-decision-engine watcher-applier
    """
    Sandbox(folder).restart(*services)


@sandbox.command()
@folder_option
@click.argument("subject")
@click.option("--cpu", type=share, multiple=True, required=True, help="Repeat it for a pattern.")
@click.option(
    "--memory", type=share, multiple=True, default=[0.25], show_default=True, help="Likewise."
)
@click.option(
    "--cache", type=share, default=0, help="Memory that the guest calls free, and its host holds."
)
@click.option(
    "--step",
    type=click.IntRange(1),
    default=300,
    show_default=True,
    help="Seconds that each value lasts.",
)
@click.option("--from-now", is_flag=True, help="Leave the past as it was measured.")
def load(
    folder: Path,
    subject: str,
    cpu: tuple[float, ...],
    memory: tuple[float, ...],
    cache: float,
    step: int,
    from_now: bool,
) -> None:
    """Set the load of a server (by name or id) or a host's own load, in shares of its size.

    \b
    Example:
      dsm sandbox load web-1 --cpu 0.9 --memory 0.5
    """
    running = Sandbox(folder)
    named = [s["id"] for s in running.cloud.servers() if subject in (s["name"], s["id"])]
    real, history_s = running.state.settings.libvirt, 0 if from_now else HISTORY_S
    if real and (not named or len(cpu + memory) > 2):
        raise SandboxError("On libvirt, name a server, and give one --cpu and one --memory.")
    for each in named or [subject]:
        if real:
            running.libvirt.set_load(each, cpu[0], memory[0], cache)
        else:
            running.world.set_load(each, cpu, memory, cache, step_s=step, history_s=history_s)
    running.publish_history()
