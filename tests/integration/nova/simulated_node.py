"""The real dsm-agent, on a simulated hypervisor: `FOLDER HOST CLOCK_SKEW_S [its arguments]`."""

import sys
import time
import types
from pathlib import Path

import numpy as np
import psutil

from dsm_nova import agent, meters
from dsm_sandbox import world

if __name__ == "__main__":
    folder, name, skew_s = sys.argv[1:4]
    del sys.argv[1:4]
    sandbox, true_time = world.World(Path(folder)), time.time
    size = next(host for host in sandbox.hosts() if host.name == name)

    def use():
        return sandbox.usage(np.array([true_time()])).hosts[name][:, 0].tolist()

    meters.Meters._cpu_ticks = lambda _: dict.fromkeys(range(size.cpus))
    meters._busy_cores = lambda *_: min(use()[0], size.cpus)
    psutil.virtual_memory = lambda: types.SimpleNamespace(
        total=size.memory_mb << 20, available=(size.memory_mb - use()[1]) * 2**20
    )
    time.time = lambda: true_time() + float(skew_s)
    agent.main()
