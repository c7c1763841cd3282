"""`dsm_scale`."""

import math
import uuid
from datetime import datetime, timedelta
from statistics import fmean
from typing import Annotated, Any

import msgspec

from dsm.core.model.plan import Note, Plan, Start, Step, Stop
from dsm.core.model.snapshot import Snapshot
from dsm.core.strategies.scale.figures import predict
from dsm.core.strategies.scale.parameters import ScaleParameters
from dsm.core.strategies.scale.strategy import HISTORY_S
from dsm.openstack.inventory import Inventory
from dsm.openstack.scaling.definition import Definition
from dsm.openstack.scaling.services import snapshot_with_services
from dsm.telemetry.base import Window
from dsm_watcher import connection
from dsm_watcher.goal import Goal, Indicator
from dsm_watcher.scope import OUT_OF_SCOPE, Scope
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


class AuditParameters(ScaleParameters, frozen=True, kw_only=True):
    services: Annotated[
        list[Definition], msgspec.Meta(min_length=1, description="The services to scale.")
    ]

    def __post_init__(self) -> None:
        if len({service.name for service in self.services}) < len(self.services):
            raise ValueError("Two services have the same name")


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
    MIRRORED = True  # The members themselves are read afresh.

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
        scope, services = Scope(self.audit_scope), self.parameters.services
        self._services = {
            service.name: service
            for service in services
            if scope.has_server(
                {"id": service.name, "tenant_id": service.project, "metadata": service.metadata}
            )
        }
        snapshot, self._notes = snapshot_with_services(
            connection.cloud(),
            inventory,
            connection.telemetry(),
            window,
            list(self._services.values()),
            lambda server: None if scope.has_server(server) else OUT_OF_SCOPE,
        )
        self._notes += [
            Note(service.name, f"It is not scaled, since {OUT_OF_SCOPE}.")
            for service in services
            if service.name not in self._services
        ]
        return snapshot

    def decide(self, snapshot: Snapshot) -> Plan:
        plan = super().decide(snapshot)
        plan.notes[:0] = self._notes
        self._before = predict(snapshot, Plan(), self.core_parameters)
        self._after = predict(snapshot, plan, self.core_parameters)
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
        anywhere = not any(host.excluded for host in snapshot.hosts)
        return {**common, "token": uuid.uuid4().hex, "anywhere": anywhere}


def _match_by_pattern(schema: dict[str, Any]) -> None:
    """Watcher checks `properties` once for each pair of them, which takes minutes when nested."""
    for choice in schema.get("anyOf", ()):
        _match_by_pattern(choice)
    for name, field in schema.pop("properties", {}).items():
        schema.setdefault("patternProperties", {})[f"^{name}$"] = field
        _match_by_pattern(field)
