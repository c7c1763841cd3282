"""Change an allocation ratio in Placement, and keep its original on the resource provider."""

import contextlib

import tenacity

from dsm.core.errors import DsmError
from dsm.core.strategies.rightsize.mark import Mark
from dsm.core.strategies.rightsize.ratios import RESOURCES, same_capacity
from dsm.openstack.api import Refused
from dsm.openstack.placement import Placement

CLASSES = {"cpu": "VCPU", "memory": "MEMORY_MB"}


class Outdated(DsmError):
    """The provider is no longer as the plan saw it."""


def check_ratio(
    placement: Placement, provider: str, resource: str, previous: float, ratio: float
) -> None:
    """Raise `Outdated` unless the ratio can go from `previous` to `ratio`."""
    _Provider(placement, provider, resource).check(previous, ratio)


# Every allocation and every report from the compute node moves the provider's generation on.
@tenacity.retry(
    retry=tenacity.retry_if_exception_type(Refused),
    stop=tenacity.stop_after_attempt(10),
    wait=tenacity.wait_random_exponential(0.05, max=2),
    reraise=True,
)
def set_ratio(
    placement: Placement, provider: str, resource: str, previous: float, ratio: float
) -> None:
    """The mark is written first and removed last, so that no failure loses the original."""
    state = _Provider(placement, provider, resource)
    state.check(previous, ratio)
    mark = Mark(resource, state.mark.original if state.mark else state.ratio, ratio)
    if mark.is_restored:
        state.put_ratio(mark.original)
        state.put_mark(None)
    else:
        state.put_mark(mark)
        state.put_ratio(ratio)


class _Provider:
    """One reading. A write fails if anything, an allocation included, has changed since."""

    def __init__(self, placement: Placement, uuid: str, resource: str) -> None:
        self._placement, self._path = placement, f"/resource_providers/{uuid}"
        self._resource, self._class = resource, CLASSES[resource]
        listed = placement.inventories(uuid)
        self._generation = listed["resource_provider_generation"]
        if self._class not in listed["inventories"]:
            raise Outdated(f"It has no {self._class} inventory.")
        self._inventory = listed["inventories"][self._class]
        self._allocated = placement.usages(uuid).get(self._class, 0)
        self._traits = placement.traits(uuid)
        self.ratio: float = self._inventory["allocation_ratio"]
        self.mark = Mark.find(self._traits, resource)

    def check(self, previous: float, ratio: float) -> None:
        name = RESOURCES[self._resource]
        sellable = self._inventory["total"] - self._inventory["reserved"]
        if not any(same_capacity(sellable, self.ratio, known) for known in (previous, ratio)):
            raise Outdated(f"Its {name} ratio is now {self.ratio:g}, not {previous:g}.")
        # Placement itself would accept a ratio that is too low.
        if ratio < self.ratio and sellable * ratio < self._allocated:
            raise Outdated(
                f"A {name} ratio of {ratio:g} would not hold the {self._allocated:,} "
                f"{self._class} that are now allocated."
            )

    def put_ratio(self, ratio: float) -> None:
        self._put(f"inventories/{self._class}", **self._inventory | {"allocation_ratio": ratio})

    def put_mark(self, mark: Mark | None) -> None:
        old, new = ({one.trait} if one else set() for one in (self.mark, mark))
        for trait in new:
            self._placement.put(f"/traits/{trait}")
        self._put("traits", traits=sorted(self._traits - old | new))
        for trait in old - new:
            with contextlib.suppress(Refused):  # Another host has the same mark.
                self._placement.delete(f"/traits/{trait}")

    def _put(self, path: str, **body: object) -> None:
        body["resource_provider_generation"] = self._generation
        reply = self._placement.put(f"{self._path}/{path}", body)
        self._generation = reply["resource_provider_generation"]
