"""DSM's cost of a move beside real live migrations. As root, with the `libvirt` extra:

python benchmarks/move_cost.py [FOLDER of a running sandbox on libvirt, which is emptied]
"""

import contextlib
import re
import sys
import time
from datetime import datetime, timezone

from dsm import telemetry
from dsm.cli import live
from dsm.core.load.cost import move_costs
from dsm.core.load.samples import Samples
from dsm.openstack.inventory import read_inventory
from dsm.telemetry.base import Window
from dsm_sandbox.sandbox import Sandbox
from dsm_sandbox.settings import AUDIT_INTERVAL_S, Settings

SOURCE, DESTINATION = "compute-1", "compute-2"
GUESTS = {
    "idle": ("small", {}),
    "spins": ("small", {"cpu": 0.5, "memory": 0.3}),
    "rewrites memory": ("small", {"memory": 0.3, "dirty": True}),
    "holds memory": ("large", {"memory": 0.6}),
    "holds cache and disk": ("large", {"cache": 0.6}),
}


def forecast(sandbox, server):
    """The server's resident MB, and the MB and seconds that DSM expects its move to take."""
    conf = live.read_config(sandbox.folder / "etc" / "watcher.conf")
    cloud = live.connect(None, conf)
    source = telemetry.load_with_history(conf, cloud.compute.session)
    inventory = read_inventory(cloud, live.inventory_settings(conf))
    window = Window(datetime.now(timezone.utc), AUDIT_INTERVAL_S, 4)
    snapshot = inventory.measure(source, window)
    index, costs = snapshot.server_index[server], move_costs(snapshot, Samples(snapshot))
    return snapshot.resident[index, -1], costs.copied_mb[index], costs.seconds[index]


def move(sandbox, server):
    """The MB of memory and of disk that were copied, and the seconds for that and in all."""
    began = time.monotonic()
    sandbox.cloud.act(server, "os-migrateLive", {"host": DESTINATION, "block_migration": "auto"})
    sandbox.cloud.wait(server)
    seconds = time.monotonic() - began
    job = sandbox.libvirt.virsh(DESTINATION, "domjobinfo", server, "--completed", "--rawstats")
    disk = sandbox.libvirt.virsh(DESTINATION, "domblkinfo", server, "vda")
    figures = {name: int(value) for name, value in re.findall(r"(\w+): +(\d+)", job + disk)}
    copied_mb = figures["memory_processed"] / 2**20, figures["Allocation"] / 2**20
    return *copied_mb, figures["time_elapsed"] / 1000, seconds


def main(folder=None):
    print("| Guest | Held MB | Expected MB | Expected s | Memory MB | Disk MB | Copy s | Whole s |")
    with (
        contextlib.nullcontext(Sandbox(folder))
        if folder
        else Sandbox.up(Settings.on_libvirt()) as sandbox
    ):
        for name, (flavor, load) in GUESTS.items():
            sandbox.reset()
            server = sandbox.cloud.boot(name, flavor, host=SOURCE)
            sandbox.libvirt.set_load(server, **load)
            time.sleep(1.5 * AUDIT_INTERVAL_S)
            figures = *forecast(sandbox, server), *move(sandbox, server)
            print(f"| {name} |", *(f"{figure:,.0f} |" for figure in figures), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
