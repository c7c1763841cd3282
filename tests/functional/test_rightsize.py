"""`dsm_rightsize` through Watcher's, Nova's and Placement's APIs."""

import collections

from dsm.cli.snapshot import with_project_names, with_scaled_services
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Fixed, Outcome, Sizing
from dsm.core.strategies.rightsize.trait import RatioTrait
from dsm.openstack.actions import codes
from dsm.openstack.cloud import Cloud
from dsm.openstack.placement import Placement
from dsm.openstack.ratios import set_ratio
from dsm_sandbox.cloud import HOST, TASK
from dsm_sandbox.processes import SandboxError, wait_for
from dsm_sandbox.world import Fault
from tests.functional.base import SandboxTestCase
from tests.unit.sizing import clouds

OPTED_IN = {"dsm:resize": "true"}


class RightsizeTestCase(SandboxTestCase):
    def audit(self, **parameters):
        return self.cloud.audit("dsm_rightsize", parameters)

    def steps(self, plan):
        actions = self.cloud.actions(plan)
        return {
            a["input_parameters"]["resource_name"]: a
            for a in actions
            if a["action_type"] != "dsm_note"
        }

    def apply(self, plan):
        return self.steps(self.cloud.apply(plan))

    def notes(self, plan):
        inputs = [action["input_parameters"] for action in self.cloud.actions(plan)]
        texts = collections.defaultdict(str)
        for note in (note for one in inputs for note in one.get("notes", ())):
            texts[note["subject"]] += note["text"]
        return texts

    def indicators(self, plan):
        return {one["name"]: one["value"] for one in plan["efficacy_indicators"]}

    def assertEnded(self, action, state, cause=""):
        self.assertEqual(state, action["state"], action["status_message"])
        if isinstance(cause, str):  # Nova's own words.
            self.assertIn(cause, action["status_message"] or "")
        else:
            self.assertIn(cause.code, codes(action["status_message"]), action["status_message"])


class ResizeTest(RightsizeTestCase):
    def idle(self, name, flavor="large", metadata=OPTED_IN, cloud=None, **fields):
        load = {"cpu": 0.05, "memory": 0.05}
        return (cloud or self.cloud).boot(name, flavor, metadata=metadata, **load | fields)

    def assertRunsAs(self, flavor, server_id):
        server = self.cloud.server(server_id)
        self.assertEqual(
            (flavor, "ACTIVE", 1),
            (server["flavor"]["original_name"], server["status"], server["OS-EXT-STS:power_state"]),
        )

    def test_servers_that_opted_in_are_resized_and_the_others_left_alone(self):
        idle, shown = self.idle("idle"), self.idle("shown", metadata={})
        starved = self.cloud.boot("starved", "small", cpu=0.99, memory=0.5, metadata=OPTED_IN)
        self.cloud.boot("young", "large", metadata=OPTED_IN)

        plan = self.audit()
        expected = {"oversized_servers": 2, "starved_servers": 1, "ratios_changed": 0}
        self.assertEqual(
            expected | {"vcpus_freed": 5, "memory_freed": 10240}, self.indicators(plan)
        )
        self.assertIn("not reduced", self.notes(plan)["young"])
        steps = self.apply(plan)

        self.assertEnded(steps["idle"], "SUCCEEDED")
        self.assertEnded(steps["shown"], "SKIPPED", Sizing.ONLY_RECOMMENDED)
        self.assertEqual("small", steps["shown"]["input_parameters"]["flavor"])
        for flavor, server in (("small", idle), ("large", shown), ("medium", starved)):
            self.assertRunsAs(flavor, server)
        self.assertEqual(["shown"], list(self.steps(self.audit())))

    def test_a_server_that_was_just_resized_is_not_shrunk_again(self):
        server = self.idle("fresh", "small")
        self.cloud.act(server, "resize", {"flavorRef": "large"})
        self.cloud.wait(server, "VERIFY_RESIZE")
        self.cloud.act(server, "confirmResize")
        self.cloud.wait(server)
        self.assertEnded(self.apply(self.audit())["fresh"], "SKIPPED", Sizing.RESIZE_COOLDOWN)

    def test_a_server_that_does_not_run_again_is_reverted_and_then_rests(self):
        server = self.idle("frail")
        self.world.inject(Fault.RESIZE_LEAVES_OFF, server)
        self.assertEnded(self.apply(self.audit())["frail"], "FAILED", Sizing.RESIZE_REVERTED)
        self.assertRunsAs("large", server)
        self.assertEnded(self.apply(self.audit())["frail"], "SKIPPED", Sizing.RESIZE_COOLDOWN)

    def start_and_hold(self, *servers):
        """Start a plan, and return it once the servers' resizes are stuck in the hypervisor."""
        self.world.inject(Fault.RESIZE_HANGS)
        plan = self.cloud.apply(self.audit(), wait=False)
        wait_for(
            lambda: all(self.cloud.server(s)[TASK] == "resize_migrating" for s in servers),
            "the resizes to begin",
        )
        return plan

    def test_the_next_audit_confirms_what_a_killed_applier_left_or_says_why_not(self):
        sound, frail = self.idle("sound", host="compute-1"), self.idle("frail", host="compute-2")
        self.world.inject(Fault.RESIZE_LEAVES_OFF, frail)
        self.start_and_hold(sound, frail)
        self.sandbox.restart("watcher-applier")
        self.world.repair(Fault.RESIZE_HANGS)
        by_hand = self.idle("by-hand")
        self.cloud.act(by_hand, "resize", {"flavorRef": "medium"})
        for server in (sound, frail, by_hand):
            self.cloud.wait(server, "VERIFY_RESIZE")

        plan, repeated = self.audit(), self.audit()

        self.assertEqual({0}, set(self.indicators(plan).values()))
        self.assertIn("its guest is not running", self.notes(plan)["frail"])
        self.assertIn("someone else began it", self.notes(plan)["by-hand"])
        self.assertEqual(["sound"], list(self.steps(plan)))
        self.assertEnded(self.apply(plan)["sound"], "SUCCEEDED")
        self.assertRunsAs("small", sound)
        self.assertEnded(self.apply(repeated)["sound"], "SKIPPED", Sizing.NOT_CONFIRMED)

    def test_a_plan_does_not_wait_for_a_host_that_went_down(self):
        server = self.idle("stuck", host="compute-1")
        plan = self.start_and_hold(server)
        self.sandbox.fail_host("compute-1")
        steps = self.steps(self.cloud.wait_ended("action_plans", plan["uuid"]))
        self.assertEnded(steps["stuck"], "FAILED", Sizing.RESIZE_LOST_HOST)
        self.world.repair(Fault.RESIZE_HANGS)
        self.cloud.wait(server, "VERIFY_RESIZE")

    def test_a_member_in_error_keeps_the_others_from_being_resized(self):
        group = self.cloud.group("soft-anti-affinity")
        broken, _ = (self.idle(name, group=group) for name in ("broken", "last"))
        self.cloud.act(broken, "os-resetState", {"state": "error"})
        self.assertEnded(self.apply(self.audit())["last"], "SKIPPED", f"waits for {broken}")

    def test_novas_refusals_are_reported_in_its_words(self):
        stranded, broken = (
            self.idle("stranded", host="compute-1"),
            self.idle("broken", host="compute-2"),
        )
        self.world.inject(Fault.RESIZE_FAILS, broken)
        plan = self.audit()
        self.cloud.compute.put(f"/servers/{stranded}/metadata", json={"metadata": {}})
        self.assertEnded(self.apply(plan)["broken"], "FAILED", "simulated fault")
        self.assertRunsAs("large", broken)

        self.cloud.compute.put(f"/servers/{stranded}/metadata", json={"metadata": OPTED_IN})
        plan = self.audit()
        for host in self.hosts:
            self.cloud.set_service(host.name, status="disabled")
        self.assertEnded(self.apply(plan)["stranded"], "FAILED", "No valid host")
        self.assertRunsAs("large", stranded)

    def test_members_of_a_group_take_turns_and_wait_for_one_that_is_down(self):
        group = self.cloud.group("soft-anti-affinity")
        members = {name: self.idle(name, group=group) for name in "abc"}
        plan = self.audit()
        first, second, third = sorted(members, key=members.get)
        steps = self.steps(plan)
        self.assertIn(steps[first]["uuid"], steps[second]["parents"])
        self.assertIn(steps[second]["uuid"], steps[third]["parents"])

        self.cloud.act(members[first], "os-stop")
        self.cloud.wait(members[first], "SHUTOFF")
        self.assertEnded(self.apply(plan)[second], "SKIPPED", f"waits for {members[first]}")

        self.cloud.act(members[first], "os-start")
        self.cloud.wait(members[first])
        self.cloud.compute.put(f"/servers/{members[first]}/metadata", json={"metadata": {}})
        self.world.set_load(members[first], cpu=0.05, memory=0.05)
        steps = self.apply(self.audit())
        states = [steps[name]["state"] for name in (first, second, third)]
        self.assertEqual(["SKIPPED", "SUCCEEDED", "SUCCEEDED"], states)

    def test_members_of_a_scaled_service_keep_their_size_and_a_snapshot_lists_them(self):
        member, _ = self.idle("member", tags=["web"]), self.idle("other")
        service = {"name": "web", "project": self.cloud.session.get_project_id(), "tag": "web"}
        service |= {"rate_query": "rate", "service_rate": 5, "deadline": 1, "min": 1, "max": 2}
        parameters = {"services": [service], "max_outage": 0.05}
        for _ in range(2):
            self.cloud.start_audit(
                "dsm_scale", parameters, audit_type="CONTINUOUS", interval="3600"
            )
        self.assertEqual(["other"], list(self.steps(self.audit())))

        cloud = Cloud.connect(self.cloud.session)
        size = {"host": None, "vcpus": 1, "memory_mb": 512, "project": service["project"]}
        snapshot = Snapshot.from_dict(clouds.cloud(clouds.server(member, **size)))
        (found, _) = with_scaled_services(snapshot, cloud).services
        self.assertEqual(((member,), 0.05), (found.members, found.max_outage))
        self.assertEqual("admin", with_project_names(snapshot, cloud).servers[0].project_name)

    def test_a_resize_that_lands_outside_the_scope_is_reverted(self):
        server = self.idle("bound", host="compute-1")
        scope = [{"compute": [{"exclude": [{"compute_nodes": [{"name": "compute-2"}]}]}]}]
        template = self.cloud.template("dsm_rightsize", scope=scope)
        plan = self.cloud.audit("dsm_rightsize", {}, audit_template_uuid=template)
        for host in {host.name for host in self.hosts} - {"compute-2"}:
            self.cloud.set_service(host, status="disabled")
        self.assertEnded(self.apply(plan)["bound"], "FAILED", Sizing.LANDED_OUT_OF_SCOPE)
        self.assertRunsAs("large", server)
        self.assertEqual("compute-1", self.cloud.server(server)[HOST])

    def test_a_guest_that_reported_before_must_report_again(self):
        hung, unseen = self.idle("hung", host="compute-1"), self.idle("unseen", host="compute-2")
        plan = self.start_and_hold(hung, unseen)
        self.world.set_load(hung, cpu=0.25, memory=None, history_s=0)
        self.world.inject(Fault.NO_SAMPLES, unseen)
        self.world.repair(Fault.RESIZE_HANGS)
        steps = self.steps(self.cloud.wait_ended("action_plans", plan["uuid"]))
        self.assertEnded(steps["hung"], "FAILED", Sizing.RESIZED_GUEST_SILENT)
        self.assertRunsAs("large", hung)
        # Without any sample nothing is known, so the next audit gives the verdict.
        self.assertEnded(steps["unseen"], "FAILED", Sizing.RESIZED_GUEST_UNMEASURED)
        self.world.repair(Fault.NO_SAMPLES, unseen)
        self.assertEnded(self.apply(self.audit())["unseen"], "SUCCEEDED")
        self.assertRunsAs("small", unseen)

    def test_the_flavor_is_one_that_the_project_may_use_with_the_same_specs(self):
        specs, private = {"quota:cpu_shares": "512"}, {"os-flavor-access:is_public": False}
        self.cloud.flavor("retired", 8, 16384, 10, specs)
        self.cloud.flavor("theirs", 1, 2048, 10, specs, **private)
        self.cloud.flavor("ours", 2, 4096, 10, specs, **private)
        server = self.idle("web", "retired")
        self.cloud.compute.delete("/flavors/retired")
        access = {"tenant": self.cloud.session.get_project_id()}
        self.cloud.compute.post("/flavors/ours/action", json={"addTenantAccess": access})

        plan = self.audit()
        self.assertEqual("ours", self.steps(plan)["web"]["input_parameters"]["flavor"])
        self.cloud.compute.post("/flavors/ours/action", json={"removeTenantAccess": access})
        self.assertEnded(self.apply(plan)["web"], "SKIPPED", Sizing.FLAVOR_CHANGED)
        self.assertRunsAs("retired", server)

    def test_a_plan_that_has_gone_stale_resizes_nothing(self):
        servers = {name: self.idle(name) for name in ("locked", "busier", "gone")}
        plan = self.audit()
        self.cloud.act(servers["locked"], "lock")
        self.world.set_load(servers["busier"], memory=0.6, history_s=600)
        self.cloud.compute.delete(f"/servers/{servers['gone']}")
        wait_for(lambda: len(self.cloud.servers()) == 2, "the server to go")
        steps = self.apply(plan)
        self.assertEnded(steps["locked"], "SKIPPED", Fixed.LOCKED)
        self.assertEnded(steps["busier"], "SKIPPED", Sizing.MEMORY_OUTGROWN)
        self.assertEnded(steps["gone"], "SKIPPED", Outcome.SERVER_DELETED)


class ReclaimTest(RightsizeTestCase):
    """compute-1 sells 64 vCPUs at first, and has memory to spare."""

    def setUp(self):
        super().setUp()
        self.cloud.flavor("wide", 16, 2048)
        (node,) = self.cloud.placement.get("/resource_providers?name=compute-1").json()[
            "resource_providers"
        ]
        self.provider = node["uuid"]
        self.placement = Placement(self.cloud.session)

    def fill(self):
        """Boot idle servers until Nova refuses."""
        servers = []
        try:
            while True:
                servers.append(self.cloud.boot("idle", "wide", host="compute-1", cpu=0.02))
        except SandboxError as error:
            self.assertIn("No valid host", str(error))
        return servers

    def state(self):
        inventories = self.placement.inventories(self.provider)["inventories"]
        ratios = [inventories[name]["allocation_ratio"] for name in ("VCPU", "MEMORY_MB")]
        return *ratios, RatioTrait.find(self.placement.traits(self.provider), "cpu")

    def test_more_servers_boot_after_a_reclaim_and_the_ratio_can_be_restored(self):
        self.assertEqual(4, len(self.fill()))
        plan = self.audit(method="reclaim")
        self.assertEqual(16, self.indicators(plan)["vcpus_freed"])
        self.assertEnded(self.apply(plan)["compute-1"], "SUCCEEDED")
        (extra,) = self.fill()
        self.assertEqual((5, 1, RatioTrait("cpu", 4, 5)), self.state())

        self.world.inject(Fault.TELEMETRY_DOWN)
        plan = self.audit(method="restore")
        self.assertEqual({}, self.steps(plan))
        self.assertIn("restore again", self.notes(plan)["compute-1"])

        self.cloud.compute.delete(f"/servers/{extra}")
        wait_for(lambda: self.placement.usages(self.provider)["VCPU"] == 64, "the deletion")
        self.assertEnded(self.apply(self.audit(method="restore"))["compute-1"], "SUCCEEDED")
        self.assertEqual((4, 1, None), self.state())
        self.assertEqual([], self.placement.get("/traits", name="startswith:CUSTOM_DSM")["traits"])

    def test_a_ratio_does_not_fall_below_what_was_allocated_since_the_audit(self):
        set_ratio(self.placement, self.provider, "cpu", 4, 5)
        plan = self.audit(method="restore")
        self.fill()
        self.assertEnded(self.apply(plan)["compute-1"], "SKIPPED", Sizing.RATIO_TOO_LOW)
        self.assertEqual((5, 1, RatioTrait("cpu", 4, 5)), self.state())

    def test_a_ratio_that_was_put_back_is_reported_as_pinned(self):
        set_ratio(self.placement, self.provider, "cpu", 4, 5)
        inventories = self.placement.inventories(self.provider)
        inventories["inventories"]["VCPU"]["allocation_ratio"] = 4
        self.placement.put(f"/resource_providers/{self.provider}/inventories", inventories)
        self.assertIn("nova.conf pins it", self.notes(self.audit(method="reclaim"))["compute-1"])
        self.apply(self.audit(method="restore"))
        self.assertEqual((4, 1, None), self.state())

    def test_another_writer_costs_a_retry_and_loses_nothing(self):
        other, path = self.placement, f"/resource_providers/{self.provider}"
        reserves = {f"{path}/traits": 1000, f"{path}/inventories/VCPU": 2000}

        class Overtaken(Placement):
            def put(self, target, body=None):
                if reserved := reserves.pop(target, None):
                    inventories = other.get(f"{path}/inventories")
                    inventories["inventories"]["MEMORY_MB"]["reserved"] = reserved
                    other.put(f"{path}/inventories", inventories)
                return super().put(target, body)

        before = other.inventories(self.provider)["inventories"]
        self.addCleanup(
            lambda: other.put(
                f"{path}/inventories", other.inventories(self.provider) | {"inventories": before}
            )
        )
        set_ratio(Overtaken(self.cloud.session), self.provider, "cpu", 4, 5)
        self.assertEqual((5, 1, RatioTrait("cpu", 4, 5)), self.state())
        memory = other.inventories(self.provider)["inventories"]["MEMORY_MB"]
        self.assertEqual(2000, memory["reserved"])
