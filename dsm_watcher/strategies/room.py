"""`dsm_evacuate` and `dsm_make_room`."""

import itertools
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from dsm.core.model.plan import Migrate, Plan, Step, Wake
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Room
from dsm.core.strategies.evacuate import EvacuateParameters
from dsm.core.waves import plan_waves
from dsm.openstack.inventory import Inventory
from dsm.telemetry.base import Window
from dsm_watcher import connection
from dsm_watcher.goal import Goal, Indicator
from dsm_watcher.strategies.base import Strategy

_COSTS = [
    Indicator("moves", "Servers that the plan moves.", "servers", headline=True),
    Indicator("hosts_woken", "Parked hosts that the plan wakes.", "hosts"),
]


class EvacuateGoal(Goal):
    NAME = "dsm_evacuate"
    DISPLAY_NAME = "DSM: disable hosts and empty them"
    INDICATORS = [
        *_COSTS,
        Indicator("servers_left", "Servers that stay on those hosts.", "servers", headline=True),
    ]


class MakeRoomGoal(Goal):
    NAME = "dsm_make_room"
    DISPLAY_NAME = "DSM: free room for new servers"
    INDICATORS = [
        *_COSTS,
        Indicator("servers_fit", "1 if all fit after the plan, or else 0.", headline=True),
    ]


class EvacuateAuditParameters(EvacuateParameters, frozen=True, kw_only=True):
    waves: Annotated[
        int,
        Meta(
            ge=0,
            description="0 empties all the hosts at once. Otherwise the plan empties the first "
            "wave of them, and its first action lists up to this many waves.",
        ),
    ] = 0
    spare_hosts: Annotated[
        int, Meta(ge=0, le=10_000, description="How many more hosts may fail during a wave.")
    ] = 1
    wave_size: Annotated[
        Annotated[int, Meta(ge=1)] | None, Meta(description="The most hosts in a wave.")
    ] = None


class Evacuate(Strategy):
    """Disables hosts, and moves their servers elsewhere by load and by every rule."""

    GOAL = EvacuateGoal
    CORE = "evacuate"

    _waves: list[list[str]] | None = None

    @classmethod
    def parameter_type(cls) -> type[EvacuateAuditParameters]:
        return EvacuateAuditParameters

    def decide(self, snapshot: Snapshot) -> Plan:
        asked = self.parameters
        if not (asked.waves and asked.hosts):
            return super().decide(snapshot)
        waves = plan_waves(snapshot, self.core_parameters, asked.spare_hosts, asked.wave_size)
        listed = list(itertools.islice(waves, asked.waves))
        self._waves = [wave.hosts for wave in listed if wave.hosts]
        self.parameters = replace(asked, hosts=tuple(listed[0].hosts), prefer=listed[0].prefer)
        plan = super().decide(snapshot) if self._waves else Plan()
        plan.notes += listed[-1].blocked
        return plan

    def action_input(self, step: Step, snapshot: Snapshot) -> dict[str, Any]:
        return {"waves": self._waves} if self._waves and step.id == 0 else {}

    def indicators(self, snapshot: Snapshot, plan: Plan) -> dict[str, float]:
        moved, hosts = {move.server for move in plan.of(Migrate)}, set(self.parameters.hosts)
        left = [s for s in snapshot.servers if s.host in hosts and s.id not in moved]
        return _costs(plan) | {"servers_left": len(left)}


class MakeRoom(Strategy):
    """Moves the fewest servers that free room for new ones of a flavor or size."""

    GOAL = MakeRoomGoal
    CORE = "make_room"

    def observe(self, inventory: Inventory, window: Window) -> Snapshot:
        snapshot = super().observe(inventory, window)
        return inventory.with_flavors(snapshot, connection.cloud().compute)

    def indicators(self, snapshot: Snapshot, plan: Plan) -> dict[str, float]:
        codes = {note.reason.code for note in plan.notes}
        fit = Room.ROOM_ALREADY.code in codes or bool(plan.steps)
        return _costs(plan) | {"servers_fit": fit}


def _costs(plan: Plan) -> dict[str, float]:
    return {"moves": len(plan.of(Migrate)), "hosts_woken": len(plan.of(Wake))}
