"""What Nova's filters read from aggregates and hypervisors, as rules for each server.

No API shows which filters are on. So each is taken to be, unless the server's own host breaks it.
"""

import collections
import contextlib
import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from msgspec.structs import replace
from oslo_utils import specs_matcher

from dsm.core.model.flavor import Flavor
from dsm.core.model.records import Server
from dsm.openstack.api import Document
from dsm.openstack.nodes import Node

Specs = Mapping[str, str]
Admission = dict[str, set[str]]  # By key, the only values that a host admits.

TENANT, FLAVOR = "filter_tenant_id", "instance_type"
SEGMENT = "Neutron segment id "  # How Neutron names the aggregate of a routed network's segment.

_ADMISSION_KEY = re.compile(rf"{TENANT}|{FLAVOR}$|(hw|img|os)_\w+$")
# The zone, which `Host.zone` holds, and keys that only rank hosts or that Nova no longer reads.
_HARMLESS_KEY = re.compile(
    r"availability_zone|\w+_weight_multiplier|\w+_allocation_ratio|max_io_ops_per_host"
    r"|dsm:\w+(?<!_limit)"
)
_SHOWN_CAPABILITIES = ("cpu_info", "hypervisor_type", "hypervisor_version", "hypervisor_hostname")


class Aggregates:
    def __init__(
        self, nodes: Mapping[str, Node], offered: Iterable[Specs] = (), in_use: Iterable[Specs] = ()
    ) -> None:
        """With the extra specs of the flavors on offer, and of those that servers have."""
        offered = list(offered)
        self._nodes = nodes
        self._metadata = {a["name"]: a["metadata"] for n in nodes.values() for a in n.aggregates}
        self._asked_keys = {key for specs in offered for key, _ in _asked_of_aggregates(specs)}
        self._capabilities = {one for specs in (*offered, *in_use) for one in _capabilities(specs)}
        self._admissions = dict(map(_admission, nodes.values()))
        self._isolated = {
            name: traits
            for name, metadata in self._metadata.items()
            if (traits := {key[6:] for key, value in metadata.items() if _isolates(key, value)})
        }
        self._image_keys = {k for one in self._admissions.values() for k in one} - {TENANT, FLAVOR}
        self._matching = functools.cache(self._find_matching)
        self._of_tenant = functools.cache(self._find_of_tenant)
        self._refusing = functools.cache(self._find_refusing)
        self.names_of = functools.cache(self._find_names_of)

    def closed(self, node: Node, settings: Any) -> frozenset[str]:
        """What no server enters or leaves, since it may bind in a way that DSM cannot follow."""
        return frozenset(
            name
            for name in (*(one["name"] for one in node.aggregates), *node.provider.sharing)
            if not is_named(name, settings.ignored_aggregates)
            and (
                name in node.provider.sharing
                or is_named(name, (f"{SEGMENT}*", *settings.closed_aggregates))
                or self.unknown_key(name, settings)
            )
        )

    def unknown_key(self, aggregate: str, settings: Any) -> str | None:
        unknown = (
            key
            for key, value in self._metadata.get(aggregate, {}).items()
            if not (_ADMISSION_KEY.match(key) or _HARMLESS_KEY.fullmatch(key))
            and not (_isolates(key, value) or key in self._asked_keys)
            and not is_named(key, settings.label_keys)
        )
        return min(unknown, default=None)

    def bind(self, server: Server, flavor: Flavor, image: Specs | None) -> Server:
        """Add where the server may run. `image` holds its image's properties, if they are known."""
        own, is_placed = self.names_of(server.host), server.host in self._nodes
        asked = [self._matching(*spec) for spec in _asked_of_aggregates(flavor.extra_specs)]
        asked = [names for names in asked if names]
        wanted = (*asked, self._of_tenant(server.project))
        member_of = [names for names in wanted if names and (names & own or not is_placed)]
        member_of += [frozenset([_label(*one)]) for one in _capabilities(flavor.extra_specs)]

        facts = {TENANT: server.project, FLAVOR: flavor.name}
        facts |= {key: (image or {}).get(key) for key in self._image_keys}
        refusing = self._refusing(tuple(facts.items()), server.required_traits)
        if image is None:
            refusing |= self._stricter_on_images(own)
        breaks_a_rule = is_placed and bool(refusing & own or any(not n & own for n in asked))
        return replace(
            server,
            member_of=tuple(member_of),
            forbidden_aggregates=refusing - own if refusing & own else refusing,
            needs_scheduler=server.needs_scheduler or breaks_a_rule,
        )

    def _find_names_of(self, host: str | None) -> frozenset[str]:
        """A host's aggregates, and names that stand for its admission and its capabilities."""
        if (node := self._nodes.get(host or "")) is None:
            return frozenset()
        names = {aggregate["name"] for aggregate in node.aggregates} | {_admission(node)[0]}
        names |= {_label(*one) for one in self._capabilities if _may_offer(node.hypervisor, *one)}
        return frozenset(names - {""})

    def _find_matching(self, key: str, wanted: str) -> frozenset[str]:
        """AggregateInstanceExtraSpecsFilter."""
        return frozenset(
            name
            for name, metadata in self._metadata.items()
            if key in metadata and any(_matches(one, wanted) for one in _values(metadata[key]))
        )

    def _find_of_tenant(self, project: str | None) -> frozenset[str]:
        """`limit_tenants_to_placement_aggregate` keeps a project inside those that name it."""
        return frozenset(
            name
            for name, metadata in self._metadata.items()
            if any(key.startswith(TENANT) and project in _values(v) for key, v in metadata.items())
        )

    def _find_refusing(
        self, facts: tuple[tuple[str, str | None], ...], traits: frozenset[str]
    ) -> frozenset[str]:
        """The filters on tenants, flavors and image properties, and isolation by traits."""
        return frozenset(
            name
            for name, admitted in self._admissions.items()
            if any(value and value not in admitted.get(key, {value}) for key, value in facts)
        ) | {name for name, required in self._isolated.items() if not required <= traits}

    def _stricter_on_images(self, own: frozenset[str]) -> set[str]:
        """All that is known of an unreadable image is that its server's host admits it."""
        known = next((self._admissions[name] for name in own if name in self._admissions), {})
        return {
            name
            for name, admitted in self._admissions.items()
            for key in self._image_keys & admitted.keys()
            if not (key in known and known[key] <= admitted[key])
        }


def is_named(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _admission(node: Node) -> tuple[str, Admission]:
    """Nova pools these keys over a host's aggregates, so each combination has its own name."""
    names: set[str] = set()
    admitted: Admission = collections.defaultdict(set)
    for aggregate in node.aggregates:
        for key, text in aggregate["metadata"].items():
            if match := _ADMISSION_KEY.match(key):
                names.add(aggregate["name"])
                admitted[match[0]] |= _values(text)
    return f"[{', '.join(sorted(names))}]" if names else "", dict(admitted)


def _isolates(key: str, value: str) -> bool:
    return key.startswith("trait:") and value == "required"


def _values(text: str) -> set[str]:
    return {value.strip() for value in text.split(",")}


def _asked_of_aggregates(specs: Specs) -> Iterator[tuple[str, str]]:
    for key, wanted in sorted(specs.items()):
        scope, colon, name = key.partition(":")
        if not colon or scope == "aggregate_instance_extra_specs":
            yield name or scope, wanted


def _capabilities(specs: Specs) -> list[tuple[str, str]]:
    return sorted((key, text) for key, text in specs.items() if key.startswith("capabilities:"))


def _label(key: str, wanted: str) -> str:
    return f"{key}={wanted}"


def _may_offer(hypervisor: Document, key: str, wanted: str) -> bool:
    """ComputeCapabilitiesFilter, as far as the API shows what it reads."""
    _, first, *path = key.split(":")
    if first not in _SHOWN_CAPABILITIES or first not in hypervisor:
        return True
    value = hypervisor[first]
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value is not None and _matches(str(value), wanted)


@functools.lru_cache(maxsize=4096)
def _matches(value: str, wanted: str) -> bool:
    with contextlib.suppress(ValueError, TypeError, SyntaxError):  # As in `>= 4` of a word.
        return value == wanted or specs_matcher.match(value, wanted)
    return False
