"""A size that a server can be given, and what Nova asks of a host for it."""

import collections
import math
import re
from collections.abc import Mapping
from typing import Any

from dsm.core.model.records import COMMON, Name, Positive, Record, Server, Size

HYPERTHREADING = "HW_CPU_HYPERTHREADING"

_REQUEST = re.compile(r"(resources|trait)[\w-]*:(.+)")
_CPU_RANGE = re.compile(r"(\^?)\s*(\d{1,4})(?:\s*-\s*(\d{1,4}))?")
# Settings whose outcome on a host only Nova's scheduler knows.
_UNCOUNTED = re.compile(
    r"hw.(cpu_policy=(?!shared$)|mem_page_size=(?!small$)|numa_nodes=|maxphysaddr_bits=)"
    r"|capabilities:|pci_passthrough:"
)
# Those that `as_server` counts in full, or that have no say in where a server goes.
_JUDGED = re.compile(
    r"resources[\w-]*:\w+=[0-9]{1,12}$|trait[\w-]*:\w+=(required|forbidden)$|(dsm|quota|hw_rng):"
    r"|hw:(cpu_policy=shared$|mem_page_size=small$|cpu_(max_)?(sockets|cores|threads)=|watchdog_)"
)
_OF_AGGREGATES = re.compile(r"aggregate_instance_extra_specs:|[^:]*$")


class Flavor(Record, kw_only=True, frozen=True):
    id: Name
    name: str
    vcpus: Positive
    memory_mb: Positive
    disk_gb: Size = 0  # The root disk. 0 makes it as large as the image.
    ephemeral_gb: Size = 0
    swap_mb: Size = 0
    extra_specs: dict[str, str] = {}
    # Who may choose it: None for everyone, and nobody once it is disabled or deleted.
    projects: frozenset[str] | None = None
    # What the cloud's aggregates make of it, as in `Server`.
    member_of: tuple[frozenset[str], ...] = ()
    forbidden_aggregates: frozenset[str] = frozenset()

    @classmethod
    def of_size(cls, vcpus: float, memory_mb: float, disk_gb: float = 0) -> "Flavor":
        name = f"{vcpus:g} vCPUs, {memory_mb:,.0f} MB" + f", {disk_gb:,g} GB" * bool(disk_gb)
        return cls(id=name, name=name, vcpus=vcpus, memory_mb=memory_mb, disk_gb=disk_gb)

    @property
    def unjudged_specs(self) -> list[str]:
        """Those that may make Nova refuse a host that suits `as_server`."""
        is_bound = bool(self.member_of or self.forbidden_aggregates)
        return sorted(
            key
            for key, value in self.extra_specs.items()
            if not _JUDGED.match(f"{key}={value}") and not (is_bound and _OF_AGGREGATES.match(key))
        )

    def local_gb(self, root_on_volume: bool = False) -> float:
        root_gb = 0 if root_on_volume else self.disk_gb
        return root_gb + self.ephemeral_gb + math.ceil(self.swap_mb / 1024)

    def as_server(
        self,
        image: Mapping[str, str] | None = None,
        allocated: Mapping[str, float] | None = None,
        root_on_volume: bool = False,
        **fields: Any,
    ) -> Server:
        """A server of this flavor, on no host unless `fields` say so.

        `image` holds its image's properties. What Placement has `allocated` to it, by class,
        overrides what the flavor and image suggest.
        """
        image = image or {}
        amounts = self._request(image, root_on_volume) | dict(allocated or {})
        resources = {name: n for name, n in amounts.items() if n and name not in COMMON}
        if pinned := "PCPU" in resources:
            resources["VCPU"] = amounts["VCPU"]
        settings = (*self.extra_specs.items(), *image.items())
        uncounted = pinned or any(_UNCOUNTED.match(f"{key}={value}") for key, value in settings)
        record: dict[str, Any] = {
            "id": "a new server",
            "host": None,
            "vcpus": self.vcpus if pinned else amounts["VCPU"],
            "memory_mb": amounts["MEMORY_MB"],
            "disk_gb": amounts["DISK_GB"],
            "resources": resources,
            "root_on_volume": root_on_volume,
            "needs_scheduler": uncounted,
            "required_traits": self._traits(image, "required"),
            "forbidden_traits": self._traits(image, "forbidden"),
            "member_of": self.member_of,
            "forbidden_aggregates": self.forbidden_aggregates,
        }
        return Server(**record | fields)

    def setting(self, name: str, image: Mapping[str, str]) -> str:
        """`hw:NAME`, or else the image's `hw_NAME`."""
        return (self.extra_specs.get(f"hw:{name}") or image.get(f"hw_{name}", "")).lower()

    def _request(self, image: Mapping[str, str], root_on_volume: bool) -> dict[str, float]:
        asked: collections.Counter[str] = collections.Counter()
        for name, amount in _requested("resources", self.extra_specs):
            if re.fullmatch(r"[0-9]{1,12}", amount):
                asked[name] += int(amount)
        pinned = asked.pop("PCPU", 0) or self._pinned_cpus(image)
        # The emulator's threads may have a core of their own.
        emulator = bool(pinned) and self.setting("emulator_threads_policy", {}) == "isolate"
        return {
            "VCPU": max(self.vcpus - pinned, 0),
            "PCPU": pinned + emulator,
            "MEMORY_MB": self.memory_mb,
            "DISK_GB": self.local_gb(root_on_volume),
            **asked,
        }

    def _pinned_cpus(self, image: Mapping[str, str]) -> float:
        policy = self.setting("cpu_policy", image)
        if policy != "mixed":
            return self.vcpus if policy == "dedicated" else 0
        realtime = image.get("hw_cpu_realtime_mask") or self.setting("cpu_realtime_mask", {})
        mask = self.setting("cpu_dedicated_mask", {}) or realtime
        chosen: dict[str, set[int]] = {"": set(), "^": set()}
        for sign, first, last in _CPU_RANGE.findall(mask):
            chosen[sign].update(range(int(first), int(last or first) + 1))
        return len((chosen[""] or set(range(int(self.vcpus)))) - chosen["^"])

    def _traits(self, image: Mapping[str, str], how: str) -> frozenset[str]:
        asked = _requested("trait", self.extra_specs)
        asked += [(name, "required") for name, v in _requested("trait", image) if v == "required"]
        threads = {"require": "required", "isolate": "forbidden"}
        asked.append((HYPERTHREADING, threads.get(self.setting("cpu_thread_policy", image), "")))
        return frozenset(name for name, value in asked if value == how)


def _requested(kind: str, specs: Mapping[str, str]) -> list[tuple[str, str]]:
    """The `resources:` or `trait:` keys of a flavor or image, whatever their request group."""
    matches = (_REQUEST.fullmatch(key) for key in specs if key.startswith(kind))
    return [(match[2], specs[match[0]]) for match in matches if match]
