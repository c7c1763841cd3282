"""The brake, and plans that run side by side."""

import json
import os
import subprocess
import sys
from pathlib import Path

from dsm.core.reasons import Held
from dsm_sandbox.cloud import TASK
from dsm_sandbox.processes import wait_for
from dsm_sandbox.world import Fault
from tests.functional.audits import EAGER, AuditTestCase
from tests.functional.commands import CommandTestCase

AUDITS_SH = Path(__file__).parents[2] / "etc" / "watcher" / "audits.sh"


class PauseTest(AuditTestCase, CommandTestCase):
    def dsm_command(self, *arguments, status=0):
        return self.run_dsm(*arguments, "--os-cloud", "dsm-sandbox", status=status)

    def logged(self, audit):
        lines = self.sandbox.processes.log("watcher-applier").read_text().splitlines()
        steps = (line.partition("DSM step: ")[2] for line in lines)
        return {
            step["resource_id"]: step
            for step in map(json.loads, filter(None, steps))
            if step.get("audit") == audit
        }

    def test_a_running_move_finishes_and_nothing_else_starts_until_dsm_is_resumed(self):
        servers = self.scatter("compute-2", "compute-2")
        plan = self.cloud.audit("dsm_consolidate", EAGER)
        running = self.start_and_hold(plan)
        (waiting,) = set(servers) - {running}

        self.dsm_command("pause", "--reason", "Ceph is recovering", "--until", "2h")
        self.finish(plan)

        self.assert_ended(plan, ("migrate", running), "SUCCEEDED")
        for step in (("migrate", waiting), ("park", "compute-2")):
            self.assert_ended(plan, step, "SKIPPED", Held.PAUSED)
        logged = self.logged(plan["audit_uuid"])
        self.assertEqual(
            ["on-compute-2", "compute-2", "compute-1", "drains", "SUCCEEDED"],
            [
                logged[running][k]
                for k in ("resource_name", "source", "destination", "code", "outcome")
            ],
        )
        events = self.cloud.compute.get(f"/servers/{running}/os-instance-actions").json()
        self.assertEqual([events["instanceActions"][0]["request_id"]], logged[running]["requests"])
        self.assertEqual("SKIPPED", logged[waiting]["outcome"])

        idle = self.cloud.audit("dsm_consolidate", EAGER)
        self.assertEqual({}, self.steps(idle))
        self.assertIn(("DSM", Held.PAUSED.code), self.note_codes(idle))
        audit = self.cloud.watcher.get(f"/audits/{idle['audit_uuid']}").json()
        self.assertRegex(audit["status_message"], r"^\[paused\] .*@.*Ceph is recovering")

        self.dsm_command("resume")
        self.assertEqual([], self.cloud.compute.get("/os-aggregates").json()["aggregates"])
        self.assertIn(waiting, self.moves(self.cloud.audit("dsm_consolidate", EAGER)))

    def test_an_aggregates_pause_holds_only_its_hosts(self):
        self.cloud.aggregate("rack", ["compute-1"])
        inside, outside = self.heat("compute-1"), self.heat("compute-2")
        plan = self.cloud.audit("dsm_balance")

        self.dsm_command("pause", "--reason", "New switch", "--aggregate", "rack")
        self.cloud.apply(plan)

        self.assert_ended(plan, ("migrate", inside), "SKIPPED", Held.PAUSED)
        self.assert_ended(plan, ("migrate", outside), "SUCCEEDED")
        self.assertIn("Still in force: Aggregate rack", self.dsm_command("resume"))
        self.assertIn("rakc", self.dsm_command("resume", "--aggregate", "rakc", status=1))


class SideBySideTest(AuditTestCase):
    def audits_sh(self, *arguments):
        inherited = {key: text for key, text in os.environ.items() if not key.startswith("OS_")}
        path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        environment = inherited | self.sandbox.environment | path
        return subprocess.check_output([AUDITS_SH, *arguments], env=environment, text=True)

    def test_relief_and_waking_go_on_while_a_resize_runs(self):
        opted_in = {"cpu": 0.05, "memory": 0.05, "metadata": {"dsm:resize": "true"}}
        resized = self.cloud.boot("idle", "large", host="compute-1", **opted_in)
        self.world.inject(Fault.RESIZE_HANGS)
        resizing = self.cloud.apply(self.cloud.audit("dsm_rightsize"), wait=False)
        wait_for(lambda: self.cloud.server(resized)[TASK] == "resize_migrating", "the resize")
        (resize,) = self.cloud.compute.get(f"/os-migrations?instance_uuid={resized}").json()[
            "migrations"
        ]
        asleep = {f"compute-{n}" for n in (2, 3, 4)} - {resize["dest_compute"]}
        for host in asleep:
            parked = "Parked by DSM at 2026-01-01T00:00:00Z"
            self.cloud.set_service(host, status="disabled", disabled_reason=parked)
        busy = self.heat("compute-1")
        self.cloud.template("dsm_consolidate")

        shown = self.audits_sh("once", "consolidate", "--auto-trigger", "-f", "json")

        audit = self.cloud.wait_ended("audits", json.loads(shown)["UUID"])
        self.assertEqual("SUCCEEDED", audit["state"])
        (plan,) = self.cloud.plans(audit["uuid"])
        self.cloud.wait_ended("action_plans", plan["uuid"])
        self.assertEqual({"SUCCEEDED"}, set(self.states(plan).values()))
        self.assertEqual([busy], list(self.moves(plan)))
        self.assertLess(self.disabled_hosts(), asleep)
        self.assertEqual({("resize", resized): "ONGOING"}, self.states(resizing))
        self.world.repair(Fault.RESIZE_HANGS)
        self.assertEqual(
            "SUCCEEDED", self.cloud.wait_ended("action_plans", resizing["uuid"])["state"]
        )
