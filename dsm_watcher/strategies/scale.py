"""`dsm_scale`."""

import collections
import dataclasses
import math
import uuid
from datetime import datetime, timedelta, timezone
from statistics import fmean
from typing import Any

import msgspec

from dsm.core.limits import Limits
from dsm.core.model.plan import Plan, Start, Step, Stop
from dsm.core.model.snapshot import Snapshot
from dsm.core.strategies.scale.prediction import predict
from dsm.core.strategies.scale.strategy import HISTORY_S
from dsm.openstack.inventory import Inventory
from dsm.openstack.scaling.definition import AuditParameters
from dsm.openstack.scaling.services import snapshot_with_services
from dsm.openstack.scope import Scope
from dsm.telemetry.base import Window
from dsm_watcher import connection, history
from dsm_watcher.goal import Goal, Indicator
from dsm_watcher.strategies.base import Strategy

USUAL_INTERVAL_S, LONGEST_INTERVAL_S = 60, 300
STOP_LIFETIME = timedelta(minutes=10)
UNKNOWN = -1  # An indicator can only be a number.

# Each of the core's figures: its meaning, its unit, how services combine, and its scale.
_FIGURES: dict[str, tuple[str, str | None, Any, int]] = {
    "response_time": ("Predicted mean response time of the slowest service", "ms", max, 1000),
    "rejection": ("Predicted share of requests rejected, in the worst service", "%", max, 100),
    "members": ("Members serving or on the way, in all services", "servers", sum, 1),
    "density": ("Uc, members for each host used, as a mean over services", None, fmean, 1),
    "outage": ("Bs, the chance that all its hosts fail, in the worst service", "%", max, 100),
}


class ScaleGoal(Goal):
    NAME = "dsm_scale"
    DISPLAY_NAME = "DSM: scale services to a response-time goal"
    INDICATORS = [
        Indicator(f"{name}_{when}", f"{meaning}, {when} the plan.", unit, name == "members")
        for name, (meaning, unit, _, _) in _FIGURES.items()
        for when in ("before", "after")
    ]


class Scale(Strategy):
    """Starts and stops the members of services, so that each holds its response time."""

    GOAL = ScaleGoal
    CORE = "scale"
    CACHES_LISTS = True  # The members themselves are read afresh.

    @classmethod
    def parameter_type(cls) -> type[AuditParameters]:
        return AuditParameters

    @classmethod
    def get_schema(cls) -> dict[str, Any]:
        schema = super().get_schema()
        _match_by_pattern(schema["properties"]["services"]["items"])
        return schema

    def window(self, now: datetime) -> Window:
        """The forecast reaches one sample past a boot, so samples keep the audit's own pace."""
        pace = self.audit.interval or ""  # Or a cron line.
        interval = int(pace) if pace.isdecimal() else USUAL_INTERVAL_S
        interval = min(max(interval, 1), LONGEST_INTERVAL_S)
        return Window(now, interval, math.ceil(HISTORY_S / interval))

    def observe(self, inventory: Inventory, window: Window) -> Snapshot:
        self._services = {service.name: service for service in self.parameters.services}
        in_scope = Scope(self.audit_scope).has_server
        return snapshot_with_services(
            connection.cloud(), inventory, connection.telemetry(), window, self.parameters, in_scope
        )

    def with_services(self, snapshot: Snapshot, inventory: Inventory) -> Snapshot:
        """It has its own already, and adds when their members were stopped."""
        stops = collections.defaultdict(list)
        for action in history.recent_actions(snapshot.time):
            if action.action_type == "dsm_stop" and action.state == "SUCCEEDED":
                service = action.input_parameters["definition"]
                time = action.updated_at.replace(tzinfo=timezone.utc)
                stops[service["project"], service["name"]].append(time)
        services = [
            msgspec.structs.replace(
                one, stops=tuple(stops[self._services[one.name].project, one.name])
            )
            for one in snapshot.services
        ]
        return dataclasses.replace(snapshot, services=services)

    def decide(self, snapshot: Snapshot) -> Plan:
        plan = super().decide(snapshot)
        self._before = predict(snapshot, Plan(), self.core_parameters)
        self._after = predict(snapshot, plan, self.core_parameters)
        self._anywhere = nova_may_choose(snapshot)
        return plan

    def indicators(self, snapshot: Snapshot, plan: Plan) -> dict[str, float]:
        values = {}
        for when, services in (("before", self._before), ("after", self._after)):
            for name, (_, _, combine, scale) in _FIGURES.items():
                known = [v for one in services.values() if (v := getattr(one, name)) is not None]
                values[f"{name}_{when}"] = scale * combine(known) if known else UNKNOWN
        return values

    def action_input(self, step: Step, snapshot: Snapshot) -> dict[str, Any]:
        if not isinstance(step, Start | Stop):
            return {}
        common = {
            "definition": msgspec.json.decode(msgspec.json.encode(self._services[step.service])),
            "members": self._after[step.service].members,
        }
        if isinstance(step, Stop):
            return {**common, "expires": (snapshot.time + STOP_LIFETIME).isoformat()}
        return {**common, "token": uuid.uuid4().hex, "anywhere": self._anywhere}


def nova_may_choose(snapshot: Snapshot) -> bool:
    """Its scheduler knows nothing of an audit's scope, of opt-outs or of pauses."""
    limits = Limits.of(snapshot)
    return not any(host.excluded or limits.is_off_limits(host.name) for host in snapshot.hosts)


def _match_by_pattern(schema: dict[str, Any]) -> None:
    """Watcher checks `properties` once for each pair of them, which takes minutes when nested."""
    for choice in schema.get("anyOf", ()):
        _match_by_pattern(choice)
    for name, field in schema.pop("properties", {}).items():
        schema.setdefault("patternProperties", {})[f"^{name}$"] = field
        _match_by_pattern(field)
