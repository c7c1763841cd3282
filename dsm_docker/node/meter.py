"""Measures the node and its containers."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import psutil
from dateutil.parser import isoparse
from docker.errors import NotFound

from dsm_docker import history
from dsm_docker.node.engine import MB, Engine, Managed


class Counters(NamedTuple):
    time: float
    cpu_s: float  # Since the container started.
    memory_mb: float


class Meter:
    def __init__(self, engine: Engine, interval: float) -> None:
        self.samples, self.interval = engine.home / "samples", interval
        self._engine = engine
        self._previous: dict[str, Counters | None] = {}
        self._has_baseline = False  # CPU use is the difference of two readings.

    def sample(self, time: float) -> None:
        running = [c for c in self._engine.managed().values() if c.status == "running"]
        # Docker answers for all containers at once, but only once a second.
        with ThreadPoolExecutor(len(running) or 1) as pool:
            readings = list(pool.map(self.read, running))
        cpu = memory_mb = 0.0
        for container, now in zip(running, readings, strict=True):
            before = self._previous.get(container.docker_id)
            memory_mb += now.memory_mb if now else 0
            if now and before and now.time > before.time and now.cpu_s >= before.cpu_s:
                cores = (now.cpu_s - before.cpu_s) / (now.time - before.time)
                cpu += cores
                folder = self._engine.folder(container.request.id)
                folder.path.mkdir(exist_ok=True)
                history.record(folder.samples, self.interval, time, cores, now.memory_mb)
        self._previous = {c.docker_id: now for c, now in zip(running, readings, strict=True)}
        if self._engine.is_whole_machine:
            memory = psutil.virtual_memory()
            cpu = psutil.cpu_percent() / 100 * self._engine.cpus
            memory_mb = (memory.total - memory.available) / MB
        if self._has_baseline:
            history.record(self.samples, self.interval, time, cpu, memory_mb)
        self._has_baseline = True

    def read(self, container: Managed) -> Counters | None:
        """None if it has just stopped."""
        with contextlib.suppress(NotFound):
            stats = self._engine.api.stats(container.docker_id, stream=False, one_shot=True)
            if (memory := stats["memory_stats"]).get("usage"):
                # Less the cache that the kernel drops first, by its cgroup v1 or v2 name.
                kinds = memory["stats"]
                cache = kinds.get("total_inactive_file", kinds.get("inactive_file", 0))
                return Counters(
                    isoparse(stats["read"]).timestamp(),
                    stats["cpu_stats"]["cpu_usage"]["total_usage"] / 1e9,
                    max(memory["usage"] - cache, 0) / MB,
                )
        return None
