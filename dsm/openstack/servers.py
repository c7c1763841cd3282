"""Nova's servers as `Server` records: their size, where they may run, and what holds them."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from dsm.core.model.flavor import _requested
from dsm.core.model.records import Group, Server
from dsm.openstack.api import Document
from dsm.openstack.hosts import Node

HOST = "OS-EXT-SRV-ATTR:host"
STATE = "OS-EXT-STS:vm_state"
TASK = "OS-EXT-STS:task_state"
PLAIN_RESOURCES = ("VCPU", "MEMORY_MB", "DISK_GB")

_RUNNING = 1  # Nova's power state.
_TRUE = ("1", "t", "true", "on", "y", "yes")
_HINT_POLICIES: dict[str, Any] = {"same_host": "affinity", "different_host": "anti-affinity"}
_UNDERSTOOD_HINTS = {"_nova_check_type", "group", "target_cell", "different_cell", *_HINT_POLICIES}
# Hardware that Placement does not count, so that no API shows whether another host has it free.
# By extra spec or image property: the values that ask for it, and what the server then has.
_HARDWARE = {
    "hw_cpu_policy": ("dedicated|mixed", "pinned CPUs"),
    "hw_mem_page_size": ("(?!small).+", "huge pages"),
    "hw_numa_nodes": (".+", "a NUMA topology"),
    "pci_passthrough_alias": (".+", "PCI devices"),
    "accel_device_profile": (".+", "an accelerator"),
    "hw_pmem": (".+", "persistent memory"),
    "hw_mem_encryption": ("|".join(_TRUE), "encrypted memory"),
    "hw_tpm_version": (".+", "a virtual TPM"),
}
_RESOURCE_NAMES = {"PCPU": "pinned CPUs", "VGPU": "a vGPU"}


def as_server(
    document: Document,
    node: Node | None,
    image: Document | None,
    rare_traits: frozenset[str],
    shared_storage: bool,
) -> Server:
    """`rare_traits` are those of the server's host that some other host lacks."""
    flavor = document["flavor"]
    specs = flavor.get("extra_specs", {})
    root_gb = flavor["disk"] if document["image"] else 0  # Otherwise its root is a volume.
    local_gb = root_gb + flavor["ephemeral"] + math.ceil((flavor["swap"] or 0) / 1024)
    sizes = {"VCPU": flavor["vcpus"], "MEMORY_MB": flavor["ram"], "DISK_GB": local_gb}
    sizes |= _amounts(specs)
    traits = dict(_requested("trait", specs) + _requested("trait", image or {}))
    # Nova derives COMPUTE_ traits from a server's devices, and an image that cannot be read may
    # ask for any trait. Either way the present host has them.
    implied = {trait for trait in rare_traits if image is None or trait.startswith("COMPUTE_")}
    why_fixed = next(_reasons_to_stay(document, node, sizes), None)
    return Server(
        id=document["id"],
        name=document["name"],
        project=document["tenant_id"],
        host=document[HOST] if node else None,
        vcpus=sizes["VCPU"],
        memory_mb=sizes["MEMORY_MB"],
        disk_gb=sizes["DISK_GB"],
        copied_disk_gb=0 if shared_storage else local_gb,
        min_memory_mb=(image or {}).get("min_ram") or 0,
        min_disk_gb=(image or {}).get("min_disk") or 0,
        state=document[STATE],
        movable=why_fixed is None,
        why_fixed=why_fixed,
        resizable=why_untouchable(document) is None,
        zone=document["pinned_availability_zone"] or (node.service["zone"] if node else None),
        required_traits=frozenset(implied | {t for t, how in traits.items() if how == "required"}),
        forbidden_traits=frozenset(t for t, how in traits.items() if how == "forbidden"),
    )


def as_group(document: Document) -> Group:
    limit = int(document["rules"].get("max_server_per_host", 1))
    members = tuple(sorted(document["members"]))
    return Group(policy=document["policy"], members=members, max_per_host=limit)


def hinted_groups(document: Document) -> Iterator[Group]:
    """Nova applies a server's `same_host` and `different_host` hints to its moves too."""
    for hint, policy in _HINT_POLICIES.items():
        for other in (document["scheduler_hints"] or {}).get(hint, ()):
            yield Group(policy=policy, members=(document["id"], other))


def why_untouchable(document: Document) -> str | None:
    """Why DSM may do nothing at all to the server now, if that is so."""
    if document["locked"]:
        return "it is locked"
    if (wish := document["metadata"].get("optimize", "true")).strip().lower() not in _TRUE:
        return f"its metadata says optimize={wish[:20]}"
    return f"Nova is busy with it ({document[TASK]})" if document[TASK] else None


def is_running(document: Document) -> bool:
    return document["OS-EXT-STS:power_state"] == _RUNNING


def special_resource(amounts: Mapping[str, float]) -> str | None:
    """In words, the first resource beyond shared CPUs, memory and disk."""
    names = (name for name, amount in amounts.items() if amount and name not in PLAIN_RESOURCES)
    return next((_RESOURCE_NAMES.get(name, f"resources of class {name}") for name in names), None)


def _reasons_to_stay(
    document: Document, node: Node | None, sizes: Mapping[str, float]
) -> Iterator[str]:
    if reason := why_untouchable(document):
        yield reason
    if document[STATE] == "active" and not is_running(document):
        yield "its guest is not running"
    specs = document["flavor"].get("extra_specs")
    if specs is None:
        yield "Nova's policy hides its flavor's extra specs"
        return
    properties = document["image"].get("properties", {}) if document["image"] else {}
    for key, value in (*specs.items(), *properties.items()):
        wanted, hardware = _HARDWARE.get(key.replace(":", "_"), (None, None))
        if wanted and re.fullmatch(wanted, str(value), re.IGNORECASE):
            yield f"it has {hardware}"
        if key.startswith("capabilities:"):
            yield f"its flavor asks for {key}, which only Nova's scheduler can check"
    if resource := special_resource(sizes):
        yield f"it has {resource}"
    if not document["image"] and node and node.resource("PCPU").used:
        yield "its volume's image may ask for pinned CPUs, which its host has handed out"
    for hint in sorted((document["scheduler_hints"] or {}).keys() - _UNDERSTOOD_HINTS):
        yield f"it has scheduler hint {hint[:40]}, which only Nova's scheduler can check"


def _amounts(specs: Mapping[str, Any]) -> dict[str, int]:
    resources = dict(_requested("resources", specs))
    return {name: int(value) for name, value in resources.items() if value.isdecimal()}
