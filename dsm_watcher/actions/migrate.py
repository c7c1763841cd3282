"""A live migration to a named host, checked just before it starts."""

import contextlib
from datetime import datetime, timezone

from dsm.core.errors import DsmError
from dsm.core.load.samples import MAX_AGE, is_fresh
from dsm.core.rules import Rules
from dsm.openstack.api import Document, NotFound, Refused
from dsm.openstack.inventory import read_inventory
from dsm.openstack.migrations import COMPLETED, FAILED
from dsm.openstack.servers import HOST, TASK, special_resource
from dsm.telemetry.base import Window
from dsm_watcher import connection, recheck
from dsm_watcher.actions.base import Action, Input, Skip, wait_for
from dsm_watcher.history import STAYS
from dsm_watcher.options import CONF

# Nova refuses an abort at some stages of a move, and loses one between two of them.
ABORT_REPEAT_S, ABORT_PATIENCE_S = 20, 120
# Any other kind of port is a device, which Nova unplugs from the guest for the move.
VIRTUAL_PORTS = ("normal", "virtio-forwarder", "smart-nic")


class MigrateInput(Input, kw_only=True, frozen=True):
    server: str
    source: str
    destination: str
    upper_threshold: float = 1
    memory_threshold: float = 1


class Migrate(Action):
    """Live-migrates a server, if the move is still legal and harmless."""

    INPUT = MigrateInput
    step: MigrateInput

    def check(self) -> None:
        step = self.step
        try:
            host = self.cloud.compute.server(step.server)[HOST]
        except NotFound:
            raise Skip("The server has been deleted.") from None
        if host != step.source:
            raise Skip(f"The server is no longer on {step.source}, but on {host or 'no host'}.")
        if hardware := self._hidden_hardware():
            raise Skip(f"{STAYS}it has {hardware}.")
        self._check_hosts()

    def run(self) -> None:
        step, compute = self.step, self.cloud.compute
        self._earlier = {record["uuid"] for record in compute.migrations(instance_uuid=step.server)}
        arguments = {"host": step.destination, "block_migration": "auto"}
        self._request = compute.act(step.server, "os-migrateLive", arguments)
        try:
            if not wait_for(self._has_arrived, CONF.dsm.migration_timeout):
                self._give_up()
        except NotFound:
            raise DsmError("The server was deleted while it was being moved.") from None

    def _give_up(self) -> None:
        """Wait for the abort: the next move needs the link, and this one may yet arrive."""
        step, compute = self.step, self.cloud.compute

        def is_over() -> bool:
            return not compute.server(step.server)[TASK]

        def is_aborted() -> bool | None:
            return is_over() or (self._abort() and wait_for(is_over, ABORT_REPEAT_S))

        if not wait_for(is_aborted, ABORT_PATIENCE_S):
            outcome = "Nova has not aborted it: check the server"
        elif compute.server(step.server)[HOST] == step.destination:
            return
        else:
            outcome = "was aborted"
        cause = f"its last move did not finish in {CONF.dsm.migration_timeout} s"
        raise DsmError(f"The move timed out, and {outcome}. {STAYS}{cause}.")

    def _hidden_hardware(self) -> str | None:
        """What Nova's lists do not show, such as what a boot volume's image asks for."""
        cloud, server = self.cloud, self.step.server
        for allocation in cloud.placement.get(f"/allocations/{server}")["allocations"].values():
            if resource := special_resource(allocation["resources"]):
                return resource
        topology = cloud.compute.get(f"/servers/{server}/topology")
        if (topology.get("pagesize_kb") or 0) >= 2048:
            return "huge pages"
        if len(topology["nodes"]) > 1:
            return "a NUMA topology"
        for port in cloud.network.ports(server):
            if port.get("binding:vnic_type", "normal") not in VIRTUAL_PORTS:
                return f"a PCI device as a port ({port['binding:vnic_type']})"
        return None

    def _check_hosts(self) -> None:
        step = self.step
        inventory = read_inventory(self.cloud, CONF.dsm_inventory, (step.source, step.destination))
        for host in (step.source, step.destination):
            if host not in inventory.nodes:
                raise Skip(f"Nova no longer lists {host}.")
        if step.server not in inventory.documents:
            raise Skip(f"The server has just left {step.source}.")
        window = Window(datetime.now(timezone.utc), CONF.dsm.sample_interval, MAX_AGE + 1)
        snapshot = inventory.measure(connection.telemetry(), window)
        server, rules = snapshot.servers[snapshot.server_index[step.server]], Rules(snapshot)
        if why := rules.why_fixed(server):
            raise Skip(f"The server cannot be moved now: {why}.")
        target = snapshot.host_index[step.destination]
        refusals = rules.refusals(server, target)
        # All that a move relies on is a wake, and a host that was off has no samples yet.
        if not step.relies_on and not is_fresh(snapshot.host_use.cpu)[target]:
            refusals.append("it has no fresh CPU sample")
        limits = (step.upper_threshold, step.memory_threshold)
        if overload := recheck.overload(snapshot, step.server, step.destination, *limits):
            refusals.append(overload)
        if refusals:
            raise Skip(f"{step.destination} cannot take the server now: {'; '.join(refusals)}.")

    def _has_arrived(self) -> bool:
        step, compute = self.step, self.cloud.compute
        record, server = self._record(), compute.server(step.server)
        outcome = record["status"] if record else None
        if outcome in COMPLETED:
            return True
        # A server at rest may also have arrived, while its source is still cleaning up.
        stayed = not server[TASK] and server[HOST] != step.destination
        if outcome in FAILED or stayed:
            raise DsmError(self._cause())
        # Nova would show the move as running for ever, and an ongoing plan blocks all audits.
        for host in compute.down_hosts() & {step.source, step.destination}:
            answer = "was asked to abort it" if self._abort() else "cannot abort it"
            raise DsmError(f"{host} went down during the move. Nova {answer}: check the server.")
        return False

    def _record(self) -> Document | None:
        records = self.cloud.compute.migrations(instance_uuid=self.step.server)
        return next((r for r in reversed(records) if r["uuid"] not in self._earlier), None)

    def _cause(self) -> str:
        step = self.step
        if words := self.failure(step.server, self._request):
            return f"Nova says: {words} ({self._request})"
        return (
            f"Nova reports that the migration failed. Search nova-compute's log on {step.source} "
            f"for {self._request}."
        )

    def _abort(self) -> bool:
        """Whether Nova took the request."""
        with contextlib.suppress(Refused):
            if record := self._record():
                self.cloud.compute.delete(f"/servers/{self.step.server}/migrations/{record['id']}")
                return True
        return False
