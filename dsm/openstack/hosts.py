"""Nova's services, hypervisors and aggregates, with Placement's providers, as `Host` records."""

import collections
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from dsm.core.model.records import Host
from dsm.openstack.api import Document
from dsm.openstack.cloud import Cloud
from dsm.openstack.mirror import Mirror
from dsm.openstack.parking import Parking
from dsm.openstack.placement import DISABLED_TRAIT, Provider, Resource

# A node with no disk of its own draws on a sharing provider, which is the same for its peers.
_SHARED_DISK = Resource(total=1e9)


class Node(NamedTuple):
    """What the APIs say of one host."""

    service: Document
    hypervisor: Document  # Its `id` is the provider's UUID.
    provider: Provider
    aggregates: list[Document]

    def resource(self, name: str) -> Resource:
        return self.provider.resources.get(name, _SHARED_DISK if name == "DISK_GB" else Resource())


def read_nodes(
    cloud: Cloud, hosts: Collection[str] | None = None, mirror: Mirror | None = None
) -> dict[str, Node]:
    """By host name. Bare metal, and any other service with several nodes, is left out."""
    services = {service["host"]: service for service in cloud.compute.services()}
    hypervisors = collections.defaultdict(list)
    listed = mirror.hypervisors(services.values()) if mirror else cloud.compute.hypervisors(hosts)
    for hypervisor in listed:
        hypervisors[hypervisor["service"]["host"]].append(hypervisor)
    usable = {
        host: first
        for host, (first, *others) in sorted(hypervisors.items())
        if host in services and not others and first["hypervisor_type"] != "ironic"
    }
    providers = cloud.placement.providers(
        {
            h["id"]: {"VCPU": h["vcpus"], "MEMORY_MB": h["memory_mb"], "DISK_GB": h["local_gb"]}
            for h in usable.values()
        }
    )
    aggregates = collections.defaultdict(list)
    for aggregate in cloud.compute.aggregates():
        for host in aggregate["hosts"]:
            aggregates[host].append(aggregate)
    return {
        host: Node(services[host], hypervisor, provider, aggregates[host])
        for host, hypervisor in usable.items()
        if (provider := providers.get(hypervisor["id"])) and _runs_servers(provider)
    }


def as_hosts(nodes: Mapping[str, Node], settings: Any) -> list[Host]:
    """All that is allocated counts as held, until the servers are known."""
    versions = {_version(node) for node in nodes.values()}
    return [_as_host(name, node, versions, settings) for name, node in nodes.items()]


def _as_host(name: str, node: Node, versions: set[tuple[str, int]], settings: Any) -> Host:
    shared, pinned, memory, disk = map(node.resource, ("VCPU", "PCPU", "MEMORY_MB", "DISK_GB"))
    parking = Parking.of(node.service)
    watts = _setting_for(name, settings.watts)
    power: Document = {"watts": tuple(map(float, watts.split()))} if watts else {}
    return Host(
        name=name,
        cpus=shared.total + pinned.total,
        memory_mb=memory.total,
        disk_gb=disk.total,
        network_mbps=_setting_for(name, settings.network_mbps),
        enabled=node.service["status"] == "enabled",
        up=node.service["state"] == "up",
        parked=parking is not None,
        changed=parking.since if parking else None,
        powered_off=parking is not None and parking.powered_off,
        zone=node.service["zone"],
        traits=node.provider.traits - {DISABLED_TRAIT},
        cell=_setting_for(name, settings.cells),
        aggregates=frozenset(
            aggregate["name"]
            for aggregate in node.aggregates
            if not any(fnmatchcase(aggregate["name"], p) for p in settings.ignored_aggregates)
        ),
        cpu_features=_features(node, versions, settings.compare_cpus),
        cpu_ratio=shared.ratio,
        memory_ratio=memory.ratio,
        disk_ratio=disk.ratio,
        reserved_cpus=shared.reserved + pinned.total,
        reserved_memory_mb=memory.reserved,
        reserved_disk_gb=disk.reserved,
        held_vcpus=shared.used,
        held_memory_mb=memory.used,
        held_disk_gb=disk.used,
        **power,
    )


def _features(node: Node, versions: set[tuple[str, int]], compare_cpus: bool) -> frozenset[str]:
    """What a destination must offer too. Nova also refuses another or an older hypervisor."""
    kind, own = _version(node)
    features = {f"support for {k} {v}" for k, v in versions if k == kind and v <= own}
    cpu = node.hypervisor["cpu_info"]
    features.add(f"architecture {cpu.get('arch')}")
    if compare_cpus:
        features |= {f"vendor {cpu.get('vendor')}", *cpu.get("features", ())}
    return frozenset(features)


def _version(node: Node) -> tuple[str, int]:
    return node.hypervisor["hypervisor_type"], node.hypervisor["hypervisor_version"]


def _runs_servers(provider: Provider) -> bool:
    return "MEMORY_MB" in provider.resources and bool({"VCPU", "PCPU"} & provider.resources.keys())


def _setting_for(host: str, by_pattern: Mapping[str, Any]) -> Any:
    return next((value for p, value in by_pattern.items() if fnmatchcase(host, p)), None)
