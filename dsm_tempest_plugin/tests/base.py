"""Scenarios that borrow two hosts, and can touch nothing else."""

import base64
import os
import subprocess
import sysconfig
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tempest import config, test
from tempest.lib import exceptions
from tempest.lib.common.utils import data_utils, test_utils

from dsm_tempest_plugin.client import Client, Record

CONF = config.CONF
HOST, TASK = "OS-EXT-SRV-ATTR:host", "OS-EXT-STS:task_state"
ENDED = ("SUCCEEDED", "FAILED", "CANCELLED")
BUSY_LOOPS = b"""#!/bin/sh
for _ in $(grep '^processor' /proc/cpuinfo | cut -d: -f2); do (while :; do :; done) & done
"""


class Scenario(test.BaseTestCase):
    """A trait confines its servers to the borrowed hosts, and a scope confines its audits."""

    credentials = ["admin"]

    @classmethod
    def skip_checks(cls) -> None:
        super().skip_checks()
        if len(CONF.dsm.hosts) != 2:
            raise cls.skipException("[dsm] hosts does not name two hosts to borrow.")

    @classmethod
    def setup_credentials(cls) -> None:
        cls.set_network_resources()  # None: the servers have no ports.
        super().setup_credentials()

    def setUp(self) -> None:
        super().setUp()
        auth = self.os_admin.auth_provider
        self.compute = Client(auth, "compute", "2.95")
        self.placement = Client(auth, "placement", "1.39")
        self.watcher = Client(auth, "infra-optim", "1.5")
        self.project = self.os_admin.credentials.project_id
        self.hosts = CONF.dsm.hosts
        self.servers: list[str] = []
        self.providers: list[str] = []
        self.trait = f"CUSTOM_TEMPEST_{uuid.uuid4().hex.upper()}"
        self.placement.call("PUT", f"traits/{self.trait}")
        self.addCleanup(self.placement.call, "DELETE", f"traits/{self.trait}")
        self.aggregate = self._create("os-aggregates", "aggregate")
        self.cpus = min([self._borrow(host) for host in self.hosts])

    def flavor(self, vcpus: int, memory_mb: int = 512) -> str:
        disk_gb = self._get(f"flavors/{CONF.compute.flavor_ref}")["flavor"]["disk"]
        private = {"os-flavor-access:is_public": False}
        flavor = self._create(
            "flavors", "flavor", vcpus=vcpus, ram=memory_mb, disk=disk_gb, **private
        )
        access = {"addTenantAccess": {"tenant": self.project}}
        self.compute.call("POST", f"flavors/{flavor}/action", access)
        specs = {"extra_specs": {f"trait:{self.trait}": "required"}}
        self.compute.call("POST", f"flavors/{flavor}/os-extra_specs", specs)
        return flavor

    def boot(
        self,
        flavor: str,
        host: str | None = None,
        busy: bool = False,
        metadata: Record | None = None,
    ) -> str:
        """Boot a server that is idle, or that keeps all its vCPUs busy."""
        body = {
            "name": data_utils.rand_name("dsm", CONF.resource_name_prefix),
            "flavorRef": flavor,
            "imageRef": CONF.compute.image_ref,
            "networks": "none",
            # A real guest runs the script, and the sandbox reads the metadata.
            "config_drive": True,
            "user_data": base64.b64encode(BUSY_LOOPS if busy else b"#!/bin/sh\n").decode(),
            "metadata": {"sandbox_cpu": "1" if busy else "0.02", **(metadata or {})},
            **({"host": host} if host else {}),
        }
        server = self.compute.call("POST", "servers", {"server": body})["server"]["id"]
        self.servers.append(server)
        self.addCleanup(self.delete, server)
        self.wait_for_status(server, "ACTIVE")
        return server

    def delete(self, server: str) -> None:
        def attempt(method: str) -> Any:
            call = self.compute.call
            return test_utils.call_and_ignore_notfound_exc(call, method, f"servers/{server}")

        attempt("DELETE")
        self.wait(lambda: attempt("GET") is None, f"server {server} to go")

    def server(self, server: str) -> Record:
        return self._get(f"servers/{server}")["server"]

    def service(self, host: str) -> Record:
        services = self._get(f"os-services?binary=nova-compute&host={host}")["services"]
        self.assertTrue(services, f"[dsm] hosts names {host}, which Nova does not know.")
        return services[0]

    def wait_for_status(self, server: str, status: str) -> None:
        def has_arrived() -> bool:
            now = self.server(server)
            self.assertNotEqual("ERROR", now["status"], now.get("fault"))
            return now["status"] == status and not now[TASK]

        self.wait(has_arrived, f"server {server} to be {status}")

    def wait(self, condition: Callable[[], object], what: str) -> None:
        timing = CONF.compute.build_timeout, CONF.compute.build_interval
        self.assertTrue(
            test_utils.call_until_true(condition, *timing), f"Waited in vain for {what}."
        )

    def wait_for_telemetry(self, condition: Callable[[], object]) -> bool:
        timing = CONF.dsm.telemetry_timeout, CONF.dsm.telemetry_interval
        return test_utils.call_until_true(condition, *timing)

    def optimize(self, strategy: str, action_type: str, **parameters: object) -> None:
        """Audit until the plan holds an action of this type, and carry that plan out."""
        template = self._template(strategy)
        plans: list[tuple[str, list[Record]]] = []

        def is_planned() -> bool:
            plans.append(self._audit(template, parameters))
            return any(action["action_type"] == action_type for action in plans[-1][1])

        planned = self.wait_for_telemetry(is_planned)
        plan, actions = plans[-1]
        steps = [action["input_parameters"] for action in actions]
        self.assertTrue(planned, f"{strategy} planned no {action_type}, only {steps}")
        for step in steps:
            self.assertIn(step.get("server"), [None, *self.servers], "Not the scenario's server.")
            self.assertIn(step.get("host"), [None, *self.hosts], "Not a borrowed host.")
        self.watcher.call("POST", f"v1/action_plans/{plan}/start")
        state = self._ended(f"v1/action_plans/{plan}")["state"]
        causes = [action.get("status_message") for action in self._actions(plan)]
        self.assertEqual("SUCCEEDED", state, causes)

    def run_dsm(self, *arguments: str) -> None:
        """Run the `dsm` command as the scenario's administrator, and expect it to succeed."""
        account = self.os_admin.credentials
        env = {key: value for key, value in os.environ.items() if not key.startswith("OS_")} | {
            "OS_AUTH_URL": CONF.identity.uri_v3,
            "OS_USER_ID": account.user_id,
            "OS_PASSWORD": account.password,
            "OS_PROJECT_ID": self.project,
            "OS_REGION_NAME": CONF.compute.region or CONF.identity.region,
            "OS_INTERFACE": CONF.compute.endpoint_type.removesuffix("URL"),
            "OS_CACERT": CONF.identity.ca_certificates_file or "",
            "OS_INSECURE": str(CONF.identity.disable_ssl_certificate_validation),
        }
        self.addCleanup(self._delete_drains, but=self._drains())
        command = [str(Path(sysconfig.get_path("scripts"), "dsm")), *arguments]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        self.assertEqual(0, done.returncode, done.stdout + done.stderr)

    def _drains(self) -> set[str]:
        """The audits that empty only the borrowed hosts."""
        listed = self.watcher.call("GET", "v1/audits/detail?goal=dsm_evacuate")["audits"]
        return {one["uuid"] for one in listed if {*one["parameters"]["hosts"]} <= {*self.hosts}}

    def _delete_drains(self, but: set[str]) -> None:
        for audit in self._drains() - but:
            plans = self.watcher.call("GET", f"v1/action_plans?audit_uuid={audit}")["action_plans"]
            for plan in plans:
                self.watcher.call("DELETE", f"v1/action_plans/{plan['uuid']}")
            self.watcher.call("DELETE", f"v1/audits/{audit}")

    def _borrow(self, host: str) -> int:
        """Mark the host until the test ends, and return its number of CPUs."""
        service = self.service(host)
        self.assertEqual(("enabled", "up"), (service["status"], service["state"]), host)
        residents = self._get(f"servers?all_tenants=1&host={host}")["servers"]
        self.assertEqual([], residents, f"{host} must be empty: the scenarios overload it.")
        self.addCleanup(self._enable, host)
        action = f"os-aggregates/{self.aggregate}/action"
        self.compute.call("POST", action, {"add_host": {"host": host}})
        self.addCleanup(self.compute.call, "POST", action, {"remove_host": {"host": host}})
        nodes = self._get("os-hypervisors/detail")["hypervisors"]
        node = next(each["id"] for each in nodes if each["service"]["host"] == host)
        provider = f"resource_providers/{node}"
        self.providers.append(provider)
        self._set_traits(provider, lambda traits: traits | {self.trait})
        marks = (self.trait, "CUSTOM_DSM_PATCH_")
        self.addCleanup(
            self._set_traits,
            provider,
            lambda traits: {t for t in traits if not t.startswith(marks)},
        )
        return self.placement.call("GET", f"{provider}/inventories/VCPU")["total"]

    def _enable(self, host: str) -> None:
        service = self.service(host)
        if (service["disabled_reason"] or "").startswith(("Parked by DSM", "Drained by DSM")):
            self.compute.call("PUT", f"os-services/{service['id']}", {"status": "enabled"})

    def _set_traits(self, provider: str, change: Callable[[set[str]], set[str]]) -> None:
        def is_set() -> bool:
            body = self.placement.call("GET", f"{provider}/traits")
            body["traits"] = sorted(change(set(body["traits"])))
            try:
                return bool(self.placement.call("PUT", f"{provider}/traits", body))
            except exceptions.Conflict:  # Nova has changed the provider meanwhile.
                return False

        self.wait(is_set, f"the traits of {provider}")

    def _template(self, strategy: str) -> str:
        projects = self.os_admin.projects_client.list_projects()["projects"]
        others = [{"uuid": each["id"]} for each in projects if each["id"] != self.project]
        rules = [{"host_aggregates": [{"id": self.aggregate}]}, {"exclude": [{"projects": others}]}]
        body = {
            "name": data_utils.rand_name(strategy, CONF.resource_name_prefix),
            "goal": strategy,
            "strategy": strategy,
            "scope": [{"compute": rules}],
        }
        return self._create_in_watcher("audit_templates", body)

    def _audit(self, template: str, parameters: Record) -> tuple[str, list[Record]]:
        # `force`, or any plan that is under way elsewhere in the cloud would block it.
        body = {"audit_template_uuid": template, "audit_type": "ONESHOT", "force": True}
        audit = self._create_in_watcher("audits", {**body, "parameters": parameters})
        ended = self._ended(f"v1/audits/{audit}")
        self.assertEqual("SUCCEEDED", ended["state"], ended.get("status_message"))
        (plan,) = self.watcher.call("GET", f"v1/action_plans?audit_uuid={audit}")["action_plans"]
        self.addCleanup(self.watcher.call, "DELETE", f"v1/action_plans/{plan['uuid']}")
        return plan["uuid"], self._actions(plan["uuid"])

    def _actions(self, plan: str) -> list[Record]:
        return self.watcher.call("GET", f"v1/actions/detail?action_plan_uuid={plan}")["actions"]

    def _ended(self, path: str) -> Record:
        self.wait(lambda: self.watcher.call("GET", path)["state"] in ENDED, f"{path} to end")
        return self.watcher.call("GET", path)

    def _get(self, path: str) -> Record:
        return self.compute.call("GET", path)

    def _create(self, collection: str, kind: str, **fields: object) -> Any:
        name = data_utils.rand_name("dsm", CONF.resource_name_prefix)
        reply = self.compute.call("POST", collection, {kind: {"name": name, **fields}})
        created = reply[kind]["id"]
        self.addCleanup(self.compute.call, "DELETE", f"{collection}/{created}")
        return created

    def _create_in_watcher(self, collection: str, body: Record) -> str:
        created = self.watcher.call("POST", f"v1/{collection}", body)["uuid"]
        self.addCleanup(self.watcher.call, "DELETE", f"v1/{collection}/{created}")
        return created
