"""A migration to a named host, checked just before it starts."""

import itertools
from collections.abc import Iterator
from datetime import datetime, timezone

import msgspec
from msgspec.structs import replace
from oslo_log import log

from dsm.core.load.samples import MAX_AGE
from dsm.core.model import plan
from dsm.core.reasons import Lasting, Outcome, Reason, Rule
from dsm.core.state import CloudState
from dsm.openstack.actions import codes, remember
from dsm.openstack.api import NotFound
from dsm.openstack.inventory import read_inventory
from dsm.openstack.servers import HOST, special_resource
from dsm.telemetry.base import Window
from dsm_watcher import brake, connection, history
from dsm_watcher.actions.base import Action, Input, Skip
from dsm_watcher.actions.cold_migration import ColdMigration
from dsm_watcher.actions.live_migration import LiveMigration
from dsm_watcher.actions.migration import Unscheduled
from dsm_watcher.options import CONF

LOG = log.getLogger(__name__)

# Any other kind of port is a device, which Nova unplugs from the guest for the move.
VIRTUAL_PORTS = ("normal", "virtio-forwarder", "smart-nic")


class MigrateInput(Input, kw_only=True, frozen=True):
    server: str
    source: str
    destination: str
    cold: bool = False
    alternatives: list[str] = []
    upper_threshold: float = 1
    memory_threshold: float = 1


class Migrate(Action):
    """Moves a server, live or stopped, if the move is still legal and harmless."""

    INPUT = MigrateInput
    step: MigrateInput

    def check(self) -> None:
        step = self.step
        try:
            if self.cloud.compute.server(step.server)[HOST] != step.source:
                raise Skip(Outcome.SERVER_LEFT(source=step.source))
            if hardware := self._hidden_hardware():
                raise Skip(Outcome.SERVER_FIXED(why=hardware))
        except NotFound:
            raise Skip(Outcome.SERVER_DELETED()) from None
        self._check_hosts(step.destination)

    def run(self) -> None:
        step = self.step
        kind = ColdMigration if step.cold else LiveMigration
        for destination in itertools.chain([step.destination], self._alternatives()):
            try:
                return kind(self.cloud.compute, step.server, step.source, destination).run()
            except Unscheduled as error:
                LOG.info("Nova's scheduler refused %s for server %s.", destination, step.server)
                refusal = error
        raise refusal

    def _alternatives(self) -> Iterator[str]:
        """Each is checked when its turn comes. Left to choose, Nova could leave the scope."""
        for host in self.step.alternatives:
            try:
                self._check_hosts(host)
            except Skip:
                continue
            # Without the server, which this very action keeps busy.
            step = self.input_parameters | {"server": None, "destination": host}
            if not brake.why_held(self.cloud.compute, self._type, step):
                yield host

    def _hidden_hardware(self) -> Reason | None:
        """What Nova's lists do not show, such as a port that is a device."""
        cloud, server = self.cloud, self.step.server
        allocations = cloud.placement.get(f"/allocations/{server}")["allocations"].values()
        if any(special_resource(allocation["resources"]) for allocation in allocations):
            return Lasting.HIDDEN_RESOURCE()
        for port in cloud.network.ports(server):
            if port.get("binding:vnic_type", "normal") not in VIRTUAL_PORTS:
                return Lasting.HIDDEN_PCI_PORT()
        return None

    def _check_hosts(self, destination: str) -> None:
        step = replace(self.step, destination=destination)
        inventory = read_inventory(self.cloud, CONF.dsm_inventory, (step.source, step.destination))
        for host in (step.source, step.destination):
            if host not in inventory.nodes:
                raise Skip(Outcome.HOST_UNLISTED(host=host))
        if step.server not in inventory.documents:
            raise Skip(Outcome.SERVER_LEFT(source=step.source))
        now = datetime.now(timezone.utc)
        # A host that the plan has woken has no samples yet.
        remember(inventory, history.in_running_plans("dsm_wake", history.State.SUCCEEDED), now)
        window = Window(now, CONF.dsm.sample_interval, MAX_AGE + 1)
        state = CloudState(inventory.measure(connection.telemetry(), window))
        # The input has the reason only in words, and the check does not look at it.
        fields = msgspec.structs.asdict(step) | {"reason": Rule.STATED(text=step.reason)}
        objections = state.check(msgspec.convert(fields, plan.Migrate))
        if _has_just_failed(step.destination):
            objections.append(Outcome.DESTINATION_FAILED())
        if objections:
            raise Skip(Outcome.MOVE_OBJECTED(host=step.destination, why=objections))


def _has_just_failed(destination: str) -> bool:
    return any(
        move.input_parameters["destination"] == destination
        and Outcome.MOVE_FAILED.code in codes(move.status_message)
        for move in history.in_running_plans("dsm_migrate", history.State.FAILED)
    )
