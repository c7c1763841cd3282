import json
import shutil
import stat

from dsm.report.files import read_snapshot
from dsm_sandbox.world import Fault
from tests.functional.commands import CommandTestCase


class SnapshotTest(CommandTestCase):
    def snapshot(self, *arguments, status=0):
        return self.run_dsm(
            "snapshot", *arguments, "--config-file", self.watcher_file, status=status
        )

    def planned_moves(self, file):
        plan = json.loads(
            self.run_dsm("plan", file, "--strategy", "balance", "-p", "seed=7", "--json")
        )
        return sorted((s["server"], s["source"], s["destination"]) for s in plan["steps"])

    def test_a_snapshot_gives_the_plan_that_the_audit_gets(self):
        servers = [
            self.cloud.boot("payroll", "large", host="compute-1", cpu=cpu, memory=0.3, wait=False)
            for cpu in (0.99, 0.97, 0.93, 0.89)
        ]
        for server in servers:
            self.cloud.wait(server)
        before = self.cloud.servers(), self.cloud.services().keys()

        summary = json.loads(self.snapshot("cloud.json", "--os-cloud", "dsm-sandbox", "--json"))
        self.snapshot("report.json", "--anonymize")
        self.assertEqual((self.cloud.servers(), self.cloud.services().keys()), before)
        self.assertEqual((summary["measured_hosts"], summary["measured_servers"]), (4, 4))
        self.assertEqual(stat.S_IMODE((self.folder / "cloud.json").stat().st_mode), 0o600)

        plan = self.cloud.audit("dsm_balance", {"seed": 7})
        actions = self.cloud.actions(plan)
        inputs = [a["input_parameters"] for a in actions if a["action_type"] == "dsm_migrate"]
        audited = sorted((i["server"], i["source"], i["destination"]) for i in inputs)
        self.assertTrue(audited)
        self.assertEqual(self.planned_moves("cloud.json"), audited)

        report = (self.folder / "report.json").read_text()
        for name in ("payroll", "compute-", "large", before[0][0]["tenant_id"], *servers):
            self.assertNotIn(name, report)
        self.assertEqual(
            self.planned_moves("report.json"),
            [
                (f"server-{sorted(servers).index(server) + 1}", "host-1", f"host-{destination[-1]}")
                for server, _, destination in audited
            ],
        )

        # As in the manual, DSM's options are in a folder beside watcher.conf.
        self.cloud.apply(plan)
        self.watcher_file = shutil.copy(self.watcher_file, self.folder)
        (self.folder / "watcher.conf.d").mkdir()
        own = "[dsm]\nmoves_per_hour = 1\nsample_interval = 60\n"
        (self.folder / "watcher.conf.d" / "dsm.conf").write_text(own)
        self.snapshot("later.json", "--hours", 1)
        later = read_snapshot(self.folder / "later.json")
        self.assertEqual((1, 60), (later.settings.moves_per_hour, later.interval))
        self.assertEqual({move[0] for move in audited}, {one.server for one in later.activities})

    def test_a_failure_names_its_cause_and_keeps_the_earlier_file(self):
        (self.folder / "cloud.json").write_text("earlier")
        self.world.inject(Fault.TELEMETRY_DOWN)
        for arguments, message in (
            (["cloud.json"], "telemetry is down"),
            (["cloud.json", "--os-cloud", "no-such"], "no-such was not found"),
            (["cloud.json", "--telemetry", "prometheus:9090"], "must begin with http"),
            (["nowhere/cloud.json"], "folder does not exist"),
        ):
            self.assertIn(message, self.snapshot(*arguments, status=1))
        self.assertEqual([path.read_text() for path in self.folder.iterdir()], ["earlier"])
