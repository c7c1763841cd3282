"""What the tests of dsm_balance and dsm_consolidate share."""

from dsm.openstack.actions import codes
from dsm_sandbox.processes import wait_for
from dsm_sandbox.world import Fault
from tests.functional.base import SandboxTestCase

#: Lets a test park a host or move a server again without waiting half an hour.
EAGER = {"spare_hosts": 0, "rest_minutes": 0}


class AuditTestCase(SandboxTestCase):
    # The directory is relative to the sandbox's folder.
    watcher_conf = {"dsm": {"snapshot_directory": "snapshots"}}

    def heat(self, host, name="busy", flavor="large", **fields):
        """Boot a server that takes its host from 70% of its CPU to 94%."""
        self.world.set_load(host, cpu=0.7, memory=0.1)
        return self.cloud.boot(name, flavor, host=host, cpu=0.95, memory=0.3, **fields)

    def scatter(self, *hosts):
        """Boot a quiet server on each host, and one that cannot leave on compute-1."""
        self.cloud.boot(
            "anchor", "large", host="compute-1", cpu=0.9, metadata={"optimize": "false"}
        )
        servers = [self.cloud.boot(f"on-{h}", host=h, cpu=0.1, wait=False) for h in hosts]
        return [self.cloud.wait(server)["id"] for server in servers]

    def steps(self, plan, kind=None):
        """The plan's actions by type and subject, as in ("park", "compute-2")."""
        return {
            (a["action_type"].removeprefix("dsm_"), a["input_parameters"]["resource_id"]): a
            for a in self.cloud.actions(plan)
            if a["action_type"] != "dsm_note" and kind in (None, a["action_type"][4:])
        }

    def states(self, plan):
        return {step: action["state"] for step, action in self.steps(plan).items()}

    def assert_ended(self, plan, step, state, *reasons):
        """`reasons` are members of `dsm.core.reasons`' codes."""
        action = self.steps(plan)[step]
        message = action["status_message"]
        self.assertEqual(state, action["state"], message)
        self.assertLessEqual({each.code for each in reasons}, set(codes(message)), message)

    def moves(self, plan):
        return {
            server: action["input_parameters"]["destination"]
            for (_, server), action in self.steps(plan, "migrate").items()
        }

    def notes(self, plan):
        """As lines of text."""
        return "\n".join(
            f"{note['subject']}: {note['text']}"
            for action in self.cloud.actions(plan)
            for note in action["input_parameters"].get("notes", ())
        )

    def note_codes(self, plan):
        """Pairs of a subject and a code."""
        inputs = (action["input_parameters"] for action in self.cloud.actions(plan))
        return {(n["subject"], n.get("code")) for one in inputs for n in one.get("notes", ())}

    def disabled_hosts(self):
        return {host for host, s in self.cloud.services().items() if s["status"] == "disabled"}

    def migration_statuses(self, server):
        reply = self.cloud.compute.get("/os-migrations", params={"instance_uuid": server})
        return [migration["status"] for migration in reply.json()["migrations"]]

    def provider_path(self, host):
        found = self.cloud.placement.get("/resource_providers", params={"name": host}).json()
        return f"/resource_providers/{found['resource_providers'][0]['uuid']}"

    def change_inventory(self, host, resource, **changes):
        """Until the end of the test."""
        placement, path = self.cloud.placement, f"{self.provider_path(host)}/inventories/{resource}"

        def change(fields):
            before = placement.get(path).json()
            placement.put(path, json=before | fields)
            return {name: before[name] for name in fields}

        self.addCleanup(change, change(changes))

    def start_and_hold(self, plan):
        """Start the plan, and return the server whose move is now stuck in the hypervisor."""
        self.world.inject(Fault.MIGRATION_HANGS)
        self.cloud.apply(plan, wait=False)
        servers = self.moves(plan)
        return wait_for(
            lambda: next((s for s in servers if "running" in self.migration_statuses(s)), None),
            "a migration to run",
        )

    def finish(self, plan):
        self.world.repair(Fault.MIGRATION_HANGS)
        return self.cloud.wait_ended("action_plans", plan["uuid"])

    def assert_no_server_on_a_disabled_host(self):
        occupied = {server["OS-EXT-SRV-ATTR:host"] for server in self.cloud.servers()}
        self.assertFalse(occupied & self.disabled_hosts())
