"""Clouds as their installers measure them, read with nothing set but the address."""

import time
import unittest
from datetime import datetime, timedelta, timezone
from unittest import mock

import numpy as np
from msgspec.structs import replace
from numpy.testing import assert_allclose

from dsm.cli.checks.samples import check_samples
from dsm.core.model.records import Migration
from dsm.openstack.inventory import Inventory
from dsm.telemetry import prometheus
from dsm.telemetry.base import Window
from dsm.telemetry.cache import Cache
from dsm.telemetry.names import match_hosts
from tests.integration.telemetry import services
from tests.integration.telemetry.scene import MB, lines
from tests.unit.telemetry.base import configuration, hosts, servers, source

NAN = np.nan


class Cloud:
    """Four hours of series, which run on while the test does."""

    def __init__(self, scrape_s=60):
        self.now, self.lines = time.time(), []
        self.t = np.arange(0.0, 4.2 * 3600, scrape_s)

    def add(self, name, labels, values, only=True):
        times = self.now - 4 * 3600 + self.t - 7
        self.lines += lines(name, labels, times, np.where(only, values, NAN))

    def add_host(self, target, nodename, busy=(0.25,) * 8, iowait=0, guests=None, only=True):
        if nodename:
            self.add("node_uname_info", target | {"nodename": nodename}, 1, only)
        for number, share in enumerate(busy):
            cpu = target | {"cpu": str(number)}
            for mode, rate in (("user", share), ("iowait", iowait), ("idle", 1 - share - iowait)):
                self.add("node_cpu_seconds_total", cpu | {"mode": mode}, 9e5 + rate * self.t, only)
            guest_s = 50 * (guests is None or number in guests)
            self.add("node_cpu_guest_seconds_total", cpu | {"mode": "user"}, guest_s, only)
        self.add("node_memory_MemTotal_bytes", target, 16384 * MB, only)
        self.add("node_memory_MemAvailable_bytes", target, 12288 * MB, only)

    def add_domain(self, target, uuid, cores=2):
        domain = target | {"domain": f"instance-{uuid}"}
        self.add("libvirt_domain_openstack_info", domain | {"instance_id": uuid}, 1)
        self.add("libvirt_domain_info_cpu_time_seconds_total", domain, cores * self.t)
        for name, mb in (("available", 4096), ("usable", 3072), ("rss", 3000)):
            self.add(f"libvirt_domain_memory_stats_{name}_bytes", domain, mb * MB)

    def add_polled(self, uuid, poll_s, phase_s=0):
        polled = (self.t + phase_s) // poll_s * poll_s
        self.add("ceilometer_cpu", {"resource": uuid}, 2e9 * polled)
        self.add("ceilometer_memory_usage", {"resource": uuid}, 1024)
        self.add("ceilometer_memory_resident", {"resource": uuid}, 3000)

    def window(self, samples=12):
        return Window(datetime.fromtimestamp(self.now, timezone.utc), 300, samples)


class ReadsDeployments:
    def serve(self, cloud, **options):
        server = self.start(cloud.lines)
        self.addCleanup(server.processes.stop_all)
        return source(url=server.url, **options)

    def assert_read(self, cloud, host, ids=("vm",), guest_mb=1024, resident_mb=3000):
        telemetry = self.serve(cloud)
        inventory = Inventory(hosts(host), servers(*ids), [], [], {}, {})
        snapshot = inventory.measure(telemetry, cloud.window())
        assert_allclose(snapshot.host_use[:2], [[[2] * 12], [[4096] * 12]])
        assert_allclose(snapshot.server_use.cpu, np.full((len(ids), 12), 2))
        assert_allclose(snapshot.server_use.memory, guest_mb)
        assert_allclose(NAN if snapshot.resident is None else snapshot.resident, resident_mb)
        readings = telemetry.readings()
        reading = readings[match_hosts([host], readings)[host]]
        assert_allclose((reading.cpu_share, reading.cpus, reading.memory_used_mb), (0.25, 8, 4096))

    def test_kolla_ansible(self):
        cloud = Cloud()
        cloud.add_host({"instance": "192.0.2.1:9100", "job": "node"}, "compute-1")
        cloud.add_host({"instance": "192.0.2.2:9100", "job": "node"}, "control-1", [0.9])
        cloud.add_domain({"instance": "192.0.2.1:9177", "job": "libvirt_exporter"}, "vm")
        self.assert_read(cloud, "compute-1")

    def test_atmosphere(self):
        cloud = Cloud(scrape_s=30)
        cloud.add_host({"instance": "kvm1.example.org", "job": "node-exporter"}, None)
        cloud.add_domain({"instance": "kvm1.example.org", "job": "libvirt-exporter"}, "vm")
        self.assert_read(cloud, "kvm1")

    def test_rhoso(self):
        cloud = Cloud(scrape_s=30)
        target = {"instance": "192.0.2.1:9100", "fqdn": "edpm-0.ctlplane.example.org"}
        cloud.add_host(target, "edpm-0.example.org")
        cloud.add_polled("vm", 120)
        self.assert_read(cloud, "edpm-0.example.org")

    def test_debians_libvirt_exporter(self):
        cloud = Cloud()
        cloud.add_host({"instance": "compute-1:9100"}, "compute-1")
        domain = {"instance": "compute-1:9177", "domain": "instance-1", "uuid": "vm"}
        cloud.add("libvirt_domain_info_cpu_time_seconds_total", domain, 2 * cloud.t)
        self.assert_read(cloud, "compute-1", guest_mb=NAN, resident_mb=NAN)

    def test_each_server_is_read_from_the_series_that_it_has(self):
        cloud = Cloud()
        cloud.add_host({"node": "compute-1"}, None)
        cloud.add_polled("polled", 600)
        cloud.add_polled('odd"|', 600)
        cloud.add_domain({"instance": "a"}, "scraped")
        self.assert_read(cloud, "compute-1", ids=("polled", "scraped", 'odd"|'))

    def test_polls_that_are_no_whole_number_of_scrapes(self):
        cloud, ids = Cloud(scrape_s=45), [f"vm-{n}" for n in range(6)]
        for n, uuid in enumerate(ids):
            cloud.add_polled(uuid, 120, phase_s=20 * n)
        assert_allclose(self.serve(cloud).server_use(servers(*ids), cloud.window()).cpu, 2)

    def test_waiting_for_a_disk_and_free_huge_pages_are_not_use(self):
        cloud, target = Cloud(), {"fqdn": "a"}
        cloud.add_host(target, "a", [0.2] * 8, iowait=0.65)
        cloud.add("node_memory_HugePages_Free", target, 3)
        cloud.add("node_memory_Hugepagesize_bytes", target, 1024 * MB)
        telemetry = self.serve(cloud)
        use = telemetry.host_use(hosts("a"), cloud.window(1))
        assert_allclose(use[:2], [[[1.6]], [[1024]]])
        assert_allclose(telemetry.readings()["a"][1:3], [0.2, 1024])

    def test_a_single_scrape_is_no_rate(self):
        cloud = Cloud()
        cloud.add_host({"fqdn": "a"}, "a", only=cloud.t <= 4 * 3600 - 540)
        assert_allclose(
            self.serve(cloud).host_use(hosts("a"), cloud.window(3)).cpu, [[2, NAN, NAN]]
        )

    def test_a_host_is_judged_by_the_cpus_that_floating_servers_share(self):
        cloud = Cloud()
        for name, busy, guests in (
            ("saturated", [0] * 6 + [1, 1], {6, 7}),
            ("emulated", [0] * 6 + [1, 1], ()),
            ("dpdk", [1, 1, 0, 0, 0, 0, 0.25, 0.25], {6, 7}),
            ("mixed", [0, 0, 1, 1, 1, 0, 0.25, 0.25], {2, 3, 4, 6, 7}),
            ("emptied", [0] * 6 + [0.25, 0.25], {6, 7}),
            ("dedicated", [0.5, 0, 0, 0, 0, 0, 1, 0], {6}),
        ):
            cloud.add_host({"fqdn": name}, name, busy, guests=guests)
        cloud.add_domain({"instance": "a"}, "pinned", cores=3)
        small = [replace(host, cpus=2) for host in hosts("saturated", "emulated", "dpdk")]
        mixed = [replace(h, cpus=2, resources={"PCPU": 4}) for h in hosts("mixed", "emptied")]
        dedicated = replace(*hosts("dedicated"), cpus=2, cpu_ratio=0, resources={"PCPU": 2})
        pinned = replace(*servers("pinned"), host="mixed", resources={"PCPU": 4, "VCPU": 0})
        window = cloud.window(2)
        long_ago = window.end - timedelta(hours=2)
        move = Migration(
            server="pinned",
            source="emptied",
            destination="mixed",
            status="completed",
            time=long_ago,
        )
        inventory = Inventory([*small, *mixed, dedicated], [pinned], [], [move], {}, {})
        busy = inventory.measure(self.serve(cloud), window).host_use.cpu
        assert_allclose(busy.T, [[2, 2, 0.5, 0.5, 0.5, 1]] * 2)


class PrometheusTest(ReadsDeployments, unittest.TestCase):
    def start(self, lines):
        return services.prometheus(lines, "--query.max-samples=10000")

    def test_dsm_check_reads_as_audits_do_and_finds_short_retention(self):
        cloud = Cloud(scrape_s=10)
        cloud.add_host({"fqdn": "a"}, "a", [0.25])
        cloud.add("ceilometer_cpu", {"resource": "new"}, 1e9 * cloud.t, cloud.t > 4 * 3600 - 100)
        own = {"url": self.serve(cloud).settings.url, "scrape_interval": 10}
        conf = configuration({"dsm_telemetry": own, "dsm": {"sample_interval": 30}})
        inventory = Inventory(hosts("a"), [replace(*servers("new"), host="a")], [], [], {}, {})
        found = {finding.check: finding for finding in check_samples(inventory, conf, None)}
        self.assertEqual("ok", found["server samples"].status)
        self.assertEqual("warning", found["retention"].status)
        self.assertRegex(found["retention"].text, "under [45] h.*dsm_rightsize 168 h")

    def test_a_week_is_fetched_once_within_the_limit_and_however_little_is_retained(self):
        cloud, names = Cloud(), [f"compute-{n}" for n in range(3)]
        for name in names:
            cloud.add_host({"instance": name}, name, [2 / 32] * 32)
        telemetry = self.serve(cloud)
        cache, week = Cache(telemetry, 300), cloud.window(2016)
        with (
            mock.patch.object(prometheus, "SAMPLES_A_REPLY", 3000),
            mock.patch.object(telemetry, "_slice", wraps=telemetry._slice) as sliced,
        ):
            cache.host_use(hosts(*names), week._replace(end=week.end - timedelta(seconds=1000)))
            lengths = [c.args[2].samples for c in sliced.call_args_list if c.args[0].per_cpu]
            self.assertEqual(2 * 2016, sum(lengths))  # None was refused and asked for again.
            sliced.reset_mock()
            use = cache.host_use(hosts(*names), week)
        self.assertLess(max(call.args[2].samples for call in sliced.call_args_list), 9)
        assert_allclose(use.cpu[:, -46:], 2, rtol=1e-6)
        assert_allclose(use.cpu[:, :-50], NAN)


class VictoriaMetricsTest(ReadsDeployments, unittest.TestCase):
    start = services.VictoriaMetrics
