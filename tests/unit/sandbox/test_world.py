import tempfile
import time
import unittest
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from dsm_sandbox import metrics
from dsm_sandbox.processes import SandboxError
from dsm_sandbox.settings import Settings, State, like_hosts
from dsm_sandbox.world import ANY, Fault, World


class WorldTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        State(Settings(hosts=like_hosts(2, cpus=8)), "secret", {}).write(Path(folder.name))
        self.world = World(Path(folder.name))
        self.world.create()
        self.world.run("web", "compute-1", 4, 1000)

    def usage(self, *hours_ago):
        return self.world.usage(time.time() - 3600 * np.array(hours_ago))

    def test_a_trace_ends_now_and_repeats(self):
        self.world.set_load("web", [0.25, None, 1], memory=0.5, step_s=3600)

        usage = self.usage(3, 2, 1, 0, -1)

        assert_allclose(usage.servers["web"], [[4, 1, np.nan, 4, 1], [500] * 5])
        assert_allclose(usage.hosts["compute-1"][0], [4, 1, 0, 4, 1])

    def test_a_server_has_only_the_history_that_it_is_given(self):
        self.world.set_load(ANY, 0.5)
        assert_allclose(self.usage(1, 0).servers["web"][0], [np.nan, 2])

        self.world.set_load("web", 0.25, history_s=7200)
        self.world.set_load("web", 1, history_s=0)
        assert_allclose(self.usage(3, 1, 0).servers["web"][0], [np.nan, 1, 4])

    def test_a_resize_keeps_the_demand_as_far_as_it_fits(self):
        self.world.set_load("web", 0.5, memory=0.5)
        self.world.run("web", "compute-2", 1, 4000)

        assert_allclose(self.usage(1, 0).servers["web"], [[2, 1], [500, 500]])

    def test_a_host_adds_its_own_load_up_to_its_size(self):
        self.world.set_load("web", 1)
        self.world.set_load("compute-1", [0.25, 0.75], step_s=3600)

        assert_allclose(self.usage(1, 0).hosts["compute-1"][0], [6, 8])

    def test_a_host_that_is_down_has_no_samples_and_nor_have_its_servers(self):
        self.world.set_load("web", 1)
        self.world.inject(Fault.HOST_DOWN, "compute-1")

        usage = self.usage(1, 0)
        assert_allclose(usage.servers["web"][0], [4, np.nan])
        assert_allclose([usage.hosts[name][0] for name in usage.hosts], [[4, np.nan], [0, 0]])

        self.world.repair(Fault.HOST_DOWN)
        assert_allclose(self.usage(0).servers["web"][0], [4])

    def test_bad_loads_are_refused(self):
        for subject, cpu in (("web", 95), ("web", -0.1), ("web", []), ("nobody", 0.5)):
            with self.subTest(subject=subject, cpu=cpu), self.assertRaises(SandboxError):
                self.world.set_load(subject, cpu)

    def test_counters_grow_at_the_rate_of_the_load_across_calls(self):
        self.world.set_load("web", 0.5)
        now = time.time()
        meters = metrics.Meters(self.world, now - 100)

        meters.advance(np.array([now - 70, now - 50]))
        found = {(each.target, each.name): each.values for each in meters.advance(np.array([now]))}

        assert_allclose(found["ceilometer", "ceilometer_cpu"], [200e9])
        assert_allclose(found["compute-1", "node_cpu_seconds_total"], [75])
