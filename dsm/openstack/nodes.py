"""What Nova and Placement say of each compute host."""

import collections
from collections.abc import Collection, Iterable
from typing import NamedTuple

from dsm.openstack.api import Document
from dsm.openstack.cache import ListCache
from dsm.openstack.cloud import Cloud
from dsm.openstack.compute import Services
from dsm.openstack.placement import Placement, Provider, Resource

# A node with no disk of its own draws on a sharing provider, which is the same for its peers.
_SHARED_DISK = Resource(total=1e9)
_SIZES = {"VCPU": "vcpus", "MEMORY_MB": "memory_mb", "DISK_GB": "local_gb"}


class Node(NamedTuple):
    service: Document
    hypervisor: Document  # While a cell is down, it has little but its id and name.
    provider: Provider
    aggregates: list[Document]

    @property
    def host(self) -> str:
        return self.service["host"]

    @property
    def uuid(self) -> str:
        """Of both its hypervisor and its provider."""
        return self.hypervisor["id"]

    def resource(self, name: str) -> Resource:
        return self.provider.resources.get(name, _SHARED_DISK if name == "DISK_GB" else Resource())


def read_nodes(
    cloud: Cloud,
    hosts: Collection[str] | None = None,
    cache: ListCache | None = None,
    services: Services | None = None,
) -> dict[str, Node]:
    """By host name. Bare metal, and any other service with several nodes, is left out."""
    shown, in_down_cells = services or cloud.compute.all_services()
    if in_down_cells:
        listed = _from_placement(cloud.placement, shown.keys() & (hosts or shown))
    else:
        listed = cache.hypervisors(shown.values()) if cache else cloud.compute.hypervisors(hosts)
    hypervisors = collections.defaultdict(list)
    for hypervisor in listed:
        hypervisors[hypervisor["service"]["host"]].append(hypervisor)
    usable = {
        host: first
        for host, (first, *others) in sorted(hypervisors.items())
        if host in shown and not others and first.get("hypervisor_type") != "ironic"
    }
    sizes = {h["id"]: {k: h[key] for k, key in _SIZES.items() if key in h} for h in usable.values()}
    providers = cloud.placement.providers(sizes)
    aggregates = collections.defaultdict(list)
    for aggregate in cloud.compute.aggregates():
        for host in aggregate["hosts"]:
            aggregates[host].append(aggregate)
    return {
        host: Node(shown[host], hypervisor, provider, aggregates[host])
        for host, hypervisor in usable.items()
        if (provider := providers.get(hypervisor["id"])) and _runs_servers(provider)
    }


def _from_placement(placement: Placement, hosts: Iterable[str]) -> list[Document]:
    """Nova lists no hypervisor while any cell is down, but a provider has its hypervisor's name."""
    roots = {p["name"]: p for p in placement.listed() if not p["parent_provider_uuid"]}
    by_short_name = collections.defaultdict(list)
    for name, provider in roots.items():
        by_short_name[name.partition(".")[0]].append(provider)
    return [
        {"id": one["uuid"], "hypervisor_hostname": one["name"], "service": {"host": host}}
        for host in hosts
        for one in ([roots[host]] if host in roots else by_short_name[host.partition(".")[0]])
    ]


def _runs_servers(provider: Provider) -> bool:
    return "MEMORY_MB" in provider.resources and bool({"VCPU", "PCPU"} & provider.resources.keys())
