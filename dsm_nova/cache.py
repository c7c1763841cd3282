"""The hosts' latest readings, fetched in the background and shared by a scheduler's workers.

Nova forks its workers after it builds the filters. So the parent process does the fetching, into
memory that the workers inherit: each has every reading from its first request on, and the source
has one client for each scheduler.
"""

import mmap
import os
import struct
import threading
import time
import zlib
from collections.abc import Callable, Mapping
from typing import NamedTuple

import msgspec
import numpy as np
from oslo_log import log

from dsm.core.errors import DsmError
from dsm.core.model.usage import Floats
from dsm.core.placement import peaks
from dsm.telemetry.base import LoadSource, Reading

LOG = log.getLogger(__name__)

SHARED_BYTES = 64 << 20  # Enough for 200,000 hosts. Untouched pages cost nothing.
READING_WAIT_S = 5
_HEADER = struct.Struct("II")  # The checksum and the length of what follows.
_NO_PEAK = np.full(3, np.nan)


class HostSamples(NamedTuple):
    """A column for each name, and a last one, all NaN, for the hosts that have none."""

    names: list[str]
    taken_at: Floats  # By `time.monotonic`, which the processes of a machine share.
    shares: Floats  # A row for each meter.
    cpu_peak: Floats
    cpus: Floats  # How many the CPU's share is of.


class LoadCache:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self._shared = mmap.mmap(-1, SHARED_BYTES)
        self._checksum: int | None = None
        self._peaks: dict[str, Floats] = {}
        self._reading = threading.Lock()
        self.publish({})
        self.samples()

    def follow(self, source: LoadSource, interval_s: float) -> None:
        _keep_forks_out_of(self._reading)
        tried = threading.Event()
        threading.Thread(
            target=self._refresh, args=(source, interval_s, tried), name="dsm-load", daemon=True
        ).start()
        tried.wait(READING_WAIT_S)

    def publish(self, readings: Mapping[str, Reading]) -> None:
        names = sorted(readings)
        table = np.array([*(readings[name] for name in names), [np.nan] * len(Reading._fields)]).T
        age_s, cpu, used_mb, total_mb, disk, network, cpus = table
        with np.errstate(all="ignore"):
            shares = np.array([cpu, used_mb / total_mb, disk, network])
        shares = np.where(np.isfinite(shares) & (shares >= 0), np.minimum(shares, 1), np.nan)
        taken_at = self.clock() - np.maximum(age_s, 0)
        known = np.array([*(self._peaks.get(name, _NO_PEAK) for name in names), _NO_PEAK])
        state = peaks.advance(known.T, shares[0], taken_at)
        self._peaks = dict(zip(names, state.T, strict=False))
        rows = np.vstack([taken_at, shares, state[-1], cpus])
        payload = msgspec.msgpack.encode((names, rows.tobytes()))
        self._shared[_HEADER.size : _HEADER.size + len(payload)] = payload
        self._shared[: _HEADER.size] = _HEADER.pack(zlib.crc32(payload), len(payload))

    def samples(self) -> HostSamples:
        """Never waits: while the parent is writing, the checksum fails and the last ones serve."""
        checksum, length = _HEADER.unpack_from(self._shared)
        if checksum != self._checksum:
            payload = self._shared[_HEADER.size : _HEADER.size + length]
            if zlib.crc32(payload) == checksum:
                names, raw = msgspec.msgpack.decode(payload)
                rows = np.frombuffer(raw).reshape(-1, len(names) + 1)
                self._checksum = checksum
                self._samples = HostSamples(names, rows[0], rows[1:-2], rows[-2], rows[-1])
        return self._samples

    def _refresh(self, source: LoadSource, interval_s: float, tried: threading.Event) -> None:
        failing, hosts = False, None
        while True:
            try:
                with self._reading:
                    self.publish(readings := source.readings())
            except Exception as error:
                if not failing:
                    LOG.warning(
                        "Cannot read the hosts' load, so they will be judged by their allocations "
                        "once their samples are stale. %s",
                        error,
                        exc_info=not isinstance(error, DsmError),
                    )
                failing = True
            else:
                if failing or len(readings) != hosts:
                    LOG.info("Read the load of %d hosts.", len(readings))
                failing, hosts = False, len(readings)
            tried.set()
            time.sleep(interval_s)


def _keep_forks_out_of(reading: "threading.Lock") -> None:
    """A worker forked in mid-reading could inherit a library's lock that nobody will release.

    A reading that outlasts the wait is stuck on its socket, and holds no such lock.
    """
    held: list[bool] = []

    def hold() -> None:
        held.append(reading.acquire(timeout=READING_WAIT_S))

    def let_go() -> None:
        if held.pop():
            reading.release()

    os.register_at_fork(before=hold, after_in_parent=let_go, after_in_child=let_go)
