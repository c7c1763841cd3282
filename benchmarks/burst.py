"""Boot a burst of servers on a sandbox with RabbitMQ and dsm-agent, and see how hot hosts get."""

import time
from concurrent.futures import ThreadPoolExecutor

import click
import numpy as np

from dsm.cli.common import print_table
from dsm_sandbox.processes import wait_for
from dsm_sandbox.sandbox import Sandbox
from tests.integration.nova import cloud


def boot_at_once(sandbox: Sandbox, requests: int, each: int) -> None:
    def boot(_: int) -> None:
        sandbox.cloud.boot(flavor="small", wait=False, min_count=each, max_count=each)

    def built() -> bool:
        time.sleep(2)
        return not sandbox.cloud.compute.get("/servers?status=BUILD&limit=1").json()["servers"]

    with ThreadPoolExecutor(requests) as threads:
        list(threads.map(boot, range(requests)))
    wait_for(built, "the servers to be built", 1800)


@click.command(help=__doc__)
@click.option("--workers", default=4, show_default=True)
@click.option("--eventlet", is_flag=True)
@click.option("--requests", default=100, show_default=True)
@click.option("--each", default=1, show_default=True, help="Servers in each request.")
def main(workers: int, eventlet: bool, requests: int, each: int) -> None:
    with Sandbox.up(cloud.SETTINGS) as sandbox:
        cloud.empty(sandbox)
        cloud.start_agents(sandbox)
        cloud.start_scheduler(sandbox, scheduler_workers=workers, eventlet=eventlet)
        boot_at_once(sandbox, requests, each)
        running = sum(server["status"] == "ACTIVE" for server in sandbox.cloud.servers())
        use = sandbox.world.usage(np.array([time.time()])).hosts
    rows = [[host.name, f"{use[host.name][0, 0] / host.cpus:.1%}"] for host in cloud.HOSTS]
    print_table(["Host", "CPU use"], rows, f"{running} running")


if __name__ == "__main__":
    main()
