"""The first process of a real host. Its daemons and guests end with it."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from dsm_sandbox.cloud import Cloud
from dsm_sandbox.libvirt import config
from dsm_sandbox.processes import program, wait_for
from dsm_sandbox.services import common

# The node exporter reads these files, since the real ones show the whole machine.
PROC = Path("/run/proc")
STARTED_S = time.monotonic()


class CpuTime:
    def __init__(self) -> None:
        self._busy_s = self._idle_s = 0.0

    def __call__(self) -> str:
        # /proc lists this host's processes alone. One that has ended counts towards its parent.
        times = (process.info["cpu_times"] for process in psutil.process_iter(["cpu_times"]))
        self._busy_s = max(self._busy_s, sum(sum(each[:4]) for each in times if each))
        cpus = len(config.CPUS)
        self._idle_s = max(self._idle_s, cpus * (time.monotonic() - STARTED_S) - self._busy_s)
        busy, idle = (round(100 * seconds / cpus) for seconds in (self._busy_s, self._idle_s))
        return "".join(f"cpu{n} {busy} 0 0 {idle} 0 0 0 0 0 0\n" for n in range(cpus))


def meminfo() -> str:
    sizes = (process.info["memory_info"] for process in psutil.process_iter(["memory_info"]))
    total, used = psutil.virtual_memory().total, sum(size.rss for size in sizes if size)
    return f"MemTotal: {total // 1024} kB\nMemAvailable: {(total - used) // 1024} kB\n"


def publish(name: str, text: Callable[[], str]) -> None:
    """As a pipe, so that it is measured at the moment when it is read."""
    path, following = PROC / name, PROC / f"{name}.next"
    os.mkfifo(path)

    def serve() -> None:
        while True:
            with contextlib.suppress(BrokenPipeError), path.open("w") as pipe:
                os.mkfifo(following)
                following.replace(path)
                pipe.write(text())

    threading.Thread(target=serve, daemon=True).start()


def start_daemons(host: str) -> dict[int, str]:
    """Returns their commands by their process ids."""
    daemons = {}
    home, address = config.home(common.FOLDER, host), config.addresses(common.STATE)[host]

    def start(*command: str) -> None:
        daemons[os.posix_spawnp(command[0], command, os.environ)] = " ".join(command)

    start("virtlogd")
    # Guests go first, so that their load is as it was set even on a busy machine.
    start("nice", "-n", str(config.NICENESS), "libvirtd")
    start(program("sshd", "openssh-server"), "-D", "-e")
    start(
        "prometheus-node-exporter",
        f"--web.listen-address={address}:{common.PROCESSES.port('node')}",
        f"--path.procfs={PROC}",
        *("--collector.disable-defaults", "--collector.cpu", "--collector.meminfo"),
        "--web.disable-exporter-metrics",
    )
    common.needs("keystone", "nova")
    start("nova-compute", f"--config-file={home}/nova.conf")
    start(
        "ceilometer-polling",
        "--polling-namespaces=compute",
        f"--config-file={home}/ceilometer.conf",
    )
    return daemons


def announce(host: str) -> None:
    cloud, query = Cloud(common.STATE), {"name": host, "resources": "VCPU:1"}
    listed = "resource_providers"
    wait_for(lambda: cloud.placement.get(f"/{listed}", params=query).json()[listed], "nova-compute")
    cloud.discover_hosts()
    common.announce(host)


def main(host: str) -> None:
    PROC.mkdir()
    publish("stat", CpuTime())
    publish("meminfo", meminfo)
    daemons = start_daemons(host)
    threading.Thread(target=announce, args=[host], daemon=True).start()
    while True:
        ended, _ = os.wait()  # QEMU leaves its parent, and libvirt waits until it is reaped.
        if ended in daemons and not common.PROCESSES.ready_file(host).exists():
            sys.exit(f"{daemons[ended]} has stopped.")


if __name__ == "__main__":
    main(sys.argv[1])
