"""Watcher's own strategies as policies for `dsm simulate`. They read a snapshot, not a cloud."""

import collections
import functools
import logging
import math
import random
import uuid
from typing import Any

import numpy as np
from watcher import objects
from watcher.common import utils
from watcher.decision_engine.loading.default import DefaultStrategyLoader
from watcher.decision_engine.model import element, model_root

from dsm.core.errors import InvalidInput
from dsm.core.model.plan import Migrate, Park, Plan, Wake
from dsm.core.model.records import Host
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Rule
from dsm.simulation.policies import Policy


def workload_balance(upper_threshold: float) -> Policy:
    return _Stock("workload_balance", threshold=100 * upper_threshold)


def workload_stabilization(_upper_threshold: float) -> Policy:
    return _Stock("workload_stabilization")


def vm_workload_consolidation(_upper_threshold: float) -> Policy:
    return _Stock("vm_workload_consolidation")


class _Stock:
    def __init__(self, name: str, **parameters: Any) -> None:
        objects.register_all()
        # They warn of every server at every audit.
        logging.getLogger("watcher").setLevel(logging.CRITICAL)
        self._name, self._parameters = name, parameters
        self._class = DefaultStrategyLoader().list_available()[name]
        utils.StrictDefaultValidatingDraft4Validator(self._class.get_schema()).validate(parameters)
        # Watcher's objects are slow to make, and few servers change between audits.
        self._instance = functools.cache(_instance)

    def __call__(self, snapshot: Snapshot) -> Plan:
        model = _Model()
        nodes = [_node(row, host) for row, host in enumerate(snapshot.hosts)]
        for node in nodes:
            model.add_node(node)
        for row, host in enumerate(snapshot.placement):
            if host >= 0:
                server = snapshot.servers[row]
                instance = self._instance(
                    row, server.label, server.state, server.size, server.movable
                )
                model.add_instance(instance)
                model.map_instance(instance, nodes[host])
        inputs = {"compute_model": model, "datasource_backend": _Samples(snapshot)}
        strategy = type(self._name, (self._class,), inputs)(utils.Struct())
        strategy.input_parameters.update(self._parameters)
        random.seed(snapshot.time.isoformat())  # workload_stabilization draws hosts from it.
        try:
            # Not `execute`, whose efficacy check fails a plan that wakes more hosts than it parks.
            strategy.pre_execute()
            strategy.do_execute()
        except Exception as error:
            raise InvalidInput(f"Watcher's {self._name} failed on this cloud: {error!r}.") from None
        return _plan(strategy.solution.actions, snapshot, self._name)


class _Model(model_root.ModelRoot):
    def to_string(self) -> str:
        """Strategies would spend most of their time dumping the model for the debug log."""
        return ""


def _uuid(kind: int, row: int) -> str:
    """Watcher wants UUIDs. These also tell the row in the snapshot."""
    return str(uuid.UUID(int=kind << 96 | row, version=4))


def _row(identifier: str) -> int:
    return int(identifier[-12:], 16)


def _node(row: int, host: Host) -> element.ComputeNode:
    return element.ComputeNode(
        uuid=_uuid(0, row),
        hostname=host.name,
        state="up" if (host.up or host.powered_off) and not host.excluded else "down",
        status="enabled" if host.enabled else "disabled",
        disabled_reason="watcher_disabled" if host.parked else None,
        vcpus=math.ceil(host.cpus),
        vcpu_reserved=host.reserved_cpus,
        vcpu_ratio=host.cpu_ratio,
        memory=host.memory_mb,
        memory_mb_reserved=host.reserved_memory_mb,
        memory_ratio=host.memory_ratio,
        # vm_workload_consolidation takes a host with no disk for an overloaded one.
        disk=max(host.disk_gb, 1),
        disk_gb_reserved=host.reserved_disk_gb,
        disk_ratio=host.disk_ratio,
    )


def _instance(
    row: int, name: str, state: str, size: tuple[float, float, float], movable: bool
) -> element.Instance:
    vcpus, memory_mb, disk_gb = size
    return element.Instance(
        uuid=_uuid(1, row),
        name=name,
        state=state,
        vcpus=max(1, math.ceil(vcpus)),
        memory=memory_mb,
        disk=disk_gb,
        metadata={},
        watcher_exclude=not movable,
    )


class _Samples:
    """A datasource. CPU is in percent, a host's memory in KiB and a server's in MB."""

    NAME = "snapshot"

    def __init__(self, snapshot: Snapshot) -> None:
        self._interval = snapshot.interval
        self._series = {
            "host_cpu_usage": snapshot.host_use.cpu,
            "host_ram_usage": snapshot.host_use.memory,
            "instance_cpu_usage": snapshot.server_use.cpu,
            "instance_ram_usage": snapshot.server_use.memory,
        }
        self._means: dict[tuple[str, float], list[float | None]] = {}

    def statistic_aggregation(
        self, resource: Any, _kind: str, meter: str, period: float, *_: Any, **__: Any
    ) -> float | None:
        if (meter, period) not in self._means:
            recent = self._series[meter][:, -max(1, int(period / self._interval)) :]
            self._means[meter, period] = np.ma.masked_invalid(recent).mean(axis=1).tolist()
        if (mean := self._means[meter, period][_row(resource.uuid)]) is None:
            return None
        if meter.endswith("cpu_usage"):
            return 100 * mean / resource.vcpus
        return mean * 1024 if meter == "host_ram_usage" else mean

    def _get(self, meter: str, resource: Any, period: float, *_: Any, **__: Any) -> float | None:
        return self.statistic_aggregation(resource, "", meter, period)

    get_host_cpu_usage = functools.partialmethod(_get, "host_cpu_usage")
    get_host_ram_usage = functools.partialmethod(_get, "host_ram_usage")
    get_instance_cpu_usage = functools.partialmethod(_get, "instance_cpu_usage")
    get_instance_ram_usage = functools.partialmethod(_get, "instance_ram_usage")

    def get_instance_ram_allocated(self, resource: Any, **_: Any) -> float:
        return resource.memory

    def get_instance_root_disk_size(self, resource: Any, **_: Any) -> float:
        return resource.disk


def _plan(actions: list[dict[str, Any]], snapshot: Snapshot, name: str) -> Plan:
    """Order the actions as DSM would, so that a comparison is of the decisions alone."""
    moves: dict[int, str] = {}  # A server that is moved twice goes straight to its last host.
    switches: dict[str, str] = {}
    for action in actions:
        values = action["input_parameters"]
        if action["action_type"] == "migrate":
            moves[_row(values["resource_id"])] = values["destination_node"]
        else:
            switches[values["resource_name"]] = values["state"]

    plan, reason = Plan(), Rule.STATED(text=name)
    wakes = {
        host: [plan.add(Wake(host=host, reason=reason))]
        for host, state in switches.items()
        if state == "enabled"
    }
    departures = collections.defaultdict(list)
    for row, destination in moves.items():
        server = snapshot.servers[row]
        if server.host and server.host != destination:
            step = Migrate(
                server=server.id,
                source=server.host,
                destination=destination,
                after=wakes.get(destination, []),
                reason=reason,
            )
            departures[server.host].append(plan.add(step))
    for host, state in switches.items():
        if state == "disabled":
            plan.add(Park(host=host, after=departures[host], reason=reason))
    return plan
