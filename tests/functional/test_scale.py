"""dsm_scale through Watcher's and Nova's APIs."""

import base64
import contextlib
import json
import sqlite3

from dsm_sandbox.cloud import HOST
from dsm_sandbox.processes import wait_for
from dsm_sandbox.world import Fault
from tests.functional.scaling import MEMBER_RATE, ScalingTestCase


class ScaleTestCase(ScalingTestCase):
    def service(self, name="web", **fields):
        return super().service(name, **{"rate_query": name, **fields})

    def plan(self, members, *services, delay_s=0, **fields):
        """Audit under a rate that calls for so many members in each service."""
        for service in services:
            self.world.set_series(service["name"], members and MEMBER_RATE * members)
        parameters = {"services": services, "headroom": 0, "scale_in_delay": delay_s}
        return self.cloud.audit("dsm_scale", parameters, **fields)

    def scale(self, members, *services, **fields):
        plan = self.cloud.apply(self.plan(members, *services, **fields))
        self.assertEqual(plan["state"], "SUCCEEDED", self.outcomes(plan))
        return plan

    def steps(self, plan):
        return [a for a in self.cloud.actions(plan) if a["action_type"] != "dsm_note"]

    def outcomes(self, plan):
        return [f"{action['state']}: {action['status_message']}" for action in self.steps(plan)]

    def assert_outcomes(self, plan, *patterns):
        for outcome, pattern in zip(sorted(self.outcomes(plan)), patterns, strict=True):
            self.assertRegex(outcome, pattern)

    def notes(self, plan):
        inputs = [action["input_parameters"] for action in self.cloud.actions(plan)]
        return " ".join(note["text"] for one in inputs for note in one.get("notes", ()))

    def edit_watcher_database(self, *statements):
        path = self.sandbox.folder / "db" / "watcher.sqlite"
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as database, database:
            for statement in statements:
                database.execute(*statement)

    def apply_again(self, plan):
        """Watcher has no way to repeat a plan, so its record of the first run is undone."""
        self.edit_watcher_database(
            ("UPDATE action_plans SET state = 'RECOMMENDED' WHERE uuid = ?", [plan["uuid"]]),
            *(
                ("UPDATE actions SET state = 'PENDING' WHERE uuid = ?", [action["uuid"]])
                for action in self.cloud.actions(plan)
            ),
        )
        return self.cloud.apply(plan)


class PoolTest(ScaleTestCase):
    def test_members_are_unshelved_onto_the_chosen_hosts_and_shelved_again(self):
        pool = self.pool(1, 2, metadata={"role": "web"})
        web = self.service(tag=None, metadata={"role": "web"})
        plan = self.scale(5, web)
        chosen = {s["input_parameters"]["server"]: s["input_parameters"] for s in self.steps(plan)}
        self.assertEqual(chosen.keys(), set(pool[1:]))
        for server, step in chosen.items():
            self.assertEqual(self.active()[server], step["host"])
        self.assertIn("pool has no shelved server left", self.notes(plan))
        figures = {one["name"]: one["value"] for one in plan["efficacy_indicators"]}
        for name, value in (("members_before", 1), ("members_after", 3), ("density_after", 1.5)):
            self.assertEqual(figures[name], value)
        self.assertEqual((figures["rejection_before"], figures["rejection_after"]), (76, 28))
        self.assertLess(figures["response_time_after"], figures["response_time_before"])
        self.assertEqual((figures["outage_before"], figures["outage_after"]), (2, 0.08))

        self.assertEqual(self.apply_again(plan)["state"], "SUCCEEDED")
        self.assertEqual(self.steps(self.plan(None, web)), [])
        plan = self.scale(1, web)
        self.assert_outcomes(self.apply_again(plan), "SKIPPED.*shelved", "SKIPPED.*shelved")
        statuses = sorted(self.cloud.server(server)["status"] for server in pool)
        self.assertEqual(statuses, ["ACTIVE", "SHELVED_OFFLOADED", "SHELVED_OFFLOADED"])

    def test_ephemeral_disks_and_locks_keep_a_member_running(self):
        flavor = self.cloud.flavor("scratch", 1, 2048, **{"OS-FLV-EXT-DATA:ephemeral": 1})
        self.pool(1, 0, flavor)
        locked_before, locked_after = self.pool(2, 0)
        self.tenant.act(locked_before, "lock")
        plan = self.plan(1, self.service())
        self.assertIn("shelving would lose its ephemeral disk", self.notes(plan))
        self.assertIn("it is locked", self.notes(plan))
        self.tenant.act(locked_after, "lock")
        self.assert_outcomes(self.cloud.apply(plan), "SKIPPED.*locked")
        self.assertEqual(len(self.active()), 3)

    def test_what_the_scope_excludes_is_left_alone(self):
        _, spare = self.pool(1, 1)
        rules = [{"instances": [{"uuid": spare}]}, {"projects": [{"uuid": "other"}]}]
        template = self.cloud.template("dsm_scale", scope=[{"compute": [{"exclude": rules}]}])
        other = self.service("api", project="other", template=self.template())
        plan = self.plan(2, self.service(), other, audit_template_uuid=template)
        self.assertEqual(self.steps(plan), [])
        self.assertIn("outside the audit's scope", self.notes(plan))

    def test_a_failed_unshelve_keeps_the_server(self):
        _, spare = self.pool(1, 1)
        self.world.inject(Fault.BUILD_FAILS)
        plan = self.cloud.apply(self.plan(2, self.service()))
        self.assert_outcomes(plan, "FAILED.*was not unshelved")
        self.assertEqual(self.cloud.server(spare)["status"], "SHELVED_OFFLOADED")

    def test_a_stop_that_has_grown_old_or_would_leave_too_few_is_skipped(self):
        pool = self.pool(2, 0)
        old, plan = self.plan(1, self.service()), self.plan(1, self.service())
        (action,) = self.steps(old)
        aged = json.dumps({**action["input_parameters"], "expires": "2020-01-01T00:00:00Z"})
        self.edit_watcher_database(
            ("UPDATE actions SET input_parameters = ? WHERE uuid = ?", [aged, action["uuid"]])
        )
        self.assert_outcomes(self.cloud.apply(old), "SKIPPED.*too old")
        (other,) = set(pool) - {self.steps(plan)[0]["input_parameters"]["server"]}
        self.cloud.act(other, "os-stop")
        self.cloud.wait(other, "SHUTOFF")
        self.assert_outcomes(self.cloud.apply(plan), "SKIPPED.*only 1 members serving")


class TemplateTest(ScaleTestCase):
    def web(self, **fields):
        return self.service(**{"template": self.template(), **fields})

    def test_members_are_created_in_the_project_as_the_template_says(self):
        group = self.tenant.group("anti-affinity")
        template = self.template(
            networks=[self.cloud.network_id], security_groups=["default"], user_data="#!/bin/sh é"
        )
        web = self.web(template=template, server_group=group, metadata={"role": "web"})
        plan = self.scale(2, web)
        chosen = sorted(step["input_parameters"]["host"] for step in self.steps(plan))
        self.assertEqual(sorted(self.active("web").values()), chosen)
        for server in map(self.cloud.server, self.active()):
            self.assertEqual(server["tenant_id"], self.project)
            self.assertEqual(server["server_groups"], [group])
            self.assertEqual(server["security_groups"], [{"name": "default"}])
            user_data = base64.b64decode(server["OS-EXT-SRV-ATTR:user_data"])
            self.assertEqual(user_data.decode(), "#!/bin/sh é")

        plan = self.plan(6, web)
        hosts = {step["input_parameters"]["host"] for step in self.steps(plan)}
        self.assertEqual(hosts, {host.name for host in self.hosts} - set(chosen))
        self.assertIn("capacity", self.notes(plan))

    def test_repeated_and_overlapping_plans_create_no_more(self):
        first, second = self.plan(2, self.web()), self.plan(2, self.web())
        self.cloud.apply(first)
        self.assert_outcomes(self.cloud.apply(second), *["SKIPPED.*2 members already"] * 2)
        self.assertEqual(self.apply_again(first)["state"], "SUCCEEDED")
        self.assertEqual(len(self.cloud.servers()), 2)

    def test_look_alikes_are_never_deleted(self):
        self.scale(1, self.web())
        (own,) = self.cloud.servers()
        looks = {"tags": ["web"], "metadata": own["metadata"]}
        copy = self.tenant.boot(own["name"], "small", **looks)
        elsewhere = self.cloud.boot(own["name"], "small", **looks)
        plan = self.plan(0, self.web(min=0))
        self.assertIn("DSM did not create it", self.notes(plan))

        # Nor does the action trust its plan.
        (action,) = self.steps(plan)
        for server, cause in ((copy, "DSM did not create"), (elsewhere, "no longer a member")):
            forged = json.dumps({**action["input_parameters"], "server": server})
            self.edit_watcher_database(
                ("UPDATE actions SET input_parameters = ? WHERE uuid = ?", [forged, action["uuid"]])
            )
            self.assert_outcomes(self.apply_again(plan), f"SKIPPED.*{cause}")
        self.scale(0, self.web(min=0))
        self.assertEqual(self.active().keys(), {copy, elsewhere})

    def test_members_whose_tags_and_marks_are_cleared_still_count(self):
        web = self.web(max=2)
        self.scale(2, web)
        untagged, unmarked = self.active()
        for server in (untagged, unmarked):
            self.tenant.compute.delete(f"/servers/{server}/tags")
        self.tenant.compute.put(f"/servers/{unmarked}/metadata", json={"metadata": {}})
        self.assertEqual(self.steps(self.plan(4, web)), [])
        self.scale(0, self.web(min=0))
        self.assertEqual(list(self.active()), [unmarked])

    def test_at_most_half_go_in_one_delay_and_packing_keeps_the_rest_apart(self):
        self.scale(4, self.web())
        self.scale(0, self.web(), delay_s=600)
        self.assertEqual(self.steps(self.plan(0, self.web(), delay_s=600)), [])
        self.assertEqual(len(self.active()), 2)

        self.world.set_series("web", None)
        parameters = {"services": [self.web()]}
        self.cloud.start_audit("dsm_scale", parameters, audit_type="CONTINUOUS", interval="3600")
        for member in self.active():
            self.world.set_load(member, cpu=0.1)
        plan = self.cloud.audit("dsm_consolidate", {"spare_hosts": 0, "rest_minutes": 0})
        self.cloud.apply(plan)
        self.assertEqual(len(set(self.active().values())), 2)

    def test_a_member_is_shut_down_before_it_is_deleted_even_across_a_crash(self):
        self.scale(3, self.web())
        left_over, by_owner, last = self.active()
        self.cloud.compute.put(f"/servers/{left_over}/tags/dsm:stopping")
        for server in (left_over, by_owner):
            self.cloud.act(server, "os-stop")
            self.cloud.wait(server, "SHUTOFF")
        self.scale(0, self.web(min=0))
        self.assertEqual([server["id"] for server in self.cloud.servers()], [by_owner])
        history = self.cloud.compute.get(f"/servers/{last}/os-instance-actions").json()
        actions = [entry["action"] for entry in history["instanceActions"]]
        self.assertEqual(actions, ["delete", "stop", "create"])

    def test_a_member_that_nova_would_not_stop_is_not_marked_for_deletion(self):
        self.scale(1, self.web())
        policy = self.sandbox.folder / "etc" / "policy.yaml"
        policy.write_text('"os_compute_api:servers:stop": "!"')
        self.addCleanup(policy.write_text, "{}")
        self.assert_outcomes(self.cloud.apply(self.plan(0, self.web(min=0))), "FAILED.*Policy")
        (member,) = self.cloud.servers()
        self.assertEqual(("ACTIVE", ["web"]), (member["status"], member["tags"]))

    def test_a_member_that_is_locked_as_it_shuts_down_is_deleted_once_it_is_unlocked(self):
        self.scale(1, self.web())
        (member,) = self.active()
        self.world.inject(Fault.SHUTDOWN_HANGS)
        plan = self.cloud.apply(self.plan(0, self.web(min=0)), wait=False)
        wait_for(lambda: "dsm:stopping" in self.cloud.server(member)["tags"], "the shutdown")
        self.cloud.act(member, "lock")
        self.world.repair(Fault.SHUTDOWN_HANGS)
        self.assert_outcomes(self.cloud.wait_ended("action_plans", plan["uuid"]), "FAILED.*locked")
        self.cloud.act(member, "unlock")
        self.scale(0, self.web(min=0))
        self.assertEqual(self.cloud.servers(), [])

    def test_quota_binds_the_plan_and_fails_a_start_that_was_planned_before(self):
        earlier = self.plan(3, self.web())
        quota = {"quota_set": {"instances": 2}}
        self.cloud.compute.put(f"/os-quota-sets/{self.project}", json=quota)
        plan = self.scale(3, self.web())
        self.assertIn("quota of servers is used up", self.notes(plan))
        self.assert_outcomes(self.cloud.apply(earlier), *["FAILED.*Quota exceeded"] * 3)
        self.assertEqual(len(self.cloud.servers()), 2)

    def test_a_failed_build_is_deleted(self):
        self.world.inject(Fault.BUILD_FAILS)
        plan = self.cloud.apply(self.plan(1, self.web()))
        self.assert_outcomes(plan, "FAILED.*failed to build and was deleted")
        self.assertEqual(self.cloud.servers(), [])

    def test_after_a_crash_a_build_counts_as_on_the_way_and_is_cleared_if_it_fails(self):
        self.world.inject(Fault.BUILD_HANGS)
        self.cloud.apply(self.plan(1, self.web()), wait=False)
        (server,) = wait_for(lambda: [s for s in self.cloud.servers() if s[HOST]], "a build")
        self.sandbox.restart("watcher-applier")
        self.assertEqual(self.steps(self.plan(1, self.web())), [])
        self.world.inject(Fault.BUILD_FAILS, server["id"])
        self.world.repair(Fault.BUILD_HANGS)
        self.cloud.wait(server["id"], "ERROR")
        self.scale(1, self.web())
        (replacement,) = self.cloud.servers()
        self.assertEqual(replacement["status"], "ACTIVE")

    def test_nova_chooses_when_the_host_refuses_unless_the_audit_has_a_scope(self):
        scope = [{"compute": [{"exclude": [{"compute_nodes": [{"name": "compute-4"}]}]}]}]
        template = self.cloud.template("dsm_scale", scope=scope)
        scoped = self.plan(1, self.web(), audit_template_uuid=template)
        plan = self.plan(1, self.web())
        for action in (*self.steps(scoped), *self.steps(plan)):
            self.cloud.set_service(action["input_parameters"]["host"], status="disabled")
        self.assert_outcomes(self.cloud.apply(scoped), "FAILED.*No valid host")
        self.assert_outcomes(self.cloud.apply(plan), "SUCCEEDED")
        self.assertEqual([server["status"] for server in self.cloud.servers()], ["ACTIVE"])

    def test_one_audit_scales_its_good_services_and_explains_the_others(self):
        foreign = self.cloud.project("foreign", role="member").session.get_project_id()
        plan = self.plan(
            1,
            self.service("api", template=self.template(flavor="no-such-flavor")),
            self.service("empty"),
            self.web(),
            self.service("shut", template=self.template(), project=foreign),
        )
        self.assertRegex(self.notes(plan), "no-such-flavor.*No server of project")
        self.assert_outcomes(self.cloud.apply(plan), "FAILED.*admin role there", "SUCCEEDED")

    def test_a_running_migration_plan_does_not_hold_up_a_start(self):
        for n in range(4):
            self.cloud.boot(f"hot-{n}", "large", host="compute-1", cpu=0.95)
        self.world.inject(Fault.MIGRATION_HANGS)
        moves = self.cloud.apply(self.cloud.audit("dsm_balance"), wait=False)
        wait_for(lambda: "MIGRATING" in {s["status"] for s in self.cloud.servers()}, "a move")
        self.scale(1, self.web(), force=True)
        self.assertEqual(len(self.active("web")), 1)
        self.assertEqual(self.cloud.plans(moves["audit_uuid"])[0]["state"], "ONGOING")
