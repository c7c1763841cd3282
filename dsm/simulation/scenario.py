"""A cloud as it starts, and what its servers will ask for."""

import dataclasses
import math
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from dsm.core.errors import InvalidInput
from dsm.core.load.samples import MEMORY, Samples
from dsm.core.model.records import Host, Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats, Mask, Usage, check_samples, last_columns, stack
from dsm.simulation.traces.generator import generate
from dsm.simulation.traces.trace import START, Trace

WARM_UP_S = 2 * 3600
GENERATED_HISTORY_DAYS = 7
HOST_CPUS, HOST_MEMORY_MB, CPU_RATIO = 48, 384 * 1024, 4
ALLOCATED_SHARE = 0.5  # Of a cloud that is sized to fit a trace.
UNMEASURED_SHARE = 0.5


class Scenario(NamedTuple):
    title: str
    cloud: Snapshot  # At the first sample. Its own series are not used.
    measured: Usage  # What policies get to see of each server, gaps and all.
    demand: Usage  # What each server really asks for.
    overhead: Floats  # By meter and host: use that belongs to no server.
    rates: Floats  # Each service's requests a second.
    warm_up: int  # Samples that are history for the first audit, and are not scored.

    @property
    def samples(self) -> int:
        return self.demand.cpu.shape[1]

    def first_days(self, days: float) -> "Scenario":
        count = max(2, round(days * 86400 / self.cloud.interval))
        return self._replace(
            measured=Usage(*(matrix[:, :count] for matrix in self.measured)),
            demand=Usage(*(matrix[:, :count] for matrix in self.demand)),
            rates=self.rates[:, :count],
            warm_up=min(self.warm_up, count // 4),
        )

    def with_settings(self, **settings: Any) -> "Scenario":
        changed = replace(self.cloud.settings, **settings)
        return self._replace(cloud=dataclasses.replace(self.cloud, settings=changed))


def generated(servers: int, days: float, seed: int = 0, host_count: int | None = None) -> Scenario:
    """Days of made-up load, after a week of it that is only history."""
    trace = generate(servers, GENERATED_HISTORY_DAYS + days, seed)
    whole, history = from_trace(trace, host_count), GENERATED_HISTORY_DAYS * 86400 / trace.interval
    return whole._replace(warm_up=min(round(history), whole.samples - 1))


def from_snapshot(snapshot: Snapshot, title: str) -> Scenario:
    """Live through the snapshot's own history again, starting from today's placement."""
    measured = snapshot.server_use
    # Telemetry may keep less history than the snapshot asked for.
    samples = int(np.logical_or.accumulate(~np.isnan(measured.cpu).all(axis=0)).sum())
    if samples < 2:
        raise InvalidInput("Its servers have no CPU history to replay.")
    # Every host and service gets a series as long as the servers'.
    check_samples(len(snapshot.hosts) + len(snapshot.services), samples, given=measured.cpu.size)
    measured = Usage(*(last_columns(m, samples) if m.shape[1] else m for m in measured))
    sizes = np.array([(server.vcpus, server.memory_mb, 0) for server in snapshot.servers]).T
    running = np.array([server.state == "active" for server in snapshot.servers])
    demand = Usage(*(_fill(*pair, running, samples) for pair in zip(measured, sizes, strict=True)))
    if snapshot.host_use.memory.size or snapshot.resident is not None:
        # Guests' own figures leave out their page cache, which moves with them.
        cache_mb = (Samples(snapshot).servers_now[MEMORY] - demand.memory[:, -1]).clip(0)
        most_mb = np.maximum(demand.memory, sizes[MEMORY, :, None])
        demand = demand._replace(memory=np.minimum(demand.memory + cache_mb[:, None], most_mb))
    cloud = dataclasses.replace(
        snapshot,
        time=snapshot.time - timedelta(seconds=(samples - 1) * snapshot.interval),
        hosts=[replace(host, changed=None) for host in snapshot.hosts],
        migrations=(),
        pauses=(),
        activities=(),
        services=[replace(service, stops=()) for service in snapshot.services],
        resident=None,
    )
    names = [service.name for service in snapshot.services]
    rates = stack([service.rate[-samples:] for service in snapshot.services], names, "rate")
    overhead = [_overhead(snapshot, *pair) for pair in zip(snapshot.host_use, demand, strict=True)]
    warm_up = min(round(WARM_UP_S / snapshot.interval), samples // 4)
    return Scenario(
        title, cloud, measured, demand, np.array(overhead), last_columns(rates, samples), warm_up
    )


def from_trace(trace: Trace, host_count: int | None = None) -> Scenario:
    """Spread the trace's servers over like hosts by allocation, as Nova does by default."""
    cpus = max(HOST_CPUS, float(trace.vcpus.max()))
    memory_mb = max(HOST_MEMORY_MB, float(trace.memory_mb.max()))
    shares = np.array([trace.vcpus / (cpus * CPU_RATIO), trace.memory_mb / memory_mb])
    # A server that takes over half of a host shares it with no other such.
    least = int((shares.max(axis=0) > 0.5).sum())
    count = host_count or max(2, least, math.ceil(shares.max(axis=0).sum() / ALLOCATED_SHARE))
    names = [f"host-{number + 1:0{len(str(count))}}" for number in range(count)]
    placed = zip(trace.names, _spread(shares, count), trace.vcpus, trace.memory_mb, strict=True)
    unmeasured = Usage.unmeasured(len(trace.names))
    memory = trace.memory
    if np.isnan(memory).all():
        memory = np.broadcast_to(UNMEASURED_SHARE * trace.memory_mb[:, None], memory.shape)
    snapshot = Snapshot(
        time=START + timedelta(seconds=(trace.cpu.shape[1] - 1) * trace.interval),
        interval=trace.interval,
        hosts=[
            Host(name=name, cpus=float(cpus), memory_mb=float(memory_mb), cpu_ratio=CPU_RATIO)
            for name in names
        ],
        servers=[
            Server(id=name, host=names[host], vcpus=float(vcpus), memory_mb=float(size_mb))
            for name, host, vcpus, size_mb in placed
        ],
        host_use=Usage.unmeasured(count),
        server_use=unmeasured._replace(cpu=trace.cpu, memory=memory),
    )
    return from_snapshot(snapshot, trace.title)


def _spread(shares: Floats, host_count: int) -> list[int]:
    """Largest server first, each on the emptiest host."""
    allocated = np.zeros((2, host_count))
    placement = [0] * shares.shape[1]
    for server in np.argsort(-shares.max(axis=0), kind="stable"):
        fullness = (allocated + shares[:, [server]]).max(axis=0)
        placement[server] = host = int(fullness.argmin())
        if fullness[host] > 1 + 1e-9:
            raise InvalidInput(f"The servers do not fit on {host_count:,} hosts. Allow more.")
        allocated[:, host] += shares[:, server]
    return placement


def _fill(measured: Floats, sizes: Floats, running: Mask, samples: int) -> Floats:
    """Draw a line across gaps. A server with no samples uses the share that the others use."""
    filled = last_columns(measured, samples).copy()
    filled[~running] = np.nan_to_num(filled[~running])
    missing = np.isnan(filled)
    blind = missing.all(axis=1)
    for row in np.flatnonzero(missing.any(axis=1) & ~blind):
        known = np.flatnonzero(~missing[row])
        filled[row] = np.interp(np.arange(samples), known, filled[row, known])
    allocated = sizes[running & ~blind].sum()
    filled[blind] = sizes[blind, None] * (
        filled[running & ~blind].sum(0) / allocated if allocated else UNMEASURED_SHARE
    )
    return filled


def _overhead(snapshot: Snapshot, host_use: Floats, demand: Floats) -> Floats:
    """Judged since the last migration, when samples began to show today's placement."""
    quiet_s = min((snapshot.age(move.time) for move in snapshot.migrations), default=math.inf)
    count = int(np.clip(quiet_s / snapshot.interval, 1, demand.shape[1]))
    if not host_use.size:
        return np.zeros(len(snapshot.hosts))
    servers = np.array([snapshot.sum_by_host(column) for column in demand.T[-count:]]).T
    rest = np.ma.masked_invalid(last_columns(host_use, count) - servers)
    return np.ma.median(rest, axis=1).filled(0).clip(0)
