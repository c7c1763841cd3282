"""One scenario for each thing that DSM does. They share two hosts, so they run in turn."""

import math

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
