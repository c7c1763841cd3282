"""Compute nodes as `Host` records."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from dsm.core.model.records import COMMON, Host
from dsm.openstack.aggregates import Aggregates
from dsm.openstack.api import Document
from dsm.openstack.nodes import Node
from dsm.openstack.parking import Parking, is_drained, may_power_off, power_traits
from dsm.openstack.placement import DISABLED_TRAIT

Versions = set[tuple[str, int]]


def as_hosts(nodes: Mapping[str, Node], settings: Any, aggregates: Aggregates) -> list[Host]:
    """All that is allocated counts as held, until the servers are known."""
    versions = {_version(node) for node in nodes.values()}
    return [_as_host(node, aggregates, versions, settings) for node in nodes.values()]


def _as_host(node: Node, aggregates: Aggregates, versions: Versions, settings: Any) -> Host:
    shared, pinned, memory, disk = map(node.resource, ("VCPU", "PCPU", "MEMORY_MB", "DISK_GB"))
    name, provider, closed = node.host, node.provider, aggregates.closed(node, settings)
    further = {k: one for k, one in provider.in_tree().items() if k not in COMMON}
    parking = Parking.of_node(node, settings)
    watts = _setting_for(name, settings.watts)
    power: Document = {"watts": tuple(map(float, watts.split()))} if watts else {}
    traits = provider.traits.union(*(child.traits for child in provider.children))
    return Host(
        name=name,
        cpus=shared.total or pinned.total,
        memory_mb=memory.total,
        disk_gb=disk.total,
        network_mbps=_setting_for(name, settings.network_mbps),
        enabled=node.service["status"] == "enabled",
        up=node.service["state"] == "up",
        parked=parking is not None,
        drained=is_drained(node.service),
        changed=parking.since if parking else None,
        powered_off=parking is not None and parking.powered_off,
        powers_off=may_power_off(node, settings),
        zone=node.service["zone"],
        traits=traits - {DISABLED_TRAIT} - power_traits(traits),
        cell=_setting_for(name, settings.cells),
        aggregates=closed,
        open_aggregates=aggregates.names_of(name) - closed,
        cpu_features=_features(node, versions, settings.compare_cpus),
        cpu_ratio=shared.ratio,
        memory_ratio=memory.ratio,
        disk_ratio=disk.ratio,
        reserved_cpus=shared.reserved if shared.total else pinned.total,
        reserved_memory_mb=memory.reserved,
        reserved_disk_gb=disk.reserved,
        held_vcpus=shared.used,
        held_memory_mb=memory.used,
        held_disk_gb=disk.used,
        resources={name: one.capacity for name, one in further.items()},
        held_resources={name: one.used for name, one in further.items()},
        **power,
    )


def _features(node: Node, versions: Versions, compare_cpus: bool) -> frozenset[str]:
    """What a destination must offer too. Nova also refuses another or an older hypervisor."""
    if "cpu_info" not in node.hypervisor:
        prefixes = ("HW_ARCH_", "HW_CPU_") if compare_cpus else ("HW_ARCH_",)
        return frozenset(trait for trait in node.provider.traits if trait.startswith(prefixes))
    kind, own = _version(node)
    features = {f"support for {k} {v}" for k, v in versions if k == kind and v <= own}
    cpu = node.hypervisor["cpu_info"]
    features.add(f"architecture {cpu.get('arch')}")
    if compare_cpus:
        features |= {f"vendor {cpu.get('vendor')}", *cpu.get("features", ())}
    return frozenset(features)


def _version(node: Node) -> tuple[str, int]:
    return node.hypervisor.get("hypervisor_type", ""), node.hypervisor.get("hypervisor_version", 0)


def _setting_for(host: str, by_pattern: Mapping[str, Any]) -> Any:
    return next((value for p, value in by_pattern.items() if fnmatchcase(host, p)), None)
