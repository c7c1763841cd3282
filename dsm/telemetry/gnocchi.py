"""Read Ceilometer's measures from Gnocchi, many resources to a request."""

import math
from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Any

import msgspec
import numpy as np
from keystoneauth1.session import Session

from dsm.core.errors import InvalidInput, Unavailable
from dsm.core.model.usage import Floats, latest
from dsm.telemetry import connection, grid
from dsm.telemetry.base import Reading, Window
from dsm.telemetry.connection import Connection, ErrorReply
from dsm.telemetry.names import match_hosts
from dsm.telemetry.store import POLLING_INTERVAL_S, Meter, Store, check_single

MEASURES_A_REPLY = 1_000_000  # Gnocchi builds a reply from Python objects, so keep it modest.
SERVERS_A_REQUEST = 2_500
HOST_CPU = Meter("(metric compute.node.cpu.percent mean)", polled=True, scale=0.01)
HOST_IOWAIT = HOST_CPU._replace(query="(metric compute.node.cpu.iowait.percent mean)")

_Measures = list[tuple[datetime, float, float]]  # Start of the period, its length, the value.
_Named = dict[str, msgspec.Raw]


class _Resource(msgspec.Struct):
    id: str
    host_name: str = ""


class _Reply(msgspec.Struct):
    measures: dict[str, dict[str, _Named]] = {}  # By resource, metric and aggregation.
    references: list[_Resource] = []


class _LooseReply(msgspec.Struct):
    measures: dict[str, _Measures | dict[str, _Measures]]


class Gnocchi(Store):
    watcher_group = "gnocchi_client"

    @property
    def granularity_s(self) -> float:
        return self.settings.polling_interval or POLLING_INTERVAL_S

    def polling_interval(self, window: Window) -> float:
        return self.granularity_s

    def connect(self, keystone: Session | None) -> Connection:
        return connection.through_keystone(
            self.conf,
            "Gnocchi",
            keystone,
            service_type="metric",
            interface=self.of_watcher("endpoint_type") or "public",
            region_name=self.of_watcher("region_name"),
        )

    def default_meters(self) -> dict[str, Meter]:
        """Ceilometer does not measure a host's memory."""
        return {
            "host_cpu": HOST_CPU,
            "server_cpu": Meter("(metric cpu mean)", polled=True, counter=True, scale=1e-9),
            "server_memory": Meter("(metric memory.usage mean)", polled=True),
            "server_resident": Meter("(metric memory.resident mean)", polled=True),
        }

    def own_meter(self, name: str, query: str) -> Meter:
        return Meter(query, polled=True)

    def readings(self) -> dict[str, Reading]:
        period = self.granularity_s
        window = Window(datetime.now(timezone.utc), period, 3)
        meter = self.meters["host_cpu"]
        hosts = self._of_hosts(meter, window)
        shares, ages = latest(np.array(list(hosts.values())).reshape(-1, 3) * meter.scale)
        # A measure may be as old as the start of its period.
        ages_s = ages * period + window.end.timestamp() % period
        return {
            name: Reading(age_s, share, math.nan, math.nan, math.nan, math.nan)
            for name, share, age_s in zip(hosts, shares.tolist(), ages_s.tolist(), strict=True)
            if not math.isnan(share)
        }

    def series(self, query: str, window: Window) -> Floats:
        try:
            reply = self._aggregates({"operations": query}, window, _LooseReply)
        except ErrorReply as error:
            if error.status in (400, 404):
                raise InvalidInput(f"The query `{query}` is not valid. {error}") from None
            raise
        found = [
            measures
            for entry in reply.measures.values()
            for measures in (entry.values() if isinstance(entry, dict) else [entry])
        ]
        check_single(query, len(found))
        return grid.amounts(_at(self._periods(window), found[0] if found else []))

    def fetch(self, meter: Meter, owner: str, names: Sequence[str], window: Window) -> Floats:
        matrix = np.full((len(names), window.samples), np.nan)
        if owner == "host":
            hosts = self._of_hosts(meter, window)
            aliases = match_hosts(names, hosts)
            for row, name in zip(matrix, names, strict=True):
                row[:] = hosts[aliases[name]] if name in aliases else np.nan
            return matrix
        polls = window.samples * window.interval / self.granularity_s
        count = max(1, min(SERVERS_A_REQUEST, int(MEASURES_A_REPLY / polls)))
        for start in range(0, len(names), count):
            batch = names[start : start + count]
            found, _ = self._of_resources(meter, "instance", {"in": {"id": list(batch)}}, window)
            for row, name in zip(matrix[start:], batch, strict=False):
                row[:] = found.get(name, np.nan)
        return matrix

    def _of_hosts(self, meter: Meter, window: Window) -> dict[str, Floats]:
        found, resources = self._of_resources(meter, "nova_compute", {}, window)
        if meter is HOST_CPU:  # Nova counts the wait for a disk as use.
            waits, _ = self._of_resources(HOST_IOWAIT, "nova_compute", {}, window)
            for key in found.keys() & waits.keys():
                found[key] = (found[key] - np.nan_to_num(waits[key])).clip(0)
        hosts: dict[str, Floats] = {}
        for resource in resources:
            # Ceilometer stores the notification's publisher. A renamed node leaves two resources.
            name = resource.host_name.removeprefix("compute.")
            hosts[name] = np.fmax(hosts.get(name, np.nan), found.get(resource.id, np.nan))
        return hosts

    def _of_resources(
        self, meter: Meter, resource_type: str, search: dict[str, Any], window: Window
    ) -> tuple[dict[str, Floats], list[_Resource]]:
        wider = window._replace(samples=window.samples + grid.LEAD)
        body = {"operations": meter.query, "resource_type": resource_type, "search": search}
        try:
            reply = self._aggregates(body, wider, _Reply, details=resource_type != "instance")
        except ErrorReply as error:
            if "does not exist" in str(error):  # No resource has this metric yet.
                return {}, []
            raise
        periods = self._periods(wider)
        matrix = np.full((len(reply.measures), wider.samples), np.nan)
        for row, metrics in zip(matrix, reply.measures.values(), strict=True):
            for measures in (raw for by_method in metrics.values() for raw in by_method.values()):
                row[:] = _at(periods, msgspec.json.decode(measures, type=_Measures))
        if meter.counter:
            matrix[:, -1] = np.nan  # Its period is not over, so its mean is too low.
            matrix = grid.rates(matrix, window.interval)
        rows = grid.amounts(matrix)[:, grid.LEAD :]
        return dict(zip(reply.measures, rows, strict=True)), reply.references

    def _aggregates(self, body: Any, window: Window, shape: Any, details: bool = False) -> Any:
        period = self.granularity_s
        periods = self._periods(window)
        params = {"start": periods[0], "stop": periods[-1] + period, "granularity": f"{period:g}"}
        try:
            return self.connection.call(
                "POST", "/v1/aggregates", shape, params={**params, "details": details}, json=body
            )
        except ErrorReply as error:
            if "Granularities are missing" in str(error) or "at granularity" in str(error):
                raise Unavailable(
                    f"{self.connection.title} keeps no measures {period:g} s apart. Set "
                    "[dsm_telemetry] polling_interval to a granularity of the archive policy."
                ) from None
            raise

    def _periods(self, window: Window) -> Floats:
        """The start of the archive's period that each moment falls in."""
        period = self.granularity_s
        return grid.moments(window) // period * period


def _at(periods: Floats, measures: _Measures) -> Floats:
    values = {start.timestamp(): value for start, _, value in measures}
    return np.array([values.get(start, np.nan) for start in periods.tolist()])
