"""Empty hosts through Watcher, planning again for whatever a plan leaves."""

import contextlib
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from msgspec import to_builtins

from dsm.cli import output
from dsm.cli.maintenance.plans import ActionPlan
from dsm.core.errors import DsmError, InvalidInput
from dsm.core.strategies.evacuate import EvacuateParameters
from dsm.core.wording import some
from dsm.openstack.actions import words
from dsm.openstack.api import Document, NotFound
from dsm.openstack.cloud import Cloud
from dsm.openstack.nodes import Node, read_nodes
from dsm.openstack.parking import Parking
from dsm.openstack.pause import read_pauses
from dsm.openstack.servers import HOST, STATE, TASK
from dsm.openstack.watcher import Watcher

STRATEGY = "dsm_evacuate"
ATTEMPTS = 2  # Plans in a row that take no server off the hosts.


class Occupant(NamedTuple):
    host: str
    server: Document


class Evacuation:
    def __init__(self, cloud: Cloud, parameters: dict[str, str]) -> None:
        self._cloud, self._watcher = cloud, cloud.beside_nova(Watcher)
        if "hosts" in parameters:
            raise InvalidInput("Name the hosts as arguments, and not with -p.")
        parsed = to_builtins(EvacuateParameters.parse(parameters))
        self._parameters = {name: parsed[name] for name in parameters}

    def plan(self, hosts: Sequence[str], **parameters: Any) -> ActionPlan:
        given = self._parameters | {"hosts": hosts} | parameters
        return ActionPlan.make(self._watcher, STRATEGY, given)

    def rehearse(self, nodes: dict[str, Node]) -> None:
        self.check_not_paused(nodes.values())
        plan = self.plan(list(nodes))
        plan.discard()
        plan.print_steps()
        plan.print_notes()
        moved = {step["input_parameters"]["resource_id"] for step in plan.steps}
        if left := [one for one in self._occupants(nodes) if one.server["id"] not in moved]:
            lines = (_why_it_stays(one, plan.notes, {}) for one in left)
            raise DsmError("\n".join(["These servers would stay:", *lines]))
        output.print_line("The hosts would be empty. Nothing was changed.")

    def follow_running_plans(self) -> None:
        """Such as that of a command that was killed."""
        for plan in ActionPlan.running(self._watcher, STRATEGY):
            output.print_line("Waiting for a drain that is already under way.")
            with contextlib.suppress(DsmError):  # It may be someone else's, who cancels it.
                plan.follow()

    def check_not_paused(self, nodes: Collection[Node]) -> None:
        aggregates = {None, *(one["name"] for node in nodes for one in node.aggregates)}
        for pause in read_pauses(self._cloud.compute):
            if pause.aggregate in aggregates:
                raise DsmError(f"{str(pause.reason).rstrip('.')}. `dsm resume` ends the pause.")

    def run(self, nodes: dict[str, Node], first: ActionPlan | None = None, **more: Any) -> None:
        """Returns only once the hosts are disabled and empty."""
        failures: dict[str, str] = {}
        occupants, attempts = self._occupants(nodes), ATTEMPTS
        while attempts and (first or occupants or self._enabled(nodes)):
            self.check_not_paused(nodes.values())
            plan, first = first or self.plan(list(nodes), **more), None
            plan.print_notes()
            if plan.steps:
                plan.run()
            for step in plan.steps:
                failures[step["input_parameters"]["resource_id"]] = words(step["status_message"])
            before, occupants = len(occupants), self._occupants(nodes)
            if not plan.steps:
                break
            attempts = ATTEMPTS if len(occupants) < before else attempts - 1
        lines = [_why_it_stays(one, plan.notes, failures) for one in occupants]
        lines += [f"{h} is not disabled. {failures.get(h, '')}" for h in self._enabled(nodes)]
        if lines:
            advice = "Run the command again, or give up with `dsm undrain`."
            raise DsmError("\n".join([f"Not drained: {some(list(nodes))}.", *lines, advice]))

    def _enabled(self, hosts: Collection[str]) -> list[str]:
        """A parked host counts too, since an audit could wake it."""
        services = self._cloud.compute.all_services().shown
        return [h for h in hosts if services[h]["status"] == "enabled" or Parking.of(services[h])]

    def _occupants(self, nodes: dict[str, Node]) -> list[Occupant]:
        """Only Placement shows a server that is on its way in, or has left its old disk behind."""
        compute, occupants = self._cloud.compute, []
        for host, node in nodes.items():
            consumers = self._cloud.placement.allocations(node.hypervisor["id"]).keys()
            servers = {server["id"]: server for server in compute.servers(host=host)}
            if others := consumers - servers.keys():
                moves = compute.migrations(source_compute=host)
                moved = {move["uuid"]: move["instance_uuid"] for move in moves}
                for server_id in {moved.get(one, one) for one in others}:
                    with contextlib.suppress(NotFound):  # A leaked allocation.
                        server = compute.server(server_id)
                        if server[TASK] or server[STATE] in ("building", "resized"):
                            servers[server_id] = server
            occupants += [Occupant(host, server) for server in servers.values()]
        return occupants


def find_nodes(cloud: Cloud, hosts: Sequence[str]) -> dict[str, Node]:
    nodes = read_nodes(cloud, set(hosts))
    if unknown := sorted(set(hosts) - nodes.keys()):
        raise InvalidInput(f"Nova lists no hypervisor for the compute service {some(unknown)}.")
    return nodes


def _why_it_stays(occupant: Occupant, notes: list[Document], failures: dict[str, str]) -> str:
    host, server = occupant
    causes = [note["text"] for note in notes if note["subject"] in (server["name"], server["id"])]
    if server[STATE] == "resized":
        causes = [f"Its move awaits `openstack server migration confirm {server['id']}`."]
    elif server[HOST] != host:
        causes = [f"Nova is busy with it ({server[TASK] or server[STATE]})."]
    causes.append(failures.get(server["id"], ""))
    return f"{host}: {server['name']} ({server['id']}). {' '.join(dict.fromkeys(causes))}".strip()
