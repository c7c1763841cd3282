"""What Placement knows of each compute node, read for a whole cloud in a few calls."""

import collections
import contextlib
from collections.abc import Collection, Mapping
from typing import NamedTuple

import tenacity

from dsm.openstack.api import Api, Document, NotFound, Refused

DISABLED_TRAIT = "COMPUTE_STATUS_DISABLED"
# Up to this many providers are read one by one, which spares Placement a search of the cloud.
FEW = 4
_PHYSICAL = ("VCPU", "PCPU", "MEMORY_MB")


class Resource(NamedTuple):
    total: float = 0
    reserved: float = 0
    ratio: float = 1
    used: float = 0

    @property
    def capacity(self) -> int:
        return int((self.total - self.reserved) * self.ratio)


class Provider(NamedTuple):
    resources: dict[str, Resource]  # By class, as in "VCPU".
    traits: frozenset[str]
    children: tuple["Provider", ...] = ()  # Its devices, such as GPUs, however deeply nested.
    sharing: frozenset[str] = frozenset()  # The providers that it draws on, such as a Ceph pool.

    def in_tree(self) -> dict[str, Resource]:
        """Its resources together with its children's."""
        resources = dict(self.resources)
        for child in self.children:
            for name, one in child.resources.items():
                others = resources.get(name, Resource())
                resources[name] = Resource(
                    others.capacity + one.capacity, used=others.used + one.used
                )
        return resources


# Every allocation and every report from the compute node moves a provider's generation on.
retry_on_conflict = tenacity.retry(
    retry=tenacity.retry_if_exception_type(Refused),
    stop=tenacity.stop_after_attempt(10),
    wait=tenacity.wait_random_exponential(0.05, max=2),
    reraise=True,
)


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

    def listed(self, **filters: str) -> list[Document]:
        return self.get("/resource_providers", **filters)["resource_providers"]

    def allocations(self, provider: str) -> dict[str, dict[str, int]]:
        """By consumer, which is a server or a migration."""
        listed = self.get(f"/resource_providers/{provider}/allocations")["allocations"]
        return {consumer: one["resources"] for consumer, one in listed.items()}

    @retry_on_conflict
    def change_traits(self, provider: str, add: Collection[str], remove: Collection[str]) -> None:
        """Custom traits are created as needed, and deleted once no provider has them."""
        for trait in add:
            self.put(f"/traits/{trait}")
        body = self.get(path := f"/resource_providers/{provider}/traits")
        self.put(path, body | {"traits": sorted({*body["traits"]} - {*remove} | {*add})})
        for trait in remove:
            with contextlib.suppress(Refused):
                self.delete(f"/traits/{trait}")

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
        children, sharing = self._children(providers, summaries), self._sharing()
        return {
            uuid: one._replace(children=tuple(children[uuid]), sharing=frozenset(sharing[uuid]))
            for uuid, one in providers.items()
        }

    def _children(
        self, roots: Collection[str], summaries: Mapping[str, Document]
    ) -> dict[str, list[Provider]]:
        children = collections.defaultdict(list)
        for summary in summaries.values():
            if summary["parent_provider_uuid"]:
                amounts = summary["resources"].items()
                resources = {name: Resource(a["capacity"], used=a["used"]) for name, a in amounts}
                child = Provider(resources, frozenset(summary["traits"]))
                children[summary["root_provider_uuid"]].append(child)
        for root in set(roots) - summaries.keys():
            nested = (one for one in self.listed(in_tree=root) if one["parent_provider_uuid"])
            children[root] = [self._provider(one["uuid"], None) for one in nested]
        return children

    def _sharing(self) -> dict[str, set[str]]:
        """For each provider, the names of those that share their resources with it."""
        sharing = collections.defaultdict(set)
        for pool in self.listed(required="MISC_SHARES_VIA_AGGREGATE"):
            path = f"/resource_providers/{pool['uuid']}/aggregates"
            if aggregates := self.get(path)["aggregates"]:
                for member in self.listed(member_of=f"in:{','.join(aggregates)}"):
                    sharing[member["uuid"]].add(pool["name"])
        return sharing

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
            if known._replace(total=total).capacity == amounts["capacity"]:
                resources[name] = Resource(total, known.reserved, known.ratio, amounts["used"])
                break
        else:
            if name in _PHYSICAL:
                return None
            # Of the rest only the capacity matters, and a Ceph pool's changes all the time.
            resources[name] = Resource(amounts["capacity"], used=amounts["used"])
    return resources
