import contextlib
import json
import sqlite3

from dsm.cli import live
from dsm.openstack.pause import SELF, set_pause
from dsm_sandbox import config
from dsm_sandbox.processes import wait_for
from dsm_sandbox.world import Fault
from tests.functional.commands import CommandTestCase
from tests.unit.cli.test_check import SAMPLE


class CheckTest(CommandTestCase):
    def problems(self, changes=None, status=1):
        """Check the sandbox's own files, with some lines added to watcher.conf."""
        changed = self.folder / "watcher.conf"
        changed.write_text(self.watcher_file.read_text() + config.render(changes or {}))
        nova = self.folder / "nova.conf"
        nova.write_text(SAMPLE + self.watcher_file.with_name("nova.conf").read_text())
        files = ("--nova-config", nova, "--watcher-config", changed)
        self.findings = json.loads(self.run_dsm("check", *files, "--json", status=status))[
            "findings"
        ]
        return {
            f["check"]: f"{f['text']} {f['fix']}" for f in self.findings if f["status"] == "problem"
        }

    def continuous(self, strategy):
        audit = self.cloud.start_audit(
            strategy, audit_type="CONTINUOUS", interval="3600", force=True
        )
        path = f"/audits/{audit}"
        wait_for(lambda: self.cloud.watcher.get(path).json()["next_run_time"], "its first run")
        return path

    def test_a_sound_installation_and_then_a_faulty_one(self):
        server = self.cloud.boot(host="compute-2", cpu=0.2, memory=0.2)
        audit = self.continuous("dsm_balance")
        self.assertEqual(self.problems(status=0), {})
        self.assertEqual({finding["status"] for finding in self.findings}, {"ok"})

        cancel = {"op": "replace", "path": "/state", "value": "CANCELLED"}
        self.cloud.watcher.patch(audit, json=[cancel])
        self.world.set_load(server, cpu=None, memory=None)
        self.world.set_load("compute-2", cpu=None, memory=None)
        self.cloud.aggregate("own", ["compute-1"], metadata={"filter_tenant_id": "a"})
        self.cloud.flavor("pinned", 2, 4096, extra_specs={"hw:cpu_policy": "dedicated"})
        set_pause(live.connect(None, live.read_config(self.watcher_file)).compute, SELF, "a test")
        problems = self.problems({"watcher_applier": {"workers": 1}})
        self.assertRegex(problems["pause"], "a test.* dsm resume")
        self.assertNotIn("watcher-sync", problems["audits"])
        self.assertRegex(problems["needed filters"], "Isolation .* own.* NUMA.* flavor pinned")
        self.assertIn("is CANCELLED", problems["audits"])
        self.assertIn("1 of 4 running hosts", problems["host samples"])
        self.assertIn("compute-2", problems["scheduler's samples"])
        self.assertIn(server, problems["server samples"])
        (applier,) = (f for f in self.findings if f["check"] == "applier")
        self.assertIn("workers to 2", applier["fix"])

    def test_a_strategy_that_is_not_synced(self):
        def rename(old, new):
            path = self.sandbox.folder / "db" / "watcher.sqlite"
            with contextlib.closing(sqlite3.connect(path, timeout=60)) as database, database:
                database.execute("UPDATE strategies SET name = ? WHERE name = ?", (new, old))

        rename("dsm_rightsize", "unsynced")
        self.addCleanup(rename, "unsynced", "dsm_rightsize")
        self.assertRegex(self.problems()["strategies"], "not list dsm_rightsize.*watcher-sync")

    def test_missing_permissions(self):
        self.cloud.grant("plain", "service", "member")
        problems = self.problems({"nova": {"username": "plain"}})
        self.assertIn("plain has no admin role", problems["permissions"])
        self.assertIn("Policy doesn't allow", problems["inventory"])

    def test_telemetry_that_is_down_stops_no_other_check(self):
        self.world.inject(Fault.TELEMETRY_DOWN)
        printed = self.run_dsm("check", "--watcher-config", self.watcher_file, status=1)
        self.assertRegex(printed, r"problem +telemetry: .* is down")
        self.assertRegex(printed, r"ok +strategies")
        self.assertIn("1 problem found.", printed)
