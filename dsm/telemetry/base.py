"""What DSM asks of a source of measurements."""

import abc
import math
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from oslo_config import cfg

from dsm.core.model.records import Host, Server
from dsm.core.model.usage import Floats, Usage


class Window(NamedTuple):
    """`samples` moments, `interval` seconds apart, the last one at `end`."""

    end: datetime
    interval: float
    samples: int

    def last(self, samples: int) -> "Window":
        return self._replace(samples=min(self.samples, samples))


class Reading(NamedTuple):
    """The newest sample of one host. What is not measured is NaN."""

    age_s: float  # By the reader's or the store's clock, never the compute node's.
    cpu_share: float
    memory_used_mb: float  # Total less available, less the free pages of a huge-page pool.
    memory_total_mb: float
    disk_share: float  # Time that the busiest disk was busy.
    network_share: float
    cpus: float = math.nan  # How many CPUs `cpu_share` is a share of.


class LoadSource(abc.ABC):
    """Feeds the scheduler. It raises `Unavailable` when it cannot answer."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self.conf = conf

    @abc.abstractmethod
    def readings(self) -> dict[str, Reading]:
        """Every host that the source knows, under the source's own name for it."""


class Telemetry(LoadSource):
    """A source with history, which feeds the strategies too."""

    averaged = False  # Whether a sample of CPU is the mean of its interval, or of one instant.

    @abc.abstractmethod
    def host_use(self, hosts: Sequence[Host], window: Window) -> Usage:
        """CPU is the busy cores among those that Nova gives to servers, shared or dedicated."""

    @abc.abstractmethod
    def server_use(self, servers: Sequence[Server], window: Window) -> Usage: ...

    def resident(self, servers: Sequence[Server], window: Window) -> Floats | None:
        """The MB that each server holds on its host, or None if the source does not measure it."""
        return None

    @abc.abstractmethod
    def series(self, query: str, window: Window) -> Floats:
        """The one series that an operator's query gives, such as a request rate."""
