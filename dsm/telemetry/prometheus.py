"""Read the whole cloud from Prometheus, in one query a meter unless the reply is too large."""

import collections
import math
from collections.abc import Sequence
from datetime import timedelta

import msgspec
import numpy as np
from keystoneauth1.session import Session
from oslo_config import cfg

from dsm.core.errors import InvalidInput
from dsm.core.model.usage import Floats
from dsm.telemetry import connection, grid, options, promql
from dsm.telemetry.base import Reading, Window
from dsm.telemetry.connection import Connection, Refused
from dsm.telemetry.names import match_hosts
from dsm.telemetry.store import Meter, Store, check_single

SAMPLES_A_REPLY = 4_200_000  # About 130 MB of JSON.
FIRST_SLICE = 420  # Samples a series, before a reply has shown how many series there are.


class _Series(msgspec.Struct):
    metric: dict[str, str]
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

    def of_watcher(self, name: str) -> str | None:
        return options.of_watcher(self.conf, self.watcher_group, name)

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
            auth=connection.basic_auth(user, password) if user and password else None,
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
        label = self.labels["host"]
        queries = {name: self.meters[name].query for name in promql.HOST_METERS} | promql.READINGS
        if self.settings.host_memory_query:
            del queries["free_huge_pages_mb"]
        query = promql.filled(promql.together(queries, "dsm"), label, self.shortest_range_s)
        hosts: dict[str, dict[str, float]] = collections.defaultdict(dict)
        for series in self._query(query):
            if label in series.metric and 0 <= (value := float(series.value[1])) < math.inf:
                hosts[series.metric[label]][series.metric["dsm"]] = value
        return {name: self._reading(values) for name, values in hosts.items()}

    def _reading(self, values: dict[str, float]) -> Reading:
        def share(*names: str) -> float:
            shares = [min(values[name], 1) for name in names if values.get(name, 2) <= 1.05]
            return max(shares, default=math.nan)

        return Reading(
            age_s=values.get("age_s", self.shortest_range_s),
            cpu_share=share("host_cpu"),
            memory_used_mb=values.get("host_memory", math.nan)
            - values.get("free_huge_pages_mb", 0),
            memory_total_mb=values.get("total_mb", math.nan),
            disk_share=share("disk_share"),
            network_share=share("receive_share", "transmit_share"),
        )

    def series(self, query: str, window: Window) -> Floats:
        # An operator's query cannot be shifted, so its history lies on Prometheus's own grid,
        # within half an interval of the window's. The newest sample is exact.
        step_ms = round(window.interval * 1000)
        end_ms = round(window.end.timestamp() / window.interval) * step_ms
        try:
            history = self._history(query, end_ms - step_ms, step_ms, max(window.samples - 1, 1))
            newest = self._query(f"({query}\n)", window.end.timestamp())
        except Refused as error:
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
        matrix = np.full((len(names), window.samples), np.nan)
        stop, most = window.samples, window.samples
        length = min(FIRST_SLICE, SAMPLES_A_REPLY // len(names))
        while stop > 0:
            length = max(1, min(length, most, stop))
            end = window.end - timedelta(seconds=(window.samples - stop) * window.interval)
            try:
                known, samples = self._slice(meter, owner, Window(end, window.interval, length))
            except Refused as error:
                if length == 1 or "too many samples" not in str(error):
                    raise
                most = (length + 1) // 2
                continue
            _put_in_rows(matrix[:, stop - length : stop], names, owner, known, samples)
            stop -= length
            length = SAMPLES_A_REPLY // max(len(known), len(names))
        return matrix

    def _slice(self, meter: Meter, owner: str, window: Window) -> tuple[list[str], Floats]:
        # A subquery's moments are multiples of its step. To end on the window's last moment,
        # ask for the next multiple, and set every selector back by the difference.
        step_ms, end_ms = round(window.interval * 1000), round(window.end.timestamp() * 1000)
        offset_ms = -end_ms % step_ms
        range_s = max(window.interval, self.shortest_range_s)
        if meter.polled:
            range_s = self.settings.polling_interval
        label = self.labels[owner]
        query = promql.filled(meter.query, label, range_s, offset_ms)
        found, samples = self._history(
            query, end_ms + offset_ms, step_ms, window.samples + grid.LEAD
        )
        samples = grid.rates(samples, window.interval) if meter.counter else grid.amounts(samples)
        return [labels.get(label, "") for labels in found], samples

    def _history(
        self, query: str, end_ms: int, step_ms: int, length: int
    ) -> tuple[list[dict[str, str]], Floats]:
        found = self._query(promql.over_time(query, step_ms, length), end_ms / 1000)
        matrix = np.full((len(found), length), np.nan)
        for row, series in zip(matrix, found, strict=True):
            times, values = series.samples()
            row[np.rint((times * 1000 - end_ms) / step_ms).astype(int) - 1] = values
        return [series.metric for series in found], matrix

    def _query(self, query: str, time: float | None = None) -> list[_Series]:
        params = {"query": query, "time": time and f"{time:.3f}"}
        return self.connection.call("GET", "/api/v1/query", _Reply, params=params).data.result


def _put_in_rows(
    matrix: Floats, names: Sequence[str], owner: str, known: Sequence[str], samples: Floats
) -> None:
    series_of = collections.defaultdict(list)
    for number, name in enumerate(known):
        series_of[name].append(number)
    aliases = match_hosts(names, known) if owner == "host" else {name: name for name in names}
    for row, name in zip(matrix, names, strict=True):
        if numbers := series_of.get(aliases.get(name)):  # type: ignore[arg-type]
            merged = samples[numbers[0]] if len(numbers) == 1 else grid.liveliest(samples[numbers])
            row[:] = merged[grid.LEAD :]
