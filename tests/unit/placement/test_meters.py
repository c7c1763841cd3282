import tempfile
import unittest
from pathlib import Path
from types import SimpleNamespace as Counters
from unittest import mock

import msgspec

from dsm.telemetry.agent import Report
from dsm_nova.meters import Meters


class MetersTest(unittest.TestCase):
    def test_this_machine_gives_a_report_that_a_scheduler_accepts(self):
        report = Meters().read()
        self.assertEqual(report, msgspec.convert(msgspec.to_builtins(report), Report))
        self.assertLess(report.memory_used_mb, report.memory_total_mb)

    def test_a_hypervisor_with_huge_pages_taps_and_a_counter_that_was_reset(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        sysfs = Path(folder.name)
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
            psutil.cpu_percent.return_value = 25.0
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
            self.assertEqual(Report(0.25, 2048, 16384, 0.4, 0.1), Meters(sysfs).read())
