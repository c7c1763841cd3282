"""Change an allocation ratio in Placement, and keep its original on the resource provider."""

import contextlib

from dsm.core.errors import DsmError
from dsm.core.reasons import Sizing
from dsm.core.strategies.rightsize.ratios import RESOURCES, same_capacity
from dsm.core.strategies.rightsize.trait import RatioTrait
from dsm.openstack.api import Refused
from dsm.openstack.placement import Placement, retry_on_conflict

CLASSES = {"cpu": "VCPU", "memory": "MEMORY_MB"}


class Outdated(DsmError):
    """The provider is no longer as the plan saw it."""


def check_ratio(
    placement: Placement, provider: str, resource: str, previous: float, ratio: float
) -> None:
    """Raise `Outdated` unless the ratio can go from `previous` to `ratio`."""
    _Provider(placement, provider, resource).check(previous, ratio)


@retry_on_conflict
def set_ratio(
    placement: Placement, provider: str, resource: str, previous: float, ratio: float
) -> None:
    """The trait is written first and removed last, so that no failure loses the original."""
    state = _Provider(placement, provider, resource)
    state.check(previous, ratio)
    trait = RatioTrait(resource, state.trait.original if state.trait else state.ratio, ratio)
    if trait.is_restored:
        state.put_ratio(trait.original)
        state.put_trait(None)
    else:
        state.put_trait(trait)
        state.put_ratio(ratio)


class _Provider:
    """One reading. A write fails if anything, an allocation included, has changed since."""

    def __init__(self, placement: Placement, uuid: str, resource: str) -> None:
        self._placement, self._path = placement, f"/resource_providers/{uuid}"
        self._resource, self._class = resource, CLASSES[resource]
        listed = placement.inventories(uuid)
        self._generation = listed["resource_provider_generation"]
        if self._class not in listed["inventories"]:
            raise Outdated(Sizing.NO_INVENTORY(resource=self._class))
        self._inventory = listed["inventories"][self._class]
        self._allocated = placement.usages(uuid).get(self._class, 0)
        self._traits = placement.traits(uuid)
        self.ratio: float = self._inventory["allocation_ratio"]
        self.trait = RatioTrait.find(self._traits, resource)

    def check(self, previous: float, ratio: float) -> None:
        name = RESOURCES[self._resource]
        allocatable = self._inventory["total"] - self._inventory["reserved"]
        if not any(same_capacity(allocatable, self.ratio, known) for known in (previous, ratio)):
            raise Outdated(
                Sizing.RATIO_OUTDATED(resource=name, ratio=self.ratio, previous=previous)
            )
        # Placement itself would accept a ratio that is too low.
        if ratio < self.ratio and allocatable * ratio < self._allocated:
            raise Outdated(
                Sizing.RATIO_TOO_LOW(ratio=ratio, allocated=self._allocated, resource=self._class)
            )

    def put_ratio(self, ratio: float) -> None:
        self._put(f"inventories/{self._class}", **self._inventory | {"allocation_ratio": ratio})

    def put_trait(self, trait: RatioTrait | None) -> None:
        old, new = ({one.name} if one else set() for one in (self.trait, trait))
        for name in new:
            self._placement.put(f"/traits/{name}")
        self._put("traits", traits=sorted(self._traits - old | new))
        for name in old - new:
            with contextlib.suppress(Refused):  # Another host has the same trait.
                self._placement.delete(f"/traits/{name}")

    def _put(self, path: str, **body: object) -> None:
        body["resource_provider_generation"] = self._generation
        reply = self._placement.put(f"{self._path}/{path}", body)
        self._generation = reply["resource_provider_generation"]
