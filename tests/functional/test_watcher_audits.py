"""Audits plan what Nova accepts, and show the operator why."""

import json
import re
import shlex
import subprocess
import sys

from keystoneauth1.exceptions import BadRequest

from dsm.core.reasons import Fixed, Move
from tests.functional.audits import AuditTestCase


class BalanceTest(AuditTestCase):
    def test_a_hot_host_is_relieved_and_a_second_audit_plans_nothing(self):
        servers = [
            self.cloud.boot(f"busy-{n}", "large", host="compute-1", cpu=0.95, port=True)
            for n in range(4)
        ]
        plan = self.cloud.audit(
            "dsm_balance", audit_template_uuid=self.cloud.template("dsm_balance")
        )

        self.assertEqual("RECOMMENDED", plan["state"])
        moves = self.moves(plan)
        self.assertTrue(moves)
        for action in self.steps(plan).values():
            self.assertEqual(Move.RELIEVES.code, action["input_parameters"]["code"])
            self.assertRegex(action["input_parameters"]["resource_name"], "^busy-")
        figures = {one["name"]: one["value"] for one in plan["efficacy_indicators"]}
        self.assertEqual((1, 0), (figures["hot_hosts_before"], figures["hot_hosts_after"]))
        self.assertEqual((4, 4), (figures["hosts_in_use_before"], figures["hosts_in_use_after"]))
        self.assertLess(figures["balance_degree_after"], figures["balance_degree_before"])
        self.assertAlmostEqual(4 * 175 + 0.95 * 75, figures["watts_before"], places=1)

        self.assertEqual("SUCCEEDED", self.cloud.apply(plan)["state"])
        for server in servers:
            self.assertEqual(moves.get(server, "compute-1"), self.cloud.host_of(server))
        second = self.cloud.audit("dsm_balance")
        self.assertEqual(("SUCCEEDED", {}), (second["state"], self.steps(second)))

    def test_dsm_plan_repeats_a_recorded_decision(self):
        self.heat("compute-1")
        self.heat("compute-2")
        plan = self.cloud.audit("dsm_balance", {"seed": 5, "upper_threshold": 0.85})

        command = re.search("To repeat this decision: dsm (.*)", self.notes(plan))[1]
        dsm = [sys.executable, "-c", "from dsm.cli.main import main; main()"]
        output = subprocess.check_output([*dsm, *shlex.split(command), "--json"])
        repeated = {step["server"]: step["destination"] for step in json.loads(output)["steps"]}
        self.assertEqual(2, len(repeated))
        self.assertEqual(self.moves(plan), repeated)

    def test_bad_parameters_are_refused(self):
        for parameters in ({"upper_threshold": 80}, {"uper_threshold": 0.8}, {"mode": "fast"}):
            with self.subTest(parameters), self.assertRaises(BadRequest):
                self.cloud.start_audit("dsm_balance", parameters)

        # No schema can tell this, and trying again would not help even a continuous audit.
        crossed = {"lower_threshold": 0.7, "upper_threshold": 0.5}
        audit = self.cloud.start_audit(
            "dsm_consolidate", crossed, audit_type="CONTINUOUS", interval="1"
        )
        audit = self.cloud.wait_ended("audits", audit)
        self.assertEqual("FAILED", audit["state"])
        self.assertIn("lower_threshold", audit["status_message"])


class RulesTest(AuditTestCase):
    def assert_moves_only_to(self, destination, server):
        """The roulette would choose any other host sooner or later, if it were allowed."""
        for seed in range(3):
            plan = self.cloud.audit("dsm_balance", {"seed": seed})
            self.assertEqual({server: destination}, self.moves(plan))
        self.assertEqual("SUCCEEDED", self.cloud.apply(plan)["state"])
        self.assertEqual(["completed"], self.migration_statuses(server))
        self.assertEqual(destination, self.cloud.host_of(server))

    def test_anti_affinity_in_another_project(self):
        self.cloud = self.cloud.project("tenant")
        group = self.cloud.group("anti-affinity")
        for host in ("compute-2", "compute-3"):
            self.cloud.boot("peer", "small", host=host, group=group, cpu=0.1)
        self.world.set_load("compute-4", cpu=0.3)
        self.assert_moves_only_to("compute-4", self.heat("compute-1", group=group))

    def test_zones_and_aggregates(self):
        self.cloud.aggregate("east", ["compute-1", "compute-2", "compute-3"], zone="east")
        self.cloud.aggregate(
            "licensed", ["compute-1", "compute-3", "compute-4"], metadata={"licence": "x"}
        )
        self.world.set_load("compute-3", cpu=0.3)
        self.assert_moves_only_to("compute-3", self.heat("compute-1", availability_zone="east"))

    def test_traits_of_the_flavor_and_the_image(self):
        self.give_trait("CUSTOM_FAST", "compute-1", "compute-2", "compute-4")
        self.give_trait("CUSTOM_TRUSTED", "compute-1", "compute-3", "compute-4")
        self.give_trait("CUSTOM_UNASKED", "compute-1")
        specs = {"trait:CUSTOM_FAST": "required", "capabilities:cpu_info:arch": "x86_64"}
        flavor = self.cloud.flavor("fast", 4, 8192, extra_specs=specs)
        image = self.create_image({"trait:CUSTOM_TRUSTED": "required"})
        self.world.set_load("compute-4", cpu=0.3)
        server = self.heat("compute-1", flavor=flavor, imageRef=image)
        self.assert_moves_only_to("compute-4", server)

    def test_scope_locks_and_metadata(self):
        self.cloud.aggregate("everything", [f"compute-{n}" for n in range(1, 5)])
        self.world.set_load("compute-1", cpu=0.55)
        tags = {"locked": {}, "opted-out": {"optimize": "False"}, "tagged": {"tier": "gold"}}
        servers = {
            name: self.cloud.boot(name, host="compute-1", cpu=0.9, metadata=tags.get(name, {}))
            for name in (*tags, "free")
        }
        self.cloud.act(servers["locked"], "lock")
        excluded = [
            {"instance_metadata": [{"tier": "gold"}]},
            {"compute_nodes": [{"name": "compute-2"}, {"name": "compute-3"}]},
        ]
        scope = [
            {"compute": [{"host_aggregates": [{"name": "everything"}]}, {"exclude": excluded}]}
        ]
        template = self.cloud.template("dsm_balance", scope=scope)

        plan = self.cloud.audit("dsm_balance", audit_template_uuid=template)

        self.assertEqual({servers["free"]: "compute-4"}, self.moves(plan))
        staying = {(name, Move.STAYS_ON_HOT_HOST.code) for name in tags}
        self.assertLessEqual(staying, self.note_codes(plan))
        for cause in (Fixed.LOCKED(), Fixed.OPTED_OUT(value="False"), Fixed.OUTSIDE_SCOPE()):
            self.assertIn(str(cause), self.notes(plan))

    def give_trait(self, trait, *hosts):
        placement = self.cloud.placement
        placement.put(f"/traits/{trait}")
        for host in hosts:
            path = f"{self.provider_path(host)}/traits"
            body = placement.get(path).json()
            placement.put(path, json={**body, "traits": [*body["traits"], trait]})

    def create_image(self, properties):
        glance, formats = self.cloud.image, {"disk_format": "raw", "container_format": "bare"}
        image = glance.post("/images", json={**formats, **properties}).json()["id"]
        binary = {"Content-Type": "application/octet-stream"}
        glance.put(f"/images/{image}/file", data=bytes(1024), headers=binary)
        return image
