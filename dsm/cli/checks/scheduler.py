"""Does a nova.conf switch DSM's filters and weighers on, and let them have their effect?"""

from collections.abc import Iterator
from typing import Any

from oslo_config import cfg

from dsm.cli.checks.finding import Finding

FILTERS = ("DsmCpuFilter", "DsmMemoryFilter", "DsmLoadFilter")
WEIGHERS = ("DsmCpuWeigher", "DsmMemoryWeigher")
NOVAS_FILTERS = "nova.scheduler.filters.all_filters"
NOVAS_WEIGHERS = "nova.scheduler.weights.all_weighers"
# Nova's weighers that go by flavors: each one's option, class and default multiplier.
RIVALS = {
    "ram_weight_multiplier": ("RAMWeigher", 1),
    "cpu_weight_multiplier": ("CPUWeigher", 1),
    "disk_weight_multiplier": ("DiskWeigher", 1),
    "io_ops_weight_multiplier": ("IoOpsWeigher", -1),
}

# Declared again, so that a nova.conf can be checked where Nova is not installed.
_OPTIONS = [
    cfg.MultiStrOpt("available_filters", default=[NOVAS_FILTERS]),
    cfg.ListOpt("enabled_filters", default=[]),
    cfg.ListOpt("weight_classes", default=[NOVAS_WEIGHERS]),
    *(cfg.FloatOpt(name, default=default) for name, (_, default) in RIVALS.items()),
]


def check_scheduler(nova: cfg.ConfigOpts) -> Iterator[Finding]:
    nova.register_opts(_OPTIONS, "filter_scheduler")
    nova.register_opt(cfg.FloatOpt("weight_multiplier", default=1), "dsm_scheduler")
    yield _filters(nova.filter_scheduler)
    yield _weighers(nova.filter_scheduler, nova.dsm_scheduler.weight_multiplier)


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
        fix = f"End enabled_filters with {','.join(FILTERS)}"
    elif enabled != others + ours:
        text = f"{others[-1]} comes after a filter of DSM's, which then cannot apply its limit."
        fix = f"End enabled_filters with {','.join(FILTERS)}"
    else:
        return Finding("ok", "filters", "DSM's filters are enabled.")
    return Finding("problem", "filters", text, f"{fix}, under [filter_scheduler].")


def _weighers(section: Any, own_multiplier: float) -> Finding:
    paths = section.weight_classes
    rivals = [
        name
        for name, (weigher, _) in RIVALS.items()
        if section[name] and _loads(paths, "nova.scheduler.weights", "all_weighers", weigher)
    ]
    if not all(_loads(paths, "dsm_nova.weights", "all_weighers", name) for name in WEIGHERS):
        text = "DSM's weighers are not enabled."
        fix = f"Set weight_classes = {NOVAS_WEIGHERS},dsm_nova.weights.all_weighers"
    elif not paths[-1].startswith("dsm_nova."):
        text = f"{paths[-1]} comes after DSM's weighers, which then cannot tell which host won."
        fix = "End weight_classes with dsm_nova.weights.all_weighers"
    elif (against := sum(abs(section[name]) for name in rivals)) > own_multiplier / 10:
        text = (
            f"Nova's weighers count {against:g} beside DSM's {own_multiplier:g}, and can cancel "
            "them."
        )
        fix = f"Set {', '.join(rivals)} to 0"
    else:
        return Finding(
            "ok", "weighers", "DSM's weighers are enabled, and none of Nova's cancels them."
        )
    return Finding("problem", "weighers", text, f"{fix}, under [filter_scheduler].")


def _loads(paths: list[str], package: str, finder: str, name: str) -> bool:
    return any(
        path.startswith(f"{package}.") and path.endswith((f".{finder}", f".{name}"))
        for path in paths
    )
