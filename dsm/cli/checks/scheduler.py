"""Does a nova.conf switch DSM's filters and weighers on, and let them have their effect?"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from oslo_config import cfg

from dsm.cli import live
from dsm.cli.checks.finding import Finding
from dsm.core.placement import PlacementParameters
from dsm.core.placement.formulas import OVERLOAD_PENALTY

FILTERS = ("DsmCpuFilter", "DsmMemoryFilter", "DsmLoadFilter")
WEIGHERS = ("DsmCpuWeigher", "DsmMemoryWeigher")
NOVAS_FILTERS = "nova.scheduler.filters.all_filters"
NOVAS_WEIGHERS = "nova.scheduler.weights.all_weighers"
DEFAULT_FILTERS = [
    "ComputeFilter",
    "ComputeCapabilitiesFilter",
    "ImagePropertiesFilter",
    "ServerGroupAntiAffinityFilter",
    "ServerGroupAffinityFilter",
]
# Nova's weighers that can cancel DSM's: each one's option, class and default multiplier.
COMPETING = {
    "ram_weight_multiplier": ("RAMWeigher", 1),
    "cpu_weight_multiplier": ("CPUWeigher", 1),
    "disk_weight_multiplier": ("DiskWeigher", 1),
    "io_ops_weight_multiplier": ("IoOpsWeigher", -1),
    "num_instances_weight_multiplier": ("NumInstancesWeigher", 0),
    "hypervisor_version_weight_multiplier": ("HypervisorVersionWeigher", 1),
}

# Declared again, so that a nova.conf can be checked where Nova is not installed.
_OPTIONS = [
    cfg.MultiStrOpt("available_filters", default=[NOVAS_FILTERS]),
    cfg.ListOpt("enabled_filters", default=DEFAULT_FILTERS),
    cfg.ListOpt("weight_classes", default=[NOVAS_WEIGHERS]),
    cfg.FloatOpt("build_failure_weight_multiplier", default=1e6),
    *(cfg.FloatOpt(name, default=default) for name, (_, default) in COMPETING.items()),
]
_SCHEDULER_OPTIONS = [
    cfg.IntOpt("max_attempts", default=3),
    cfg.BoolOpt("limit_tenants_to_placement_aggregate", default=False),
]
_OWN_OPTIONS = [
    cfg.FloatOpt(name, default=getattr(PlacementParameters(), name))
    for name in ("weight_multiplier", "cpu_limit", "memory_limit")
]


def register(nova: cfg.ConfigOpts) -> None:
    nova.register_opts(_OPTIONS, "filter_scheduler")
    nova.register_opts(_SCHEDULER_OPTIONS, "scheduler")
    nova.register_opts(_OWN_OPTIONS, "dsm_scheduler")


def check_scheduler(nova: cfg.ConfigOpts) -> Iterator[Finding]:
    register(nova)
    yield _filters(nova.filter_scheduler)
    yield _weighers(nova.filter_scheduler, nova.dsm_scheduler.weight_multiplier)
    yield from _replaced_lists(nova)
    yield from _retries(nova)


def enabling(filters: list[str]) -> str:
    """The advice that keeps these filters, and ends with DSM's."""
    others = [name for name in filters if name not in FILTERS]
    return f"Set enabled_filters = {','.join([*others, *FILTERS])}"


def _filters(section: Any) -> Finding:
    enabled, available = section.enabled_filters, section.available_filters
    ours = [name for name in enabled if name in FILTERS]
    others = [name for name in enabled if name not in FILTERS]
    missing = [name for name in FILTERS if name not in ours]
    if not all(_loads(available, "dsm_nova.filters", "all_filters", name) for name in FILTERS):
        text = "Nova cannot find DSM's filters."
        fix = f"Give available_filters twice: {NOVAS_FILTERS} and dsm_nova.filters.all_filters"
    elif others and not any(path.startswith("nova.") for path in available):
        text = "Nova cannot find its own filters, since available_filters replaces the default."
        fix = f"Add the line available_filters = {NOVAS_FILTERS}"
    elif missing:
        text = f"Not enabled: {', '.join(missing)}."
        fix = enabling(enabled)
    elif enabled != others + ours:
        text = f"{others[-1]} comes after a filter of DSM's, which then cannot apply its limit."
        fix = enabling(enabled)
    else:
        return Finding("ok", "filters", "DSM's filters are enabled.")
    return Finding("problem", "filters", text, f"{fix}, under [filter_scheduler].")


def _weighers(section: Any, own_multiplier: float) -> Finding:
    paths = section.weight_classes
    competing = [
        name
        for name, (weigher, _) in COMPETING.items()
        if section[name] and _loads(paths, "nova.scheduler.weights", "all_weighers", weigher)
    ]
    if not all(_loads(paths, "dsm_nova.weights", "all_weighers", name) for name in WEIGHERS):
        text = "DSM's weighers are not enabled."
        others = [path for path in paths if not path.startswith("dsm_nova.")]
        fix = f"Set weight_classes = {','.join([*others, 'dsm_nova.weights.all_weighers'])}"
    elif not paths[-1].startswith("dsm_nova."):
        text = f"{paths[-1]} comes after DSM's weighers, which then cannot tell which host won."
        fix = "End weight_classes with dsm_nova.weights.all_weighers"
    elif (against := sum(abs(section[name]) for name in competing)) > own_multiplier / 10:
        text = (
            f"Nova's weighers count {against:g} beside DSM's {own_multiplier:g}, and can cancel "
            "them."
        )
        fix = f"Set {', '.join(competing)} to 0"
    else:
        return Finding(
            "ok", "weighers", "DSM's weighers are enabled, and none of Nova's cancels them."
        )
    return Finding("problem", "weighers", text, f"{fix}, under [filter_scheduler].")


def _replaced_lists(nova: cfg.ConfigOpts) -> Iterator[Finding]:
    """A later file's list replaces an earlier one's, and Nova says nothing."""
    for path in nova.config_file[:-1]:
        earlier = live.read_files(Path(path))
        register(earlier)
        for option in "enabled_filters", "weight_classes":
            kept = nova.filter_scheduler[option]
            lost = [name for name in earlier.filter_scheduler[option] if name not in kept]
            if option == "weight_classes" and NOVAS_WEIGHERS in kept:
                lost = [name for name in lost if not name.startswith(("nova.", "dsm_nova."))]
            source: Any = earlier.get_location(option, "filter_scheduler")
            if lost and source.location.is_user_controlled:
                text = f"A later file replaces {option} of {path}, and drops {', '.join(lost)}."
                yield Finding("problem", option, text, f"Set {option} in one file only.")


def _retries(nova: cfg.ConfigOpts) -> Iterator[Finding]:
    section = nova.filter_scheduler
    loaded = _loads(
        section.weight_classes, "nova.scheduler.weights", "all_weighers", "BuildFailureWeigher"
    )
    if nova.scheduler.max_attempts < 2:
        text = "Nova tries no other host when a build fails."
        yield Finding("warning", "retries", text, "Set max_attempts to 3, under [scheduler].")
    if not loaded or section.build_failure_weight_multiplier <= 2 * OVERLOAD_PENALTY:
        text = "When the others are busy, an empty host that fails every build is tried first."
        fix = "Load BuildFailureWeigher, and leave build_failure_weight_multiplier at its default."
        yield Finding("warning", "retries", text, fix)


def _loads(paths: list[str], package: str, finder: str, name: str) -> bool:
    return any(
        path.startswith(f"{package}.") and path.endswith((f".{finder}", f".{name}"))
        for path in paths
    )
