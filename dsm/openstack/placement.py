"""What Placement knows of each compute node, read for a whole cloud in a few calls."""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

from dsm.openstack.api import Api, Document, NotFound

DISABLED_TRAIT = "COMPUTE_STATUS_DISABLED"
# Up to this many providers are read one by one, which spares Placement a search of the cloud.
FEW = 4
_PHYSICAL = ("VCPU", "PCPU", "MEMORY_MB")


class Resource(NamedTuple):
    total: float = 0
    reserved: float = 0
    ratio: float = 1
    used: float = 0


class Provider(NamedTuple):
    resources: dict[str, Resource]  # By class, as in "VCPU".
    traits: frozenset[str]


class Placement(Api):
    name = "Placement"
    service_type = "placement"
    microversion = "1.36"

    def inventories(self, provider: str) -> Document:
        """With the provider's generation, as a PUT wants them back."""
        return self.get(f"/resource_providers/{provider}/inventories")

    def usages(self, provider: str) -> dict[str, int]:
        return self.get(f"/resource_providers/{provider}/usages")["usages"]

    def traits(self, provider: str) -> frozenset[str]:
        return frozenset(self.get(f"/resource_providers/{provider}/traits")["traits"])

    def providers(self, totals: Mapping[str, Mapping[str, float]]) -> dict[str, Provider]:
        """The providers named in `totals`, which gives each one's size as Nova reports it.

        Placement lists capacity, use and traits in bulk, but reserves and ratios only for one
        provider at a time. Hosts share those settings, so it is asked only about a provider
        whose capacity is not explained by settings already seen.
        """
        summaries = self._summaries(set(totals)) if len(totals) > FEW else {}
        seen: dict[str, dict[Resource, None]] = {}
        providers = {}
        for uuid, size in totals.items():
            summary = summaries.get(uuid)
            if summary and (resources := _explain(summary["resources"], size, seen)):
                providers[uuid] = Provider(resources, frozenset(summary["traits"]))
                continue
            with contextlib.suppress(NotFound):  # A node that has not reported yet.
                providers[uuid] = self._provider(uuid, summary)
                for name, resource in providers[uuid].resources.items():
                    total = 0 if name in size else resource.total
                    seen.setdefault(name, {})[resource._replace(total=total, used=0)] = None
        return providers

    def _summaries(self, wanted: set[str]) -> dict[str, Document]:
        """A search finds only providers with room, so full ones are sought by another class."""
        found: dict[str, Document] = {}
        for name in ("MEMORY_MB", "VCPU", "DISK_GB"):
            if len(wanted - found.keys()) > FEW:
                candidates = self.get("/allocation_candidates", resources=f"{name}:1")
                found |= candidates["provider_summaries"]
        return found

    def _provider(self, uuid: str, summary: Document | None) -> Provider:
        if summary:
            used = {name: amounts["used"] for name, amounts in summary["resources"].items()}
            traits = frozenset(summary["traits"])
        else:
            used, traits = self.usages(uuid), self.traits(uuid)
        resources = {
            name: Resource(i["total"], i["reserved"], i["allocation_ratio"], used.get(name, 0))
            for name, i in self.inventories(uuid)["inventories"].items()
        }
        return Provider(resources, traits)


def _explain(
    summary: Document, totals: Mapping[str, float], seen: dict[str, dict[Resource, None]]
) -> dict[str, Resource] | None:
    resources = {}
    for name, amounts in summary.items():
        for known in seen.get(name, ()):
            total = totals.get(name, known.total)
            if int((total - known.reserved) * known.ratio) == amounts["capacity"]:
                resources[name] = Resource(total, known.reserved, known.ratio, amounts["used"])
                break
        else:
            if name in _PHYSICAL:
                return None
            # Of the rest only the capacity matters, and a Ceph pool's changes all the time.
            resources[name] = Resource(amounts["capacity"], used=amounts["used"])
    return resources
