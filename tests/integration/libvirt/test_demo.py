"""`dsm demo --libvirt`, which starts a sandbox of its own."""

import contextlib
import json
import signal
from pathlib import Path

import psutil

from dsm_sandbox.demo import HOT, REAL_LIMIT
from dsm_sandbox.processes import wait_for
from tests.functional.test_sandbox_lifecycle import LifecycleTestCase


class DemoTest(LifecycleTestCase):
    def start_demo(self, program):
        """Return it once it runs this program, which like QEMU may work in any folder."""
        demo = self.dsm("demo", "--libvirt", "--json")

        def running():
            self.assertIsNone(demo.poll())
            with contextlib.suppress(psutil.NoSuchProcess):
                family = psutil.Process(demo.pid).children(recursive=True)
                return [each for each in family if each.name().startswith(program)]

        self.started = wait_for(running, program)
        return demo

    def assert_nothing_is_left(self):
        super().assert_nothing_is_left()
        self.assertEqual([], [process for process in self.started if process.is_running()])
        self.assertNotIn(str(self.scratch), Path("/proc/mounts").read_text())

    def test_it_relieves_a_host(self):
        demo = self.start_demo("qemu-system")
        output, errors = demo.communicate()

        self.assertEqual(0, demo.returncode, errors)
        result = json.loads(output)
        self.assertGreater(result["before"][HOT]["cpu"], REAL_LIMIT)
        self.assertNotIn(HOT, result["placed"].values())
        self.assertLess(max(host["cpu"] for host in result["after"].values()), REAL_LIMIT)
        self.assert_nothing_is_left()

    def test_ctrl_c(self):
        demo = self.start_demo("libvirtd")

        demo.send_signal(signal.SIGINT)
        demo.communicate()

        self.assert_nothing_is_left()
