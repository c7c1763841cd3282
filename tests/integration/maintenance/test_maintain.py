"""A rolling patch of the whole sandbox."""

import json
import os
import shlex
import signal
import subprocess

from dsm.openstack.cloud import Cloud
from dsm.openstack.patch_marks import PatchMarks
from dsm_sandbox.processes import wait_for
from dsm_sandbox.world import Fault
from tests.functional.maintenance import AS_ADMIN, PARKED, MaintenanceTestCase
from tests.functional.test_watcher_power import MASAKARI

HOSTS = ["compute-1", "compute-2", "compute-3", "compute-4"]
# Its last argument is the host. It waits while there is a file `hold`, and fails at `fail`.
PATCH = """#!/bin/sh
test "$1" = '$(touch x); a b' || exit 9
echo "$2 $PPID" >> begun
while [ -e hold ]; do sleep 0.1; done
test -e fail && exit 3
echo "$2" >> patched
"""
MAINTAIN = ("maintain", "--run", "./patch '$(touch x); a b'", "--settle", 0)


class MaintainTest(MaintenanceTestCase):
    def setUp(self):
        super().setUp()
        (self.folder / "patch").write_text(PATCH)
        (self.folder / "patch").chmod(0o700)
        self.hold, self.fail_file = self.folder / "hold", self.folder / "fail"

    def lines(self, name):
        path = self.folder / name
        return [line.split() for line in path.read_text().splitlines()] if path.exists() else []

    def start(self, *arguments):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = self.start_dsm(*MAINTAIN, *arguments, *AS_ADMIN, start_new_session=True, **quiet)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def kill_when(self, process, condition):
        wait_for(lambda: process.poll() is not None or condition(), "the moment to kill")
        self.assertIsNone(process.poll())
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def assert_patched_once(self, hosts):
        self.assertEqual(hosts, sorted(host for (host,) in self.lines("patched")))
        self.assertFalse(self.disabled_hosts().intersection(hosts))
        marks = self.cloud.placement.get("/traits?name=startswith:CUSTOM_DSM_PATCH&associated=true")
        self.assertEqual([], marks.json()["traits"])

    def test_it_carries_on_after_kills_during_a_move_and_during_the_command(self):
        servers = [self.cloud.boot(host=host, cpu=0.2) for host in HOSTS]
        waves = json.loads(self.dsm_says("maintain", "--dry-run", "--json"))["waves"]
        self.assertEqual(HOSTS, sorted(host for wave in waves for host in wave))
        self.assertEqual(set(), self.disabled_hosts())

        self.world.inject(Fault.MIGRATION_HANGS)
        self.kill_when(
            self.start(), lambda: any("running" in self.migration_statuses(s) for s in servers)
        )
        self.assertEqual([], self.lines("begun"))
        self.world.repair(Fault.MIGRATION_HANGS)

        self.hold.touch()
        second = self.start()
        wait_for(lambda: self.lines("begun"), "the command to begin")
        self.assertIn("Another `dsm maintain`", self.dsm_says(*MAINTAIN, status=1))
        self.kill_when(second, lambda: True)
        self.assertLessEqual({host for host, _ in self.lines("begun")}, self.drained_hosts())
        self.assert_no_server_on_a_disabled_host()
        self.disable(self.lines("begun")[0][0], MASAKARI)
        self.hold.unlink()

        self.dsm_says(*MAINTAIN)

        self.assert_patched_once(HOSTS)
        self.assertEqual(len(HOSTS), len(self.lines("begun")))
        self.assertEqual({"ACTIVE"}, {server["status"] for server in self.cloud.servers()})

    def test_it_stops_at_a_failure_and_leaves_other_peoples_hosts_alone(self):
        self.disable("compute-3", PARKED)
        self.disable("compute-4", "ticket 7")
        arguments = (*MAINTAIN, "--wave-size", 1, "--spare-hosts", 0)
        self.assertIn("ticket 7", self.dsm_says(*MAINTAIN, "compute-4", status=1))
        self.fail_file.touch()

        self.dsm_says(*arguments, status=1)

        ((failed, _),) = self.lines("begun")
        self.assertEqual({failed}, self.drained_hosts())
        self.fail_file.unlink()
        self.dsm_says(*arguments)
        self.assert_patched_once(HOSTS[:3])
        self.assertEqual({"compute-4"}, self.disabled_hosts())

    def test_a_command_that_was_killed_is_not_run_again_unasked_and_its_host_is_awaited(self):
        self.hold.touch()
        process = self.start("compute-1")
        ((_, runner),) = wait_for(lambda: self.lines("begun"), "the command to begin")
        self.kill_when(process, lambda: True)
        os.killpg(int(runner), signal.SIGKILL)
        self.sandbox.fail_host("compute-1")

        self.dsm_says(*MAINTAIN, "compute-1", status=1)
        self.assertIn("--assume", self.complaint)
        self.dsm_says(*MAINTAIN, "compute-1", "--assume", "patched", "--timeout", 1, status=1)
        self.assertIn("has not come back", self.complaint)
        self.assertEqual({"compute-1"}, self.drained_hosts())

        self.sandbox.recover_host("compute-1")
        self.dsm_says(*MAINTAIN, "compute-1", "--settle", 0.1)  # Until its next heartbeat.
        self.assertEqual((1, set()), (len(self.lines("begun")), self.disabled_hosts()))

    def test_an_old_run_does_not_pass_for_a_new_patch(self):
        cloud = Cloud.connect(self.cloud.session)
        key = PatchMarks(cloud.placement, shlex.split(MAINTAIN[2])).key
        provider = self.provider_path("compute-1").rpartition("/")[2]
        cloud.placement.change_traits(provider, [f"CUSTOM_DSM_PATCH_{key}_DONE_AT_1000000000"], [])

        self.assertIn("--start-over", self.dsm_says(*MAINTAIN, "compute-1", status=1))
        self.dsm_says(*MAINTAIN, "compute-1", "--start-over")

        self.assert_patched_once(["compute-1"])
