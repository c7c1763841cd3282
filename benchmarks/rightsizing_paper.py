"""The two experiments of Wang, Wang and Liu (2022), on the sandbox's real Nova and Watcher.

python -m benchmarks.rightsizing_paper
"""

import collections
import itertools
import time

import numpy as np

from dsm_sandbox.cloud import HOST
from dsm_sandbox.processes import SandboxError
from dsm_sandbox.settings import like_hosts
from tests.functional.base import shared_sandbox

HOSTS = like_hosts(3, cpus=16, memory_mb=32768)
REQUEST = 4, 8192  # vCPUs and MB.
WORKLOADS = [(0.6, 1000), (1.04, 2000), (1.3, 3000)]  # The cores and MB that are really used.


class Experiment:
    """An empty cloud, scheduled by use with DSM or by request without it."""

    def __init__(self, sandbox, by_use):
        sandbox.reset()
        sandbox.set_hosts(HOSTS)
        sandbox.configure(dsm=by_use)
        self.cloud, self.world, self.by_use = sandbox.cloud, sandbox.world, by_use
        self.booted = 0
        self.cloud.flavor("requested", *REQUEST)
        for gb in (1, 2, 3):
            self.cloud.flavor(f"1x{gb}", 1, gb * 1024)

    def nine_servers(self):
        self.boot(9)
        if self.by_use:
            self.run("dsm_rightsize", mode="paper")
            # A resize holds both sizes for a moment, so one may find the busiest host full.
            self.run("dsm_consolidate", spare_hosts=0, rest_minutes=0)
        return self

    def fill(self):
        while self.boot() and self.by_use:
            self.run("dsm_rightsize", mode="paper")
        return self

    def boot(self, most=None):
        """Boot servers until Nova refuses one, and return how many started."""
        before = self.booted
        for _ in itertools.islice(itertools.count(), most):
            cpu, memory = np.divide(WORKLOADS[self.booted % len(WORKLOADS)], REQUEST).tolist()
            fields = {"cpu": cpu, "memory": memory, "metadata": {"dsm:resize": "true"}}
            server = self.cloud.boot(flavor="requested", wait=False, **fields)
            try:
                self.cloud.wait(server)
            except SandboxError:
                self.cloud.compute.delete(f"/servers/{server}")
                break
            self.booted += 1
        return self.booted - before

    def run(self, strategy, **parameters):
        plan = self.cloud.audit(strategy, parameters)
        if plan["state"] == "RECOMMENDED":
            self.cloud.apply(plan)

    def layout(self):
        counts = collections.Counter(server[HOST] for server in self.cloud.servers())
        return [counts[host.name] for host in HOSTS]

    def use(self):
        """Each host's shares of CPU and memory."""
        used = self.world.usage(np.array([time.time()])).hosts
        return np.array([used[h.name][:, 0] / (h.cpus, h.memory_mb) for h in HOSTS])


def main():
    print("| Experiment | Scheduled by | Servers on each host | CPU use | Memory use |")
    for by_use in (False, True):
        for step in (Experiment.nine_servers, Experiment.fill):
            outcome = step(Experiment(shared_sandbox(), by_use))
            cpu, memory = (", ".join(f"{s:.0%}" for s in shares) for shares in outcome.use().T)
            basis = "use" if by_use else "request"
            print(f"| {step.__name__} | {basis} | {outcome.layout()} | {cpu} | {memory} |")


if __name__ == "__main__":
    main()
