"""`dsm demo`: the whole loop on a local OpenStack."""

import itertools
import time
from collections import Counter
from typing import Any, NamedTuple

import click

from dsm.cli.common import json_option, print_json, print_table
from dsm_sandbox import config
from dsm_sandbox.cli import libvirt_option, report_ready
from dsm_sandbox.cloud import HOST
from dsm_sandbox.processes import SandboxError
from dsm_sandbox.sandbox import Sandbox
from dsm_sandbox.settings import Settings, like_hosts

HOSTS = like_hosts(3, cpus=8, memory_mb=32768)
HOT = HOSTS[0].name
BAR_WIDTH = 15
REAL_LIMIT = 0.3  # Real hosts share two CPUs with each other and with OpenStack.


class Scene(NamedTuple):
    settings: Settings
    web: list[str]  # The flavors on the hot host,
    batch: list[str]  # and on each of the others.
    busy: float
    parameters: dict[str, float]


SIMULATED = Scene(Settings(hosts=HOSTS), ["medium"] * 4, ["large"] * 3, 0.95, {})
REAL = Scene(
    Settings.on_libvirt(len(HOSTS), nova_conf={"dsm_scheduler": {"cpu_limit": REAL_LIMIT}}),
    ["small"] * 3,
    ["medium"] * 2,
    0.25,
    {"upper_threshold": REAL_LIMIT, "memory_threshold": 0.9},
)


@click.command()
@libvirt_option
@json_option
def demo(libvirt: bool, as_json: bool) -> None:
    """Start a local OpenStack, overload a host, and watch DSM avoid it and then relieve it.

    Only the hypervisors are simulated, so it needs no root. With --libvirt they are real too. It
    leaves nothing behind.

    \b
    Example:
      dsm demo
    """
    scene = REAL if libvirt else SIMULATED
    _announce(1, "Starting Keystone, Placement, Glance, Neutron, Nova and Watcher")
    with Sandbox.up(scene.settings, progress=report_ready) as sandbox:
        cloud = sandbox.cloud

        _announce(2, f"Booting servers: the fewest vCPUs on {HOT}")
        busy = _populate(sandbox, scene)

        _announce(3, f"The servers on {HOT} get busy")
        for server in busy:
            sandbox.set_load(server, cpu=scene.busy, memory=0.3)
        _tell_loads(_loads(sandbox))
        if libvirt:
            _tell(f"these small hosts are hot above {REAL_LIMIT:.0%}")
        time.sleep(2 * config.SCHEDULER_REFRESH_S)

        _announce(4, f"Booting three more. Going by allocations, Nova would choose {HOT}")
        placed = {}
        for name in ("new-1", "new-2", "new-3"):
            placed[name] = cloud.host_of(cloud.boot(name, "small", cpu=0.1))
            _tell(f"{name} went to {placed[name]}")

        _announce(5, "Running a Watcher audit from a dsm_balance template")
        before = _loads(sandbox)
        template = cloud.template("dsm_balance")
        plan = cloud.audit("dsm_balance", scene.parameters, audit_template_uuid=template)
        moves = _moves(sandbox, plan)
        for move in moves:
            _tell("move {server} from {source} to {destination}: {reason}".format(**move))

        _announce(6, "Applying the action plan, by live migration")
        if not moves or (state := cloud.apply(plan)["state"]) != "SUCCEEDED":
            raise SandboxError(f"The plan did not relieve {HOT}: {cloud.actions(plan)}")
        _tell(f"the plan ended {state}")
        after = _loads(sandbox)

    if as_json:
        print_json({"placed": placed, "moves": moves, "before": before, "after": after})
    else:
        rows = [(host, *_cells(before[host]), *_cells(after[host])) for host in before]
        print_table(("Host", "Servers", "CPU before", "Servers", "CPU after"), rows)


def _populate(sandbox: Sandbox, scene: Scene) -> list[str]:
    """Boot quiet servers on every host, and return those on the host that will be hot."""
    cloud = sandbox.cloud
    web = [
        cloud.boot(f"web-{n}", flavor, host=HOT, cpu=0.2, wait=False)
        for n, flavor in enumerate(scene.web, start=1)
    ]
    others = [
        cloud.boot(f"batch-{n}", flavor, host=host.name, cpu=0.15, wait=False)
        for n, (flavor, host) in enumerate(itertools.product(scene.batch, HOSTS[1:]), start=1)
    ]
    for server in web + others:
        cloud.wait(server)
    return web


def _loads(sandbox: Sandbox) -> dict[str, dict[str, Any]]:
    shares = sandbox.cpu_shares()
    servers = Counter(server[HOST] for server in sandbox.cloud.servers())
    return {
        host: {"servers": servers[host], "cpu": round(shares[host], 3)} for host in sorted(shares)
    }


def _moves(sandbox: Sandbox, plan: dict[str, Any]) -> list[dict[str, str]]:
    actions = [a for a in sandbox.cloud.actions(plan) if a["action_type"] == "dsm_migrate"]
    return [
        {
            "server": sandbox.cloud.server(step["server"])["name"],
            **{field: step[field] for field in ("source", "destination", "reason")},
        }
        for step in (action["input_parameters"] for action in actions)
    ]


def _cells(load: dict[str, Any]) -> tuple[int, str]:
    return load["servers"], f"{load['cpu']:4.0%} {'#' * round(load['cpu'] * BAR_WIDTH)}"


def _tell_loads(loads: dict[str, dict[str, Any]]) -> None:
    for host, load in loads.items():
        _tell("{}  {} servers  CPU {}".format(host, *_cells(load)))


def _announce(step: int, text: str) -> None:
    click.secho(f"[{step}/6] {text}", bold=True, err=True)


def _tell(text: str) -> None:
    click.echo(f"  {text}", err=True)
