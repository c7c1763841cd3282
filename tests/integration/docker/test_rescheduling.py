"""The first paper's experiment, and what follows when a shrunk container gets busy."""

import json
import subprocess

from tests.integration.docker.base import MEMORY_MB, NodesTestCase
from tests.integration.docker.daemons import stop
from tests.integration.docker.test_commands import DSM

HISTORY = "-phistory_hours=0.003"  # Five samples.


def stress(memory_mb):
    """A light load, since all three nodes share one machine."""
    return (
        *("stress-ng", "--cpu=1", "--cpu-load=2", "--cpu-method=int64"),
        *("--vm=1", f"--vm-bytes={memory_mb}M", "--vm-hang=0", "--vm-populate"),
    )


class ReschedulingTest(NodesTestCase):
    def wait_for_history(self, *parameters):
        def plan():
            plan = json.loads(self.dsm("reschedule", "--dry-run", "--json", HISTORY, *parameters))
            self.assertEqual([], plan["notes"])
            return plan

        return self.eventually(plan)

    def limits(self, name):
        config = self.in_docker(name).attrs["HostConfig"]
        memory_mb = (config[key] // 2**20 for key in ("MemoryReservation", "Memory"))
        return config["CpuQuota"] / config["CpuPeriod"], *memory_mb

    def test_nine_oversized_containers_end_on_one_node(self):
        self.need_checkpoints()
        held_mb = {f"stress{n}": 8 + 4 * n for n in range(9)}
        for name, memory_mb in held_mb.items():
            self.start(name, *stress(memory_mb), cpus=4, memory=1024)
        before = self.listed()
        self.assertEqual(3, len({one["node"] for one in before}))
        self.wait_for_history("-pmode=paper")
        self.assertEqual(before, self.listed())

        def rounds():
            # On a crowded machine a sample can come late, which puts a container off for a round.
            self.dsm("reschedule", HISTORY, "-pmode=paper", "-prest_minutes=0")
            after = self.listed()
            self.assertEqual(1, len({one["node"] for one in after}))
            self.assertEqual({1}, {one["cpu_limit"] for one in after})
            return after

        after = self.eventually(rounds)
        self.assertEqual(
            {(one["name"], one["address"], "running") for one in before},
            {(one["name"], one["address"], one["state"]) for one in after},
        )
        for name, memory_mb in held_mb.items():
            cpus, _, limit_mb = self.limits(name)
            self.assertEqual(1, cpus)
            self.assertTrue(memory_mb < limit_mb < 1.25 * memory_mb + 100, (name, limit_mb))

    def test_a_hard_limit_that_was_lowered_goes_back(self):
        self.start("worker", memory=512, only="node1")
        self.in_docker("worker").update(mem_limit="64m")  # As the first release shrank one.
        self.dsm("reschedule")
        self.assertEqual((1, 64, 512), self.limits("worker"))

    def test_limits_fall_in_place_and_rise_under_pressure(self):
        self.start("worker", cpus=4, memory=512, only="node1")
        container = self.in_docker("worker")
        self.wait_for_history()
        self.eventually(
            lambda: self.assertRegex(
                self.dsm("reschedule", HISTORY), r"Resized worker to 1 vCPU and 3\d MB"
            )
        )
        cpus, shrunk_mb, hard_mb = self.limits("worker")
        self.assertEqual((1, 512), (cpus, hard_mb))
        # Another container is given the room, and this one still outgrows its share unharmed.
        self.start("other", memory=MEMORY_MB - 300, only="node1")
        fill = container.exec_run("dd if=/dev/zero of=/dev/null bs=200M count=1")
        self.assertEqual(0, fill.exit_code)
        self.dsm("rm", "other")

        environment = {name: value for name, value in self.environment.items() if value}
        loop = [*DSM, "container", "reschedule", "--every=1", HISTORY]
        with subprocess.Popen(loop, env=environment, stdout=subprocess.PIPE, text=True) as process:
            self.addCleanup(stop, process)
            fill = f"dd if=/dev/zero of=/dev/shm/held bs=1M count={shrunk_mb - 3}"
            container.exec_run(fill)
            try:
                self.eventually(lambda: self.assertGreater(self.limits("worker")[1], 2 * shrunk_mb))
            finally:
                process.terminate()
        started = container.attrs["State"]["StartedAt"]
        self.assertEqual(started, self.in_docker("worker").attrs["State"]["StartedAt"])
