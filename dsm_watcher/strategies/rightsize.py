"""`dsm_rightsize`."""

import collections
import contextlib
import dataclasses
import math
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from typing import Any

from msgspec.structs import replace
from watcher import objects

from dsm.core.errors import InvalidInput
from dsm.core.model.plan import Note, Plan, Resize, Step
from dsm.core.model.records import Group, Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Usage
from dsm.core.strategies.rightsize.gains import gains
from dsm.openstack.api import Document, NotFound
from dsm.openstack.flavors import flavor_of, with_flavors
from dsm.openstack.inventory import Inventory
from dsm.openstack.scaling.roster import Roster
from dsm.telemetry.base import Window
from dsm_watcher import connection
from dsm_watcher.goal import Goal, Indicator
from dsm_watcher.options import CONF
from dsm_watcher.strategies.base import Strategy
from dsm_watcher.strategies.scale import Scale, ScaleGoal
from dsm_watcher.verdict import awaits_verdict, has_opted_in, why_unconfirmed

# However short the configured interval, a week is not fetched in finer samples than these.
WEEK_SAMPLES, WEEK_INTERVAL_S = 2016, 300
# A resize can end in error, and the next audit must not do the same to the next member.
MEANT_TO_RUN = ("active", "resized", "error")
# Even skipped actions cost Watcher more than linear time, in which it runs no other audit.
MOST_RECOMMENDATIONS = 500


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

    def decide(self, snapshot: Snapshot) -> Plan:
        plan = super().decide(snapshot)
        self._gains = gains(snapshot, plan)
        if self.parameters.method != "resize":
            return plan
        plan = _shortened(plan, snapshot, self._documents)
        for server, host in zip(snapshot.servers, snapshot.placement, strict=True):
            if awaits_verdict(self._documents[server.id]) and not snapshot.hosts[host].excluded:
                self._finish_resize(server, plan)
        return plan

    def _finish_resize(self, server: Server, plan: Plan) -> None:
        why = why_unconfirmed(connection.cloud().compute, self._documents[server.id])
        if why := why or (None if server.resizable else server.why_fixed):
            text = f"Its resize is left to be confirmed or reverted by hand: {why}."
            plan.notes.insert(0, Note(server.id, text))  # The last notes may not fit.
            return
        reason = f"{server.label} runs at its new size, but its resize was never confirmed."
        plan.add(
            Resize(server=server.id, vcpus=server.vcpus, memory_mb=server.memory_mb, reason=reason)
        )

    def indicators(self, snapshot: Snapshot, plan: Plan) -> dict[str, float]:
        return dataclasses.asdict(self._gains)

    def action_input(self, step: Step, snapshot: Snapshot) -> dict[str, Any]:
        if not (isinstance(step, Resize) and step.flavor):
            return {}
        others = {member for team in self._teams[step.server] for member in team} - {step.server}
        known = (
            snapshot.servers[snapshot.server_index[m]] for m in others & self._documents.keys()
        )
        return {
            "previous_flavor": flavor_of(self._documents[step.server]).name,
            "peers": sorted(peer.id for peer in known if peer.host and peer.state in MEANT_TO_RUN),
        }

    def busy_hosts(self, step: Step, snapshot: Snapshot) -> Collection[str]:
        if not (isinstance(step, Resize) and step.flavor):
            return ()
        return (str(snapshot.servers[snapshot.server_index[step.server]].host),)


def _shortened(plan: Plan, snapshot: Snapshot, documents: Mapping[str, Document]) -> Plan:
    """Of the servers that have not opted in, keep those whose size would change most."""

    def change(step: Resize) -> tuple[float, float]:
        server = snapshot.servers[snapshot.server_index[step.server]]
        return abs(step.memory_mb - server.memory_mb), abs(step.vcpus - server.vcpus)

    shown = (step for step in plan.of(Resize) if not has_opted_in(documents[step.server]))
    dropped = {step.id for step in sorted(shown, key=change, reverse=True)[MOST_RECOMMENDATIONS:]}
    if not dropped:
        return plan
    rest = f"{len(dropped):,} smaller ones are left out. `dsm usage` shows them all."
    short = Plan(notes=[Note("recommendations", rest), *plan.notes])
    stand_ins: dict[int, list[int]] = {}  # What to wait for in place of each step.
    for step in plan.steps:
        after = sorted({other for earlier in step.after for other in stand_ins[earlier]})
        stand_ins[step.id] = (
            after if step.id in dropped else [short.add(replace(step, after=after))]
        )
    return short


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
