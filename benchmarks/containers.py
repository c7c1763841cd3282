"""How long a moving container is silent, and how long the container commands take.

As root, from the checkout: python -m benchmarks.containers
"""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import numpy as np

from dsm.cli.common import print_table
from dsm_docker import history, lifecycle
from dsm_docker.records import ContainerRequest
from tests.integration.docker.base import Rig
from tests.integration.docker.daemons import IMAGE, NETWORK, patiently, sh

DSM = Path(sys.executable).with_name("dsm")
INTERVAL_S = 10


def start(agent, name, script, cpus=1.0, memory_mb=2048):
    command = ("sh", "-c", script)
    size = {"cpus": cpus, "memory_mb": memory_mb}
    request = ContainerRequest(
        id=uuid.uuid4().hex, name=name, image=IMAGE, command=command, network=NETWORK, **size
    )
    return lifecycle.run([agent.node], request, "safe")[1]


def start_server(agent, held_mb):
    hold = f"stress-ng --vm=1 --vm-bytes={held_mb}M --vm-hang=0 --vm-populate --vm-method=zero-one"
    request = start(agent, "web", f"echo hello > /page; httpd -h /; {hold}")

    @patiently
    def filled():
        stats = agent.daemon.client.api.stats("web", stream=False)
        assert stats["memory_stats"]["usage"] > held_mb * 2**20

    filled()
    return request


def first_answer(rig, request):
    for _ in range(100):
        with contextlib.suppress(subprocess.CalledProcessError):
            rig.fetch(request.address, "page")
            return time.time()
    raise TimeoutError(f"{request.name} does not answer.")


def move_with_dsm(rig, request, source, target):
    """From Docker's `pause` event to the first answer. Asking sooner would open a connection."""
    pauses = source.daemon.client.events(filters={"event": "pause"}, decode=True)
    starts = target.daemon.client.events(filters={"event": "start"}, decode=True)
    with contextlib.closing(pauses), contextlib.closing(starts), ThreadPoolExecutor() as pool:
        move = pool.submit(source.node.call, "migrate", request.id, target.address)
        move.add_done_callback(lambda _: move.exception() and starts.close())
        if next(starts, None) is None:
            move.result()
        return first_answer(rig, request) - next(pauses)["timeNano"] / 1e9


def move_by_hand(rig, request, source, target):
    """Docker's own commands: checkpoint, commit, save, load, create and start."""
    program = Path(shutil.which("dockerd")).parents[1] / "bin/docker"
    here, there = ((str(program), "-H", agent.daemon.url) for agent in (source, target))
    began, image = time.time(), f"moved:{uuid.uuid4().hex}"
    sh(*here, "checkpoint", "create", "web", "moved")
    sh(*here, "commit", "web", image)
    sh("sh", "-c", f"{' '.join(here)} save {image} | {' '.join(there)} load")
    network = (f"--network={NETWORK}", f"--ip={request.address}", f"--mac-address={request.mac}")
    sh(*there, "create", "--name=web", "--hostname=web", "--memory=2g", *network, image)
    old, new = (
        agent.daemon.folder / "data/containers" / agent.daemon.client.containers.get("web").id
        for agent in (source, target)
    )
    sh("cp", "-a", old / "checkpoints", new)
    sh(*there, "start", "--checkpoint=moved", "web")
    sh(*there, "exec", "--detach", "web", "arping", "-U", "-c1", "-I", "eth0", request.address)
    return first_answer(rig, request) - began


def downtimes(rig, sizes_mb, repeats):
    source, target, _ = rig.agents.values()
    for held_mb in sizes_mb:
        seconds = {move_with_dsm: [], move_by_hand: []}
        for _ in range(repeats):
            for move, times in seconds.items():
                rig.reset()
                times.append(move(rig, start_server(source, held_mb), source, target))
        yield (
            held_mb,
            *(
                f"{statistics.median(t):.2f} ({min(t):.2f} to {max(t):.2f})"
                for t in seconds.values()
            ),
        )


def command_times(rig, count):
    """Whole commands, when every container's file of samples is full."""
    rig.reset()
    agents = list(rig.agents.values())
    samples = np.zeros(history.SLOTS, history.SAMPLE)
    samples["cpu"], samples["memory"] = 0.01, 1
    for n in range(count):
        agent = agents[n % len(agents)]
        request = start(agent, f"idle{n}", "sleep 3600", cpus=0.1, memory_mb=64)
        ticks = int(time.time()) // INTERVAL_S - np.arange(history.SLOTS)
        samples["time"][ticks % history.SLOTS] = ticks * INTERVAL_S
        folder = agent.daemon.folder / "data/dsm" / request.id
        folder.mkdir(exist_ok=True)
        samples.tofile(folder / "samples")
    environment = os.environ | {name: value or "" for name, value in rig.environment.items()}
    run = f"run --name=new --cpus=1 --memory=64 --network={NETWORK} {IMAGE} sleep 600"
    for command in ("list", "stats", "reschedule --dry-run", run, "rm new"):
        began = time.time()
        subprocess.run(
            [DSM, "container", *command.split()], env=environment, check=True, capture_output=True
        )
        yield command.split()[0], f"{time.time() - began:.2f}"


@click.command(help=__doc__)
@click.option("--memory", "sizes_mb", multiple=True, default=[16, 256, 1024], help="MB held.")
@click.option("--repeats", default=3)
@click.option("--containers", default=60)
def main(sizes_mb, repeats, containers):
    with Rig() as rig:
        rig.open(INTERVAL_S)
        rig.reset()
        if rig.why_no_checkpoints:
            raise click.ClickException(rig.why_no_checkpoints)
        rows = downtimes(rig, sizes_mb, repeats)
        print_table(["MB", "DSM", "By hand"], rows, "Seconds without an answer")
        print_table(
            ["Command", "Seconds"], command_times(rig, containers), f"{containers} containers"
        )


if __name__ == "__main__":
    main()
