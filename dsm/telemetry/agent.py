"""Reports from `dsm-agent`, fanned out to every scheduler over the cloud's message broker."""

import math
import socket
import threading
import time
from typing import Annotated, Any

import msgspec
import oslo_messaging
from msgspec import Meta
from oslo_config import cfg
from oslo_log import log
from oslo_messaging._metrics.client import oslo_messaging_metrics

from dsm.core.errors import Unavailable
from dsm.core.model.records import Positive, Size
from dsm.telemetry.base import LoadSource, Reading

LOG = log.getLogger(__name__)

EXCHANGE = "dsm_resources"
TOPIC = "dsm_awareness"
QUEUE_LIFE_S = 60  # RabbitMQ deletes a scheduler's queue this long after the scheduler has gone.
FORGET_AFTER_S = 3600
MAX_HOSTS = 100_000
SUBSCRIBE_WAIT_S = 4

Share = Annotated[float, Meta(ge=0, le=1)]
HostName = Annotated[str, Meta(min_length=1, max_length=255)]


class Report(msgspec.Struct, frozen=True):
    """It has no time, so a node's clock cannot matter. A later release may add fields."""

    cpu_share: Share
    memory_used_mb: Size
    memory_total_mb: Positive
    disk_share: Share | None = None
    network_share: Share | None = None
    cpus: Positive | None = None


Latest = dict[str, tuple[float, Report]]  # Each host's report, and when it came.


class Reporter:
    """The sending end."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        target = oslo_messaging.Target(exchange=EXCHANGE, topic=TOPIC, fanout=True)
        # A report that could not be sent is old. The next one takes its place.
        self._client = oslo_messaging.get_rpc_client(_transport(conf), target, retry=0)

    def send(self, host: str, report: Report) -> None:
        self._client.cast({}, "report", host=host, use=msgspec.to_builtins(report))


class Agent(LoadSource):
    """The receiving end. It subscribes when it is first read."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        super().__init__(conf)
        self._latest: Latest = {}
        self._server: Any = None
        self._subscribing: threading.Thread | None = None

    def readings(self) -> dict[str, Reading]:
        if self._server is None:
            if not (self._subscribing and self._subscribing.is_alive()):
                # oslo.messaging waits for the broker for as long as it takes.
                self._subscribing = threading.Thread(target=self._subscribe, daemon=True)
                self._subscribing.start()
            self._subscribing.join(SUBSCRIBE_WAIT_S)
        if self._server is None:
            raise Unavailable("The message broker has not answered. Check transport_url.")
        now, readings = time.monotonic(), {}
        for name, (received_at, report) in self._latest.copy().items():
            if now - received_at > FORGET_AFTER_S:
                del self._latest[name]
            else:
                values = (math.nan if v is None else v for v in msgspec.structs.astuple(report))
                readings[name] = Reading(now - received_at, *values)
        return readings

    def close(self) -> None:
        if self._server is not None:
            self._server.stop()
            self._server.wait()

    def _subscribe(self) -> None:
        target = oslo_messaging.Target(exchange=EXCHANGE, topic=TOPIC, server=socket.gethostname())
        server = oslo_messaging.get_rpc_server(
            _transport(self.conf), target, [_Endpoint(self._latest)]
        )
        server.start(override_pool_size=1)  # One thread keeps the reports in order.
        self._server = server


class _Endpoint:
    """Anyone on the broker may call an endpoint's public methods, so it has just one."""

    def __init__(self, latest: Latest) -> None:
        self._latest = latest
        self._complained_at = -math.inf

    def report(self, _context: Any, host: Any = None, use: Any = None, **_later: Any) -> None:
        now = time.monotonic()
        try:
            name, report = msgspec.convert((host, use), tuple[HostName, Report])
        except msgspec.ValidationError as error:
            if now - self._complained_at > FORGET_AFTER_S:
                self._complained_at = now
                LOG.warning("Ignoring malformed reports, such as from %.80r: %s", host, error)
            return
        if name in self._latest or len(self._latest) < MAX_HOSTS:
            self._latest[name] = now, report


def _transport(conf: cfg.ConfigOpts) -> Any:
    """Nova's broker, by a copy of Nova's settings, so that its own queues keep their lifetime."""
    own = cfg.ConfigOpts()
    # Nova 33's oslo.messaging reads these on each cast, but registers them only globally.
    own.register_opts(oslo_messaging_metrics, "oslo_messaging_metrics")
    own([], default_config_files=conf.config_file, default_config_dirs=conf.config_dir)
    transport = oslo_messaging.get_rpc_transport(own, oslo_messaging.TransportURL.parse(conf))
    if "oslo_messaging_rabbit" in own:
        own.set_override("rabbit_transient_queues_ttl", QUEUE_LIFE_S, "oslo_messaging_rabbit")
    return transport
