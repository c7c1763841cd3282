import tempfile
import unittest
from pathlib import Path
from types import SimpleNamespace as Counters
from unittest import mock

import msgspec

from dsm.core.errors import InvalidInput
from dsm.telemetry.agent import Report
from dsm_nova.agent import measured_cpus
from dsm_nova.meters import Meters
from tests.unit.telemetry.base import configuration


class MetersTest(unittest.TestCase):
    def test_this_machine_gives_a_report_that_a_scheduler_accepts(self):
        report = Meters().read()
        self.assertEqual(report, msgspec.convert(msgspec.to_builtins(report), Report))
        self.assertLess(report.memory_used_mb, report.memory_total_mb)

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.root = Path(folder.name)
        (self.root / "proc").mkdir()

    def tick(self, cpus):
        """Each CPU's user, idle and iowait ticks. All of its user time is a guest's."""
        rows = (f"cpu{n} {u} 0 0 {idle} {wait} 0 0 0 {u} 0" for n, (u, idle, wait) in cpus.items())
        (self.root / "proc/stat").write_text("\n".join(["cpu  1 1 1 1 1 1 1 1 1 1", *rows]))

    def test_the_cpus_that_floating_servers_share_are_measured(self):
        # CPU 1 is offline, and CPU 4 waits for a disk.
        after = {0: (0, 100, 0), 2: (100, 0, 0), 3: (100, 0, 0), 4: (20, 15, 65)}
        for sets, expected in (
            ({}, (0.55, 4)),
            ({"cpu_shared_set": "1-3, ^1", "cpu_dedicated_set": "1,4"}, (1, 2)),
            ({"cpu_dedicated_set": "1,4"}, (0.1, 2)),
        ):
            with self.subTest(sets):
                self.tick(dict.fromkeys(after, (0, 0, 0)))
                meters = Meters(measured_cpus(configuration({"compute": sets})), self.root)
                self.tick(after)
                report = meters.read()
                self.assertEqual(expected, (round(report.cpu_share, 9), report.cpus))

    def test_a_cpu_set_that_nova_would_refuse(self):
        with self.assertRaisesRegex(InvalidInput, "cpu_shared_set is '2-'"):
            measured_cpus(configuration({"compute": {"cpu_shared_set": "2-"}}))

    def test_a_hypervisor_with_huge_pages_taps_and_a_counter_that_was_reset(self):
        sysfs = self.root / "sys"
        for device in "block/sda", "block/sdb", "class/net/eth0":
            (sysfs / device / "device").mkdir(parents=True)
        (pool := sysfs / "kernel/mm/hugepages/hugepages-1048576kB").mkdir(parents=True)
        (pool / "free_hugepages").write_text("8\n")

        def disks(**busy_ms):
            return {name: Counters(busy_time=ms) for name, ms in busy_ms.items()}

        def links(sent):
            return dict.fromkeys(["eth0", "tap0"], Counters(bytes_sent=sent, bytes_recv=0))

        with (
            mock.patch("dsm_nova.meters.psutil") as psutil,
            mock.patch("dsm_nova.meters.time") as time,
        ):
            time.monotonic.side_effect = [0, 10]
            psutil.virtual_memory.return_value = Counters(total=16 << 30, available=6 << 30)
            psutil.disk_io_counters.side_effect = [
                disks(sda=0, sdb=9000, loop0=0),
                disks(sda=4000, sdb=0, loop0=10_000),
            ]
            psutil.net_io_counters.side_effect = [links(0), links(125e6)]
            psutil.net_if_stats.return_value = {
                "eth0": Counters(speed=1000),
                "tap0": Counters(speed=10),
            }
            self.tick({0: (0, 0, 0)})
            meters = Meters(root=self.root)
            self.tick({0: (25, 75, 0)})
            self.assertEqual(Report(0.25, 2048, 16384, 0.4, 0.1, 1), meters.read())
