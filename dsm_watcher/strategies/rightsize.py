"""`dsm_rightsize`."""

import collections
import contextlib
import dataclasses
import math
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Any

from watcher import objects

from dsm.core.errors import InvalidInput
from dsm.core.plan import Plan, Resize, Step
from dsm.core.records import Group
from dsm.core.sizing.gains import gains
from dsm.core.snapshot import Snapshot
from dsm.core.usage import Usage
from dsm.openstack.api import NotFound
from dsm.openstack.flavors import flavor_of, with_flavors
from dsm.openstack.inventory import Inventory
from dsm.openstack.scaling.roster import Roster
from dsm.telemetry.base import Window
from dsm_watcher import connection
from dsm_watcher.goal import Goal, Indicator
from dsm_watcher.options import CONF
from dsm_watcher.strategies.base import Strategy
from dsm_watcher.strategies.scale import Scale, ScaleGoal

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
            return super().observe(inventory, window)
        hosts, servers = (Usage.unmeasured(len(x)) for x in (inventory.hosts, inventory.servers))
        if self.parameters.method == "restore":  # The way back must work without telemetry.
            return inventory.snapshot(window, hosts, servers)

        self._documents = inventory.documents
        inventory.groups += _services_as_groups(self.ctx)
        self._teams = collections.defaultdict(list)
        for group in inventory.groups:
            for member in group.members:
                self._teams[member].append(group.members)
        servers = connection.telemetry().server_use(inventory.servers, window)
        snapshot = inventory.snapshot(window, hosts, servers)
        return with_flavors(snapshot, inventory.documents, connection.cloud().compute)

    def indicators(self, snapshot: Snapshot, plan: Plan) -> dict[str, float]:
        return dataclasses.asdict(gains(snapshot, plan))

    def action_input(self, step: Step, snapshot: Snapshot, plan: Plan) -> dict[str, Any]:
        if not isinstance(step, Resize):
            return {}
        others = {member for team in self._teams[step.server] for member in team} - {step.server}
        known = (
            snapshot.servers[snapshot.server_index[m]] for m in others & self._documents.keys()
        )
        return {
            "previous_flavor": flavor_of(self._documents[step.server]).name,
            "peers": sorted(peer.id for peer in known if peer.state in ("active", "resized")),
        }

    def busy_hosts(self, step: Step, snapshot: Snapshot) -> Collection[str]:
        if not isinstance(step, Resize):
            return ()
        return (str(snapshot.servers[snapshot.server_index[step.server]].host),)


def _services_as_groups(context: Any) -> Iterator[Group]:
    """The services that running audits of `dsm_scale` declare."""
    running = {"strategy_name": ScaleGoal.NAME, "state__in": ("PENDING", "ONGOING", "SUSPENDED")}
    for audit in objects.Audit.list(context, filters=running):
        # Such an audit scales nothing, and says why itself.
        with contextlib.suppress(InvalidInput, NotFound):
            for service in Scale.parameter_type().parse(audit.parameters).services:
                roster = Roster(connection.cloud().compute, service)
                members = tuple(one["id"] for one in roster.members())
                yield Group(policy="soft-anti-affinity", members=members)
