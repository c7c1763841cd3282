"""`dsm_rightsize`."""

import dataclasses
import math
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from dsm.core.allocations import Allocations
from dsm.core.model.plan import Plan, Resize, Step
from dsm.core.model.records import Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.strategies.rightsize import month
from dsm.core.strategies.rightsize.gains import gains
from dsm.core.strategies.rightsize.resize import peers
from dsm.openstack.flavors import flavor_of, with_flavors
from dsm.openstack.inventory import Inventory
from dsm.telemetry.base import Window
from dsm_watcher import connection
from dsm_watcher.goal import Goal, Indicator
from dsm_watcher.options import CONF
from dsm_watcher.strategies.base import Strategy
from dsm_watcher.verdict import awaits_verdict, has_opted_in, why_unconfirmed

# However short the configured interval, a week is not fetched in finer samples than these.
WEEK_SAMPLES, WEEK_INTERVAL_S = 2016, 300


class RightsizeGoal(Goal):
    NAME = "dsm_rightsize"
    DISPLAY_NAME = "DSM: give back what servers reserve and never use"
    INDICATORS = [
        Indicator("oversized_servers", "Servers that should shrink.", "servers"),
        Indicator("starved_servers", "Servers that should grow.", "servers"),
        Indicator("ratios_changed", "Allocation ratios that the plan sets.", "ratios"),
        Indicator("vcpus_freed", "vCPUs that the whole plan frees, net.", "vCPUs", headline=True),
        Indicator("memory_freed", "Memory that the whole plan frees, net.", "MB", headline=True),
    ]


class Rightsize(Strategy):
    """Recommends a flavor for each server, or reclaims idle allocations on their hosts."""

    GOAL = RightsizeGoal
    CORE = "rightsize"

    def window(self, now: datetime) -> Window:
        history_s = self.parameters.history_s
        interval = max(CONF.dsm.sample_interval, min(history_s // WEEK_SAMPLES, WEEK_INTERVAL_S))
        return Window(now, interval, math.ceil(history_s / interval))

    def observe(self, inventory: Inventory, window: Window) -> Snapshot:
        if self.parameters.method == "reclaim":
            return inventory.measure(connection.telemetry(), window)
        if self.parameters.method == "restore":  # The way back must work without telemetry.
            return inventory.snapshot(window)

        self._documents = inventory.documents
        inventory.servers = list(map(self._with_consent, inventory.servers))
        use = connection.telemetry().server_use(inventory.servers, window)
        snapshot = inventory.snapshot(window, server_use=use)
        self._allocations = Allocations(snapshot)
        snapshot = with_flavors(snapshot, inventory.documents, connection.cloud().compute)
        if shrinking := month.about_to_shrink(snapshot, self.core_parameters):
            longer = window._replace(samples=math.ceil(month.MONTH_S / window.interval))
            use = connection.telemetry().server_use(shrinking, longer)
            snapshot = month.with_month(snapshot, shrinking, use, self.core_parameters)
        return snapshot

    def indicators(self, snapshot: Snapshot, plan: Plan) -> dict[str, float]:
        return dataclasses.asdict(gains(snapshot, self.core_parameters))

    def action_input(self, step: Step, snapshot: Snapshot) -> dict[str, Any]:
        if not isinstance(step, Resize):
            return {}
        return {
            "previous_flavor": flavor_of(self._documents[step.server]).name,
            "peers": peers(self._allocations, step.server),
            "scope": self.audit_scope or [],
        }

    def _with_consent(self, server: Server) -> Server:
        document = self._documents[server.id]
        if awaits_verdict(document) and server.resizable:
            why = why_unconfirmed(document, self.audit_scope)
            server = replace(server, resize_confirmable=not why, why_kept=why)
        return replace(server, resize_opted_in=has_opted_in(document))
