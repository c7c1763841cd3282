"""The use of this machine, from one reading to the next."""

import re
import time
from collections.abc import Collection
from pathlib import Path

import numpy as np
import psutil

from dsm.telemetry.agent import Report

MB = 1 << 20
IDLE, IOWAIT = 3, 4  # Columns of /proc/stat. A CPU that waits for a disk is free to work.


class Meters:
    """`cpus` are the numbers of the CPUs to measure. None are all of them."""

    def __init__(self, cpus: Collection[int] = (), root: Path = Path("/")) -> None:
        self._cpus, self._sysfs, self._stat = cpus, root / "sys", root / "proc/stat"
        self._time, self._disks, self._links = self._counters()
        self._ticks = self._cpu_ticks()

    def read(self) -> Report:
        then, disks, links = self._time, self._disks, self._links
        self._time, self._disks, self._links = self._counters()
        elapsed_s = self._time - then
        ticks, self._ticks = self._ticks, self._cpu_ticks()
        # Nova may take an unused dedicated CPU offline, which is as good as idle.
        cpus = len(self._cpus or self._ticks)
        memory = psutil.virtual_memory()
        return Report(
            cpu_share=_busy_cores(ticks, self._ticks) / cpus,
            memory_used_mb=max(memory.total - memory.available - self._free_huge_bytes(), 0) / MB,
            memory_total_mb=memory.total / MB,
            disk_share=_busiest(disks, self._disks, elapsed_s),
            network_share=_busiest(links, self._links, elapsed_s),
            cpus=cpus,
        )

    def _cpu_ticks(self) -> dict[int, tuple[int, int]]:
        """Busy and in all. psutil does not number its CPUs, and skips those that are offline."""
        ticks = {}
        for number, line in re.findall(r"^cpu(\d+) (.*)", self._stat.read_text(), re.MULTILINE):
            if not self._cpus or int(number) in self._cpus:
                modes = [int(count) for count in line.split()[:8]]  # The rest is part of these.
                ticks[int(number)] = sum(modes) - modes[IDLE] - modes[IOWAIT], sum(modes)
        return ticks

    def _counters(self) -> tuple[float, dict[str, float], dict[str, float]]:
        """The time, and for how many seconds each disk and each way of each link has been busy."""
        disks = {
            name: counters.busy_time / 1000
            for name, counters in psutil.disk_io_counters(perdisk=True).items()
            if self._is_hardware("block", name)
        }
        links, traffic = {}, psutil.net_io_counters(pernic=True)
        for name, link in psutil.net_if_stats().items():
            if link.speed > 0 and name in traffic and self._is_hardware("class/net", name):
                bytes_per_s = link.speed * 1e6 / 8
                links[f"{name} in"] = traffic[name].bytes_recv / bytes_per_s
                links[f"{name} out"] = traffic[name].bytes_sent / bytes_per_s
        return time.monotonic(), disks, links

    def _is_hardware(self, kind: str, name: str) -> bool:
        """A server's tap claims a speed of 10 Mbit/s, and so would always look full."""
        return (self._sysfs / kind / name / "device").exists()

    def _free_huge_bytes(self) -> int:
        pools = (self._sysfs / "kernel/mm/hugepages").glob("hugepages-*kB")
        return sum(
            int((pool / "free_hugepages").read_text()) * int(pool.name[10:-2]) * 1024
            for pool in pools
        )


def _busy_cores(before: dict[int, tuple[int, int]], after: dict[int, tuple[int, int]]) -> float:
    grown = (np.subtract(after[cpu], before[cpu]) for cpu in after.keys() & before.keys())
    return float(sum(np.clip(busy / total, 0, 1) for busy, total in grown if total > 0))


def _busiest(before: dict[str, float], after: dict[str, float], elapsed_s: float) -> float | None:
    busy_s = [after[name] - before[name] for name in after.keys() & before.keys()]
    return min(max(*busy_s, 0) / elapsed_s, 1) if busy_s else None
