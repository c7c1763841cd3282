"""The node's Docker networks, and the addresses that are spoken for on each."""

import collections
from ipaddress import ip_network
from typing import Any

from dsm_docker.node.engine import Engine
from dsm_docker.records import NodeNetwork

NEUTRON_LABEL = "dsm.neutron"


def describe(engine: Engine) -> dict[str, NodeNetwork]:
    taken = collections.defaultdict(list)
    for container in engine.api.containers(all=True):
        for name, endpoint in container["NetworkSettings"]["Networks"].items():
            # A container that is not running has only the address that it asked for.
            asked = (endpoint["IPAMConfig"] or {}).get("IPv4Address")
            if address := endpoint["IPAddress"] or asked:
                taken[name].append(address)
    return {n["Name"]: _network(n, taken[n["Name"]]) for n in engine.api.networks()}


def _network(details: dict[str, Any], taken: list[str]) -> NodeNetwork:
    subnet = next((s for s in details["IPAM"]["Config"] or () if "." in s["Subnet"]), None)
    neutron = (details["Labels"] or {}).get(NEUTRON_LABEL)
    if details["Driver"] != "macvlan" or subnet is None:
        return NodeNetwork(pool=None, reserved=[], taken=taken, neutron=neutron)
    pool = subnet.get("IPRange") or subnet["Subnet"]
    # Docker takes the pool's first address for the gateway unless it is told another.
    gateway = subnet.get("Gateway") or str(next(iter(ip_network(pool, strict=False).hosts())))
    reserved = [gateway, *subnet.get("AuxiliaryAddresses", {}).values()]
    return NodeNetwork(pool=pool, reserved=reserved, taken=taken, neutron=neutron)
