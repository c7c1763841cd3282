"""The simulated hardware: which server ran where and when, how busy it was, and what is broken.

It lives in one SQLite file, which the hypervisors, the telemetry and the tests all share.
Use is a function of time, worked out when it is asked for, so an idle sandbox costs nothing.
"""

import contextlib
import enum
import math
import sqlite3
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from dsm_sandbox.processes import SandboxError
from dsm_sandbox.settings import Host, State

#: Stands for every server or host.
ANY = "*"
HISTORY_S = 14 * 86400.0

#: A share of the size (0 to 1) or a trace of shares. None or NaN is a missing sample.
Shares = float | Sequence[float | None] | np.ndarray | None

SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE stays (server, host, since, until, vcpus, memory_mb);
CREATE TABLE loads (subject, since, load);
CREATE TABLE faults (kind, subject, since, until);
"""


class Fault(str, enum.Enum):
    """What can go wrong. The subject is a server's id or name, a host's name, or ANY."""

    BUILD_FAILS = "build fails"
    SPAWN_FAILS = "build fails and is rescheduled"
    BUILD_HANGS = "build hangs"
    MIGRATION_FAILS = "live migration fails"
    MIGRATION_HANGS = "live migration hangs"
    MIGRATION_STALLS = "live migration does not converge"
    MIGRATION_KILLS = "guest dies in a live migration"
    RESIZE_FAILS = "resize fails"
    RESIZE_HANGS = "resize hangs"
    RESIZE_LEAVES_OFF = "server stays off after a resize"
    SHUTDOWN_HANGS = "shutdown hangs"
    HOST_DOWN = "host is down"
    NO_SAMPLES = "no samples are taken"
    TELEMETRY_DOWN = "telemetry is unreachable"


class Load(msgspec.Struct):
    """Repeating traces whose last samples lie at `anchor`."""

    cpu: list[float | None]
    memory: list[float | None]
    step_s: float = 300.0
    anchor: float = 0.0
    # The size that the shares refer to, so that a resize leaves the demand as it was.
    size: tuple[float, float] | None = None
    # Memory that the guest calls free, and its host holds.
    cache: tuple[float | None, ...] = (0.0,)

    def at(self, times: np.ndarray, size: tuple[float, float]) -> np.ndarray:
        """Rows of cores busy, MB in use and MB resident."""
        # Rounding keeps a reader whose clock was read just before the anchor on the same sample.
        steps = np.rint((times - self.anchor) / self.step_s).astype(int) - 1
        traces = (self.cpu, self.memory, self.cache)
        cpu, memory, cache = (np.array(trace, float)[steps % len(trace)] for trace in traces)
        whole, limit = (np.c_[[*each, each[1]]] for each in (self.size or size, size))
        return np.minimum(np.array([cpu, memory, memory + cache]) * whole, limit)


IDLE_SERVER = Load([0.05], [0.25])
IDLE_HOST = Load([0.0], [0.0])


class Measurements(NamedTuple):
    """For each host name and server id, a row of cores busy and a row of MB in use."""

    hosts: dict[str, np.ndarray]
    servers: dict[str, np.ndarray]
    resident: dict[str, np.ndarray]  # The MB that each server holds on its host.


class World:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def create(self) -> None:
        with contextlib.closing(self._connect()) as database:
            database.executescript(SCHEMA)

    def hosts(self) -> list[Host]:
        return State.read(self.folder).settings.hosts

    def reset(self) -> None:
        """Forget all loads, faults and history."""
        for table in ("stays", "loads", "faults"):
            self._sql(f"DELETE FROM {table}")

    def run(self, server: str, host: str, vcpus: int, memory_mb: int) -> None:
        """Record that a server runs on this host from now on, and on no other."""
        now = time.time()
        self._sql("UPDATE stays SET until = ?1 WHERE server = ?2 AND until > ?1", now, server)
        self._insert("stays", server, host, now, math.inf, vcpus, memory_mb)

    def halt(self, server: str, host: str) -> None:
        query = "UPDATE stays SET until = ?1 WHERE server = ?2 AND host = ?3 AND until > ?1"
        self._sql(query, time.time(), server, host)

    def has_run(self, server: str) -> bool:
        return bool(self._sql("SELECT 1 FROM stays WHERE server = ?", server))

    def set_load(
        self,
        subject: str,
        cpu: Shares = 0.0,
        memory: Shares = 0.25,
        cache: Shares = 0.0,
        *,
        step_s: float = 300.0,
        history_s: float = HISTORY_S,
    ) -> None:
        """Set the load of a server, a host's own load, or (ANY) that of servers which have none.

        A trace's last sample is the present one, and then it starts again. The load also replaces
        the last `history_s` seconds, which a younger server then spent on its first host.
        """
        now = time.time()
        load = Load(_trace(cpu), _trace(memory), step_s, anchor=now, cache=tuple(_trace(cache)))
        if subject != ANY and all(host.name != subject for host in self.hosts()):
            query = "SELECT rowid, vcpus, memory_mb FROM stays WHERE server = ? ORDER BY rowid"
            if not (stays := self._sql(query, subject)):
                raise SandboxError(f"{subject} is neither a host nor the id of a server that ran.")
            load.size = stays[-1][1:]
            query = "UPDATE stays SET since = min(since, ?) WHERE rowid = ?"
            self._sql(query, now - history_s, stays[0][0])
        self._insert("loads", subject, now - history_s, msgspec.json.encode(load))

    def set_series(
        self, query: str, values: Shares, *, step_s: float = 300.0, history_s: float = HISTORY_S
    ) -> None:
        """Set the answer to a telemetry query, such as a request rate. It behaves like a load."""
        now = time.time()
        trace = np.atleast_1d(np.array(values, float)).tolist()
        load = Load(trace, [0.0], step_s, anchor=now, size=(1, 1))
        self._insert("loads", f"query {query}", now - history_s, msgspec.json.encode(load))

    def series(self, query: str, times: np.ndarray) -> np.ndarray:
        values = np.full(len(times), np.nan)
        for since, load in self._loads()[f"query {query}"]:
            values = np.where(times >= since, load.at(times, (math.inf, math.inf))[0], values)
        return values

    def inject(self, fault: Fault, subject: str = ANY, seconds: float = math.inf) -> None:
        """Break something, for `seconds` or until it is repaired."""
        now = time.time()
        self._insert("faults", fault.value, subject, now, now + seconds)

    def repair(self, fault: Fault, subject: str = ANY) -> None:
        query = (
            "UPDATE faults SET until = ?1 WHERE kind = ?2 AND ?3 IN (subject, ?4) AND until > ?1"
        )
        self._sql(query, time.time(), fault.value, subject, ANY)

    def is_broken(self, fault: Fault, *subjects: str) -> bool:
        query = "SELECT subject FROM faults WHERE kind = ? AND until > ?"
        return any(row[0] in (ANY, *subjects) for row in self._sql(query, fault.value, time.time()))

    def usage(self, times: np.ndarray) -> Measurements:
        """Return what was measured at these Unix times, with NaN where nothing was."""
        loads = self._loads()

        def demand(idle: Load, subjects: list[str], size: tuple[float, float]) -> np.ndarray:
            use = idle.at(times, size)
            for subject in subjects:
                for since, load in loads[subject]:
                    use = np.where(times >= since, load.at(times, size), use)
            return use

        query = "SELECT subject, since, until FROM faults WHERE kind IN (?, ?)"
        gaps = self._sql(query, Fault.HOST_DOWN.value, Fault.NO_SAMPLES.value)

        def measured(use: np.ndarray, *subjects: str) -> np.ndarray:
            for subject, since, until in gaps:
                if subject in (ANY, *subjects):
                    use = np.where((times >= since) & (times < until), np.nan, use)
            return use

        sizes = {host.name: (host.cpus, host.memory_mb) for host in self.hosts()}
        hosts = {name: demand(IDLE_HOST, [name], size)[:2] for name, size in sizes.items()}
        servers: dict[str, np.ndarray] = {}
        for server, host, since, until, vcpus, memory_mb in self._sql("SELECT * FROM stays"):
            there = (times >= since) & (times < until)
            if host in hosts and there.any():
                use = demand(IDLE_SERVER, [ANY, server], (vcpus, memory_mb))
                hosts[host] += np.where(there, np.nan_to_num(use[::2]), 0.0)
                earlier = servers.get(server, np.nan)
                servers[server] = np.where(there, measured(use, server, host), earlier)
        for name, size in sizes.items():
            hosts[name] = measured(np.minimum(hosts[name], np.c_[list(size)]), name)
        in_guests = {server: use[:2] for server, use in servers.items()}
        return Measurements(hosts, in_guests, {server: use[2] for server, use in servers.items()})

    def _loads(self) -> dict[str, list[tuple[float, Load]]]:
        loads = defaultdict(list)
        for subject, since, load in self._sql("SELECT * FROM loads ORDER BY rowid"):
            loads[subject].append((since, msgspec.json.decode(load, type=Load)))
        return loads

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.folder / "world.sqlite", timeout=60, isolation_level=None)

    def _sql(self, query: str, *values: object) -> list[Any]:
        with contextlib.closing(self._connect()) as database:
            database.execute("PRAGMA synchronous = OFF")
            return database.execute(query, values).fetchall()

    def _insert(self, table: str, *values: object) -> None:
        self._sql(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", *values)


def _trace(shares: Shares) -> list[float | None]:
    trace = np.atleast_1d(np.array(shares, float))
    if trace.ndim != 1 or not trace.size or (trace < 0).any() or (trace > 1).any():
        raise SandboxError(f"A load is a share from 0 to 1, or a list of them, not {shares}.")
    return trace.tolist()
