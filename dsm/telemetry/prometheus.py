"""Read the whole cloud from Prometheus, in one query a meter unless the reply is too large."""

import collections
import math
import re
import statistics
from collections.abc import Sequence
from datetime import timedelta

import msgspec
import numpy as np
from keystoneauth1.http_basic import HTTPBasicAuth
from keystoneauth1.session import Session
from oslo_config import cfg

from dsm.core.errors import InvalidInput
from dsm.core.model.records import Host
from dsm.core.model.usage import Floats, Mask
from dsm.telemetry import connection, grid, promql
from dsm.telemetry.base import Reading, Window
from dsm.telemetry.connection import Connection, ErrorReply
from dsm.telemetry.names import by_label, match_hosts, name_series
from dsm.telemetry.store import POLLING_INTERVAL_S, Meter, Store, check_single

SAMPLES_A_REPLY = 4_200_000  # About 130 MB of JSON.
FIRST_SLICE = 420  # Samples a series, before a reply has shown how many series there are.
SURVEY_S = 3600  # How far back DSM looks to learn how a cloud is measured, and how often.
SERVERS_SURVEYED = 15

_TOO_LARGE = re.compile("too many samples|search.max(Samples|Points)|not enough memory")
_PLAIN_ID = re.compile(r"[\w-]+", re.ASCII).fullmatch  # It can mean nothing else in a query.

Labels = dict[str, str]


class _Series(msgspec.Struct):
    metric: Labels
    # Left as text, since Python's objects for a whole reply would take gigabytes.
    values: msgspec.Raw = msgspec.Raw()
    value: tuple[float, str] = (0, "NaN")

    def samples(self) -> Floats:
        """The times, and the values."""
        return np.fromstring(bytes(self.values).translate(None, b'[]"'), sep=",").reshape(-1, 2).T


class _Data(msgspec.Struct):
    result: list[_Series]


class _Reply(msgspec.Struct):
    data: _Data


class Prometheus(Store):
    watcher_group = "prometheus_client"

    def __init__(self, conf: cfg.ConfigOpts, keystone: Session | None = None) -> None:
        super().__init__(conf, keystone)
        server_label = self.of_watcher("instance_uuid_label") or "resource"
        if self.settings.server_metrics == "libvirt":
            server_label = "instance_id"
        self.labels = {
            "host": self.settings.host_label or self.of_watcher("fqdn_label") or "fqdn",
            "server": self.settings.server_label or server_label,
        }
        self.shortest_range_s = 2.5 * self.settings.scrape_interval  # A rate needs two samples.
        self._polling = 0.0, -math.inf  # Ceilometer's interval, and when it was found.
        self._cpus: dict[str, float] = {}  # By Prometheus's name for a host.

    def connect(self, keystone: Session | None) -> Connection:
        if self.settings.url:
            return connection.direct(self.conf, "Prometheus", self.settings.url)
        if not (host := self.of_watcher("host")):
            raise InvalidInput(
                "DSM does not know where Prometheus is. Set [dsm_telemetry] url, or give the "
                "`dsm` command --telemetry."
            )
        user, password, cafile = map(self.of_watcher, ("username", "password", "cafile"))
        host = f"[{host}]" if ":" in host else host
        return connection.direct(
            self.conf,
            "Prometheus",
            f"{'https' if cafile else 'http'}://{host}:{self.of_watcher('port')}",
            auth=HTTPBasicAuth(username=user, password=password) if user and password else None,
            verify=cafile,
            certfile=self.of_watcher("certfile"),
            keyfile=self.of_watcher("keyfile"),
        )

    def default_meters(self) -> dict[str, Meter]:
        return promql.HOST_METERS | promql.SERVER_METERS[self.settings.server_metrics]

    def own_meter(self, name: str, query: str) -> Meter:
        if "[<range>]" not in query:
            raise InvalidInput(
                f"[dsm_telemetry] {name}_query would read stale samples. End each selector in "
                "[<range>], as in last_over_time(name[<range>])."
            )
        return Meter(query)

    def readings(self) -> dict[str, Reading]:
        queries = {name: self.meters[name].query for name in ("host_cpu", "host_memory")}
        query = promql.together(queries | promql.READINGS, "dsm")
        found = self._at(query, "host", self.shortest_range_s)
        named = self._hosts_in([series.metric for series in found], found)
        return {name: self._reading([found[n] for n in numbers]) for name, numbers in named.items()}

    def _reading(self, found: list[_Series]) -> Reading:
        samples = collections.defaultdict(list)
        for series in found:
            if 0 <= (value := float(series.value[1])) < math.inf:
                samples[series.metric["dsm"]].append(value)
        values = collections.defaultdict(lambda: math.nan, {k: max(v) for k, v in samples.items()})
        if self.meters["host_cpu"].per_cpu:
            values["host_cpu"] /= values["cpus"]

        def share(*names: str) -> float:
            return max((min(values[n], 1) for n in names if values[n] <= 1.05), default=math.nan)

        return Reading(
            age_s=min(samples["age_s"], default=self.shortest_range_s),
            cpu_share=share("host_cpu"),
            memory_used_mb=values["host_memory"],
            memory_total_mb=values["total_mb"],
            disk_share=share("disk_share"),
            network_share=share("receive_share", "transmit_share"),
            cpus=values["cpus"],
        )

    def polling_interval(self, window: Window) -> float:
        """As set, or else as a few servers' counters show it."""
        if self.settings.polling_interval:
            return self.settings.polling_interval
        end, label = window.end.timestamp(), self.labels["server"]
        if abs(end - self._polling[1]) > SURVEY_S:
            moving = self._at("changes(ceilometer_cpu[<range>]) > 1", "server", 2 * SURVEY_S, end)
            ids = sorted(filter(_PLAIN_ID, by_label([series.metric for series in moving], label)))
            few = "|".join(ids[:: len(ids) // SERVERS_SURVEYED + 1])
            query = f'ceilometer_cpu{{<label>=~"{few}"}}[<range>]'
            counters = self._at(query, "server", 2 * SURVEY_S, end) if ids else []
            periods = [grid.polling_interval(*series.samples()) for series in counters]
            if not any(periods):
                return POLLING_INTERVAL_S
            self._polling = statistics.median_low(filter(None, periods)), end
        return self._polling[0]

    def cpu_counts(self, hosts: Sequence[Host], measured: Mask, window: Window) -> Floats:
        def known() -> Floats:
            aliases = match_hosts((host.name for host in hosts), self._cpus)
            return np.array([self._cpus.get(aliases.get(host.name, ""), np.nan) for host in hosts])

        # Counting reads a series for each CPU, so it is done only when a count is in doubt.
        if (measured & ~(known() >= [host.cpus for host in hosts])).any():
            self._count_cpus(window.end.timestamp())
        return known()

    def _count_cpus(self, end: float) -> float:
        """Remember each host's, and return how many there are in all."""
        found = self._at(promql.CPU_COUNT, "host", SURVEY_S, end)
        counts = np.array([float(series.value[1]) for series in found])
        unames = self._at(promql.UNAME, "host", SURVEY_S, end)
        named = self._hosts_in([series.metric for series in found], unames)
        self._cpus = {name: counts[numbers].max() for name, numbers in named.items()}
        return counts.sum()

    def _hosts_in(self, found: list[Labels], unames: list[_Series]) -> dict[str, list[int]]:
        nodenames = {
            series.metric.get("instance"): {"nodename": series.metric["nodename"]}
            for series in unames
            if "nodename" in series.metric
        }
        labelled = [nodenames.get(labels.get("instance", ""), {}) | labels for labels in found]
        return name_series(labelled, self.labels["host"])

    def series(self, query: str, window: Window) -> Floats:
        # An operator's query cannot be shifted, so its history lies on Prometheus's own grid,
        # within half an interval of the window's. The newest sample is exact.
        step_ms = round(window.interval * 1000)
        end_ms = round(window.end.timestamp() / window.interval) * step_ms
        try:
            history = self._history(query, end_ms - step_ms, step_ms, max(window.samples - 1, 1))
            newest = self._query(f"({query}\n)", window.end.timestamp())
        except ErrorReply as error:
            if error.status in (400, 422):
                raise InvalidInput(f"The query `{query}` is not valid. {error}") from None
            raise
        # A restarted exporter may bring new labels, which is still one series at a time.
        check_single(query, max(len(newest), int(np.isfinite(history[1]).sum(axis=0).max())))
        past = np.fmax.reduce(history[1], initial=np.nan)
        now = float(newest[0].value[1]) if newest else np.nan
        return grid.amounts(np.append(past, now)[-window.samples :])

    def fetch(self, meter: Meter, owner: str, names: Sequence[str], window: Window) -> Floats:
        """Go back through the window in slices that both sides can hold."""
        last, span_s = window.end.timestamp(), window.samples * window.interval
        series, unames = len(names), []
        if owner == "host":
            unames = self._at(promql.UNAME, owner, max(span_s, self.shortest_range_s), last)
        if meter.per_cpu and span_s > 2 * SURVEY_S:
            # Prometheus holds each CPU's rates before it adds them up.
            series = max(series, int(self._count_cpus(last)))
        matrix = np.full((len(names), window.samples), np.nan)
        stop, most = window.samples, window.samples
        length = min(FIRST_SLICE, SAMPLES_A_REPLY // series)
        while stop > 0:
            length = max(1, min(length, most, stop))
            end = window.end - timedelta(seconds=(window.samples - stop) * window.interval)
            try:
                found, samples = self._slice(meter, owner, Window(end, window.interval, length))
            except ErrorReply as error:
                if length == 1 or not _TOO_LARGE.search(str(error)):
                    raise
                most = (length + 1) // 2
                continue
            if owner == "host":
                named = self._hosts_in(found, unames)
                named = {host: named[alias] for host, alias in match_hosts(names, named).items()}
            else:
                named = by_label(found, self.labels[owner])
            for row, name in zip(matrix[:, stop - length : stop], names, strict=True):
                if numbers := named.get(name):
                    first, *others = numbers
                    merged = grid.last_changed(samples[numbers]) if others else samples[first]
                    row[:] = merged[-length:]
            stop -= length
            length = SAMPLES_A_REPLY // max(len(found), series)
        return matrix

    def _slice(self, meter: Meter, owner: str, window: Window) -> tuple[list[Labels], Floats]:
        # A subquery's moments are multiples of its step. To end on the window's last moment,
        # ask for the next multiple, and set every selector back by the difference.
        step_ms, end_ms = round(window.interval * 1000), round(window.end.timestamp() * 1000)
        offset_ms = -end_ms % step_ms
        range_s = max(window.interval, self.shortest_range_s)
        query = promql.filled(meter.query, self.labels[owner], range_s, offset_ms)
        # Hosts' series do not move, and each further sample of all their CPUs is dear.
        length = window.samples + (0 if meter.per_cpu else grid.LEAD)
        found, samples = self._history(query, end_ms + offset_ms, step_ms, length)
        if meter.counter:
            return found, grid.rates(samples, window.interval)
        return found, grid.amounts(samples)

    def _history(
        self, query: str, end_ms: int, step_ms: int, length: int
    ) -> tuple[list[Labels], Floats]:
        found = self._query(promql.over_time(query, step_ms, length), end_ms / 1000)
        matrix = np.full((len(found), length + 1), np.nan)
        if each := [series.samples() for series in found]:
            times, values = np.concatenate(each, axis=1)
            rows = np.repeat(np.arange(len(each)), [one.shape[1] for one in each])
            matrix[rows, np.rint((times * 1000 - end_ms) / step_ms).astype(int) - 1] = values
        return [series.metric for series in found], matrix[:, 1:]

    def _at(
        self, query: str, owner: str, range_s: float, time: float | None = None
    ) -> list[_Series]:
        return self._query(promql.filled(query, self.labels[owner], range_s), time)

    def _query(self, query: str, time: float | None = None) -> list[_Series]:
        params = {"query": query, "time": time and f"{time:.3f}"}
        return self.connection.call("GET", "/api/v1/query", _Reply, params=params).data.result
