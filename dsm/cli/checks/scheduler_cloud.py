"""Does the scheduler's nova.conf suit the cloud's aggregates, flavors and audits?"""

import re
from collections.abc import Iterator, Mapping

from oslo_config import cfg

from dsm.cli.checks.finding import Finding
from dsm.cli.checks.scheduler import COMPETING, enabling, register
from dsm.core.placement import PlacementParameters, overrides
from dsm.core.strategies.migration.parameters import BalanceParameters
from dsm.core.wording import some
from dsm.openstack.api import Document
from dsm.openstack.audits import MIGRATING, continuous_audits, running
from dsm.openstack.compute import Compute
from dsm.openstack.watcher import Watcher

# For each of Nova's filters, the `key=value` pairs that mean nothing without it.
_OF_AGGREGATES = {
    "AggregateMultiTenancyIsolation": r"filter_tenant_id",
    "AggregateImagePropertiesIsolation": r"(hw|img|os)_",
    "AggregateTypeAffinityFilter": r"instance_type=",
    "AggregateNumInstancesFilter": r"max_instances_per_host=",
    "AggregateIoOpsFilter": r"max_io_ops_per_host=",
}
_OF_FLAVORS = {
    "AggregateInstanceExtraSpecsFilter": r"aggregate_instance_extra_specs:",
    "ComputeCapabilitiesFilter": r"capabilities:|hw:maxphysaddr_bits=",
    "NUMATopologyFilter": (
        r"hw:(numa_|mem_page_size=|pmem=|cpu_policy=(dedicated|mixed))|resources\w*:PCPU=[1-9]"
    ),
    "PciPassthroughFilter": r"pci_passthrough:alias=",
}


def check_scheduler_in_cloud(
    nova: cfg.ConfigOpts, compute: Compute, watcher: Watcher
) -> Iterator[Finding]:
    register(nova)
    aggregates = {one["name"]: one["metadata"] for one in compute.aggregates() if one["hosts"]}
    flavors = {one["name"]: one.get("extra_specs", {}) for one in compute.flavors()}
    yield needed_filters(nova, aggregates, flavors)
    yield from competing_aggregates(aggregates)
    yield from agreement(nova, aggregates, continuous_audits(watcher))


def needed_filters(
    nova: cfg.ConfigOpts, aggregates: Mapping[str, Document], flavors: Mapping[str, Document]
) -> Finding:
    users = _users("aggregate", aggregates, _OF_AGGREGATES) | _users("flavor", flavors, _OF_FLAVORS)
    # A flavor's key without a namespace is matched against aggregates too.
    keys = {key for metadata in aggregates.values() for key in metadata if ":" not in key}
    users["AggregateInstanceExtraSpecsFilter"] += [
        f"flavor {name}" for name, specs in flavors.items() if keys & specs.keys()
    ]
    if nova.scheduler.limit_tenants_to_placement_aggregate:
        del users["AggregateMultiTenancyIsolation"]
    enabled = nova.filter_scheduler.enabled_filters
    off = {name: found for name, found in users.items() if found and name not in enabled}
    if not off:
        return Finding("ok", "needed filters", "No aggregate or flavor needs a filter that is off.")
    text = " ".join(f"{name} is off, but needed by {some(found)}." for name, found in off.items())
    fix = f"{enabling([*enabled, *off])}, under [filter_scheduler]."
    return Finding("problem", "needed filters", text, fix)


def competing_aggregates(aggregates: Mapping[str, Document]) -> Iterator[Finding]:
    """An aggregate's multiplier overrides the 0 in nova.conf."""
    for name, metadata in aggregates.items():
        if keys := [key for key in COMPETING if re.search("[1-9]", metadata.get(key, ""))]:
            text = f"Aggregate {name} sets {some(keys)}, which can cancel DSM's score on its hosts."
            fix = "Unset it, and use dsm:policy=spread where servers should be spread."
            yield Finding("warning", "weighers", text, fix)


def agreement(
    nova: cfg.ConfigOpts, aggregates: Mapping[str, Document], audits: list[Document]
) -> Iterator[Finding]:
    """What the scheduler packs past an audit's threshold, that audit moves away again."""
    relieving = [
        {"upper_threshold": BalanceParameters().upper_threshold, **(audit["parameters"] or {})}
        for audit in running(audits)
        if audit["strategy_name"] in MIGRATING
    ]
    for option, threshold in ("cpu_limit", "upper_threshold"), ("memory_limit", "memory_threshold"):
        lowest = min((one.get(threshold) or 1 for one in relieving), default=1)
        limits = _limits(option, nova.dsm_scheduler[option], aggregates)
        if past := [f"{limit:.0%} in {owner}" for owner, limit in limits.items() if limit > lowest]:
            text = f"{option} is {some(past)}, and an audit relieves hosts at {lowest:.0%}."
            fix = f"Lower {option}, or raise the audit's {threshold}."
            yield Finding("warning", "limits", text, fix)


def _limits(option: str, default: float, aggregates: Mapping[str, Document]) -> dict[str, float]:
    own, limits = PlacementParameters.parse({option: default}), {"nova.conf": default}
    for name, metadata in aggregates.items():
        parameters, _ = overrides.apply(own, overrides.of_aggregate(name, metadata))
        if (limit := getattr(parameters, option)) != default:
            limits[f"aggregate {name}"] = limit
    return limits


def _users(
    kind: str, owners: Mapping[str, Document], patterns: dict[str, str]
) -> dict[str, list[str]]:
    return {
        needed: [
            f"{kind} {name}"
            for name, pairs in owners.items()
            if any(re.match(pattern, f"{key}={value}") for key, value in pairs.items())
        ]
        for needed, pattern in patterns.items()
    }
