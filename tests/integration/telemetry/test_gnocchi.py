import time
import unittest
import uuid
from datetime import datetime, timezone
from unittest import mock

import numpy as np
from keystoneauth1.adapter import Adapter
from numpy.testing import assert_allclose

from dsm.core.errors import InvalidInput, Unavailable
from dsm.telemetry import gnocchi
from dsm.telemetry.base import Window
from dsm_sandbox import config
from tests.integration.telemetry import services
from tests.unit.telemetry.base import hosts, servers, source

NAN = np.nan
STEADY, MOVED, GAPPY, NO_BALLOON, UNKNOWN = (str(uuid.uuid4()) for _ in range(5))


class Archive:
    """Gnocchi, furnished as Ceilometer furnishes it."""

    def __init__(self):
        self.url = services.gnocchi()
        self.api = Adapter(services.keystone().cloud.session, endpoint_override=f"{self.url}/v1")
        definition = [{"granularity": "5 minutes", "timespan": "30 days"}]
        policy = {"name": "ceilometer-low", "aggregation_methods": ["mean"]}
        self.api.post("/archive_policy", json=policy | {"definition": definition})
        self.api.post("/resource_type", json={"name": "instance"})
        host_name = {"host_name": {"type": "string", "required": True}}
        self.api.post("/resource_type", json={"name": "nova_compute", "attributes": host_name})

    def add(self, kind, name, last_poll, meters, **attributes):
        """Return the ids of the resource's metrics. A None is a poll that did not happen."""
        policies = {meter: {"archive_policy_name": "ceilometer-low"} for meter in meters}
        body = {"id": name, "metrics": policies, **attributes}
        metrics = self.api.post(f"/resource/{kind}", json=body).json()["metrics"]
        for meter, values in meters.items():
            measures = [
                {"timestamp": last_poll - 300 * age, "value": value}
                for age, value in enumerate(reversed(values))
                if value is not None
            ]
            self.api.post(f"/metric/{metrics[meter]}/measures", json=measures)
            self.api.get(f"/metric/{metrics[meter]}/measures?refresh=true&start={last_poll}")
        return metrics

    def add_host(self, name, last_poll, percents, **further):
        meters = {"compute.node.cpu.percent": percents, **further}
        self.add("nova_compute", f"{name}_{name}", last_poll, meters, host_name=f"compute.{name}")


def nanoseconds(*cores_so_far):
    return [None if cores is None else cores * 300e9 for cores in cores_so_far]


class GnocchiTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        archive = cls.archive = Archive()
        cls.account = config.account(services.keystone().state, "watcher")
        cls.source = source(driver="gnocchi", interface="internal", **cls.account)
        poll = time.time() // 300 * 300 - 3600 + 17
        cls.window = Window(datetime.fromtimestamp(poll + 100, timezone.utc), 300, 5)
        cls.before_any_measure = cls.source.server_use(servers(STEADY), cls.window)

        archive.add_host("compute-1.example.org", poll, [10, 25, 50, None, 100])
        archive.add_host("waiting", poll, [85], **{"compute.node.cpu.iowait.percent": [65]})
        memory = [500, 600, None, 800, 900]
        for server, meters in {
            STEADY: {"cpu": nanoseconds(1, 3, 5, 7, 9, 11), "memory.usage": memory},
            MOVED: {"cpu": nanoseconds(50, 51, 52, 0.5, 1.5, 2.5), "memory.usage": memory},
            GAPPY: {"cpu": nanoseconds(1, 2, None, 4, 5, 6), "memory.usage": memory},
            NO_BALLOON: {"cpu": nanoseconds(1, 2, 3, 4, 5, 6), "memory.resident": memory},
        }.items():
            archive.add("instance", server, poll, meters)
        rates = {"in": [1, 2, None, 4, 5], "out": [10, 20, 30, 40, 50]}
        cls.rates = archive.add("generic", "balancer", poll, rates)

    def test_hosts_are_in_cores_and_found_by_their_short_names(self):
        use = self.source.host_use(hosts("compute-9", "compute-1"), self.window)
        assert_allclose(use.cpu, [[NAN] * 5, [0.8, 2, 4, NAN, 8]])
        self.assertEqual(use.memory.shape, (2, 0))

    def test_waiting_for_a_disk_is_not_use(self):
        assert_allclose(self.source.host_use(hosts("waiting"), self.window).cpu[0, -1], 1.6)

    def test_the_memory_that_a_server_holds(self):
        held = self.source.resident(servers(NO_BALLOON, STEADY), self.window)
        assert_allclose(held, [[500, 600, NAN, 800, 900], [NAN] * 5])
        self.assertIsNone(self.source.resident(servers(STEADY), self.window))

    def test_servers_are_in_cores_and_mb(self):
        use = self.source.server_use(servers(STEADY), self.window)
        assert_allclose(use.cpu, [[2, 2, 2, 2, NAN]])
        assert_allclose(use.memory, [[500, 600, NAN, 800, 900]])

    def test_a_counter_reset_and_a_missed_poll_are_missing_samples(self):
        use = self.source.server_use(servers(MOVED, GAPPY), self.window)
        assert_allclose(use.cpu, [[1, 1, NAN, 1, NAN], [1, NAN, NAN, 1, NAN]])

    def test_a_guest_with_no_balloon_has_no_memory_samples(self):
        use = self.source.server_use(servers(NO_BALLOON), self.window)
        assert_allclose(use.cpu[0, :4], 1)
        self.assertTrue(np.isnan(use.memory).all())

    def test_an_empty_archive_has_no_samples(self):
        self.assertTrue(np.isnan(self.before_any_measure.cpu).all())

    def test_batches_give_what_one_request_gives(self):
        wanted = servers(UNKNOWN, GAPPY, "no uuid\"') or 1=1", STEADY, MOVED)
        whole = self.source.server_use(wanted, self.window)
        with mock.patch.object(gnocchi, "SERVERS_A_REQUEST", 2):
            assert_allclose(self.source.server_use(wanted, self.window).cpu, whole.cpu)
        assert_allclose(whole.cpu[:, 0], [NAN, 1, NAN, 2, 1])

    def test_other_intervals_than_the_archives(self):
        coarse = self.source.server_use(servers(STEADY), Window(self.window.end, 600, 2))
        assert_allclose(coarse.cpu, [[2, NAN]])
        fine = self.source.host_use(hosts("compute-1"), Window(self.window.end, 100, 7))
        assert_allclose(fine.cpu, [[4, NAN, NAN, NAN, 8, 8, 8]])

    def test_readings_hold_only_hosts_with_a_recent_measure(self):
        self.archive.add_host("compute-2", time.time(), [40])
        (name, reading), *others = self.source.readings().items()
        self.assertEqual((name, reading.cpu_share, others), ("compute-2", 0.4, []))
        self.assertLess(reading.age_s, 600)

    def test_series(self):
        one = f"(metric {self.rates['in']} mean)"
        both = f"(metric ({self.rates['in']} mean) ({self.rates['out']} mean))"
        assert_allclose(self.source.series(one, self.window), [1, 2, NAN, 4, 5])
        assert_allclose(
            self.source.series(f"(aggregate sum {both})", self.window), [11, 22, 30, 44, 55]
        )
        with self.assertRaisesRegex(InvalidInput, "gives 2 series"):
            self.source.series(both, self.window)
        with self.assertRaisesRegex(InvalidInput, "not valid"):
            self.source.series("rate(requests)", self.window)

    def test_an_operators_own_query(self):
        query = "(metric memory.resident mean)"
        own = source(
            driver="gnocchi", url=self.archive.url, server_memory_query=query, **self.account
        )
        use = own.server_use(servers(NO_BALLOON), self.window)
        assert_allclose(use.memory, [[500, 600, NAN, 800, 900]])

    def test_a_granularity_that_the_archive_lacks_names_the_option(self):
        wrong = source(driver="gnocchi", url=self.archive.url, polling_interval=60, **self.account)
        with self.assertRaisesRegex(Unavailable, "no measures 60 s apart.*polling_interval"):
            wrong.server_use(servers(STEADY), self.window)

    def test_no_credentials(self):
        with self.assertRaisesRegex(Unavailable, "Gnocchi at .* 401"):
            source(driver="gnocchi", url=self.archive.url).readings()
