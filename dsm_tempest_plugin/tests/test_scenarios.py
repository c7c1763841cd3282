"""One scenario for each thing that DSM does. They share two hosts, so they run in turn."""

import math
import shlex
import tempfile
from pathlib import Path

from tempest.lib import decorators

from dsm_tempest_plugin.tests import base
from dsm_tempest_plugin.tests.base import HOST

#: Constant request rates, in PromQL, for members that each serve 10 requests a second.
HIGH_RATE, LOW_RATE = "vector(22)", "vector(1)"


class DsmScenarios(base.Scenario):
    @decorators.idempotent_id("24b26658-597f-486b-bc9d-28e6c0319c99")
    def test_placement_avoids_a_busy_host(self) -> None:
        busy, idle = self.hosts
        self.boot(self.flavor(self.cpus), busy, busy=True)
        # Stock Nova would choose the busy host, which has the fewer allocations.
        self.boot(self.flavor(self.cpus, memory_mb=2048), idle)
        small = self.flavor(1)

        def new_server_goes_to() -> str:
            server = self.boot(small)
            host = self.server(server)[HOST]
            self.delete(server)
            return host

        avoided = self.wait_for_telemetry(
            lambda: all(new_server_goes_to() == idle for _ in range(3))
        )
        self.assertTrue(avoided, f"New servers still go to {busy}, whose CPUs are all busy.")

    @decorators.idempotent_id("326a1862-1a97-4588-852e-74770354b56b")
    def test_hot_host_is_relieved(self) -> None:
        vcpus = math.ceil(self.cpus / 4)
        flavor = self.flavor(vcpus)
        for _ in range(math.ceil(self.cpus / vcpus)):
            self.boot(flavor, self.hosts[0], busy=True)

        self.optimize("dsm_balance", "dsm_migrate")

        self.assertEqual(set(self.hosts), {self.server(each)[HOST] for each in self.servers})

    @decorators.idempotent_id("71c96bf7-41b6-4219-b042-a4783ea954dc")
    def test_consolidation_empties_and_parks_a_host(self) -> None:
        flavor = self.flavor(1)
        for host in self.hosts:
            self.boot(flavor, host)

        self.optimize("dsm_consolidate", "dsm_park", spare_hosts=0, rest_minutes=0)

        awake = {host for host in self.hosts if self.service(host)["status"] == "enabled"}
        self.assertEqual(1, len(awake))
        self.assertEqual(awake, {self.server(each)[HOST] for each in self.servers})

    @decorators.idempotent_id("02f0d95a-5538-45ad-a90d-56e7b899735d")
    def test_rightsizing_shrinks_an_idle_server(self) -> None:
        self.flavor(1, memory_mb=2048)
        server = self.boot(self.flavor(4, memory_mb=2048), metadata={"dsm:resize": "true"})

        self.optimize("dsm_rightsize", "dsm_resize", history_hours=0.5)

        resized = self.server(server)
        self.assertEqual(("ACTIVE", 1), (resized["status"], resized["flavor"]["vcpus"]))

    @decorators.idempotent_id("89ee1078-d788-475b-be91-8717466d602e")
    def test_scaling_follows_the_request_rate(self) -> None:
        flavor, mark = self.flavor(1), {"service": "web"}
        members = [self.boot(flavor, metadata=mark) for _ in range(3)]
        service = {"name": "web", "project": self.project, "metadata": mark, "min": 1, "max": 3}
        service |= {"service_rate": 10, "deadline": 0.5, "boot_time": 0}

        def members_at(rate_query: str, action_type: str) -> int:
            services = [{**service, "rate_query": rate_query}]
            self.optimize("dsm_scale", action_type, services=services, scale_in_delay=0)
            return sum(self.server(each)["status"] == "ACTIVE" for each in members)

        self.assertLess(members_at(LOW_RATE, "dsm_stop"), 3)
        self.assertEqual(3, members_at(HIGH_RATE, "dsm_start"))

    @decorators.idempotent_id("6b0f3c0e-52a4-4f0c-9f55-1d7c2e8a41b7")
    def test_a_drained_host_is_empty_until_it_is_returned(self) -> None:
        drained, other = self.hosts
        flavor = self.flavor(1)
        running, stopped = self.boot(flavor, drained), self.boot(flavor, drained)
        self.compute.call("POST", f"servers/{stopped}/action", {"os-stop": None})
        self.wait_for_status(stopped, "SHUTOFF")

        self.run_dsm("drain", drained)

        for server, status in {running: "ACTIVE", stopped: "SHUTOFF"}.items():
            moved = self.server(server)
            self.assertEqual((other, status), (moved[HOST], moved["status"]))
        self.assertEqual("disabled", self.service(drained)["status"])
        self.run_dsm("undrain", drained)
        self.assertEqual("enabled", self.service(drained)["status"])

    @decorators.idempotent_id("d1a7e94c-8b36-4a2d-b0c3-7f5e6a92c418")
    def test_hosts_are_patched_in_turn(self) -> None:
        server = self.boot(self.flavor(1), self.hosts[0])

        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "patched")
            command = shlex.join(["sh", "-c", 'echo "$1" >> "$0"', str(log)])
            self.run_dsm("maintain", *self.hosts, "--run", command, "--spare-hosts=0", "--settle=0")
            patched = log.read_text().split()

        self.assertEqual(sorted(self.hosts), sorted(patched))
        self.assertEqual({"enabled"}, {self.service(host)["status"] for host in self.hosts})
        after = self.server(server)
        self.assertEqual((patched[0], "ACTIVE"), (after[HOST], after["status"]))

    @decorators.idempotent_id("3f92c5d8-0e71-4c6b-a4d9-b58e17f0c263")
    def test_room_is_made_for_a_flavor_that_fits_nowhere(self) -> None:
        memory = self.placement.call("GET", f"{self.providers[0]}/inventories/MEMORY_MB")
        whole_mb = int((memory["total"] - memory["reserved"]) * memory["allocation_ratio"]) - 256
        if whole_mb > memory["max_unit"]:
            raise self.skipException("Memory is overcommitted, so no one server fills a host.")
        small = self.flavor(1)
        for host in self.hosts:
            self.boot(small, host)

        def hosts_with_room() -> int:
            query = f"resources=MEMORY_MB:{whole_mb}&required={self.trait}"
            found = self.placement.call("GET", f"resource_providers?{query}")
            return len(found["resource_providers"])

        self.assertEqual(0, hosts_with_room())
        self.optimize("dsm_make_room", "dsm_migrate", flavor=self.flavor(1, whole_mb))
        self.assertEqual(1, hosts_with_room())
