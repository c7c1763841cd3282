"""DSM's PromQL. No host's or server's name is ever part of a query.

A rate is a `deriv`, not a `rate`. Where an exporter was down for part of the range, `rate`
spreads what it saw over all of it, and an idle host would look busy.
"""

from dsm.telemetry.store import Meter

_MB = 2**20


def _last(selector: str) -> str:
    return f"last_over_time({selector}[<range>])"


def _rate(selector: str) -> str:
    return f"deriv({selector}[<range>])"


def _highest(expression: str) -> str:
    return f"max by (<label>) ({expression})"


def _with_uuid(expression: str) -> str:
    """The two libvirt exporters in use keep a domain's UUID in different series."""
    uuids = (
        f'label_replace({_last("libvirt_domain_openstack_info")}, "uuid", "$1", "instance_id", '
        f'"(.+)") or {_last("libvirt_domain_info_meta")}'
    )
    return (
        f"({expression}) * on (instance, domain) group_left (<label>) "
        f'group by (instance, domain, <label>) (label_replace({uuids}, "<label>", "$1", "uuid", '
        '"(.+)"))'
    )


_TOTAL = _last("node_memory_MemTotal_bytes")
_USED = f"{_TOTAL} - {_last('node_memory_MemAvailable_bytes')}"
_IDLE = _rate('node_cpu_seconds_total{mode="idle"}')

HOST_METERS = {
    # The clamp absorbs the timing error of a scrape on an idle host.
    "host_cpu": Meter(f"clamp_min(1 - avg by (<label>) ({_IDLE}), 0)"),
    "host_memory": Meter(f"{_highest(_USED)} / {_MB}"),
}

_GUEST_TOTAL = _last("libvirt_domain_memory_stats_available_bytes")
_GUEST_FREE = _last("libvirt_domain_memory_stats_usable_bytes")

SERVER_METERS = {
    "ceilometer": {
        # Scraped more often than it is polled, this counter is a staircase, on which PromQL's
        # rates are wrong by up to a half. So DSM takes the differences itself.
        "server_cpu": Meter(_last("ceilometer_cpu"), polled=True, counter=True, scale=1e-9),
        "server_memory": Meter(_last("ceilometer_memory_usage"), polled=True),
        "server_resident": Meter(_last("ceilometer_memory_resident"), polled=True),
    },
    "libvirt": {
        "server_cpu": Meter(_with_uuid(_rate("libvirt_domain_info_cpu_time_seconds_total"))),
        # A guest with no balloon statistics shows zeros.
        "server_memory": Meter(_with_uuid(f"{_GUEST_TOTAL} - ({_GUEST_FREE} > 0)"), scale=1 / _MB),
        "server_resident": Meter(
            _with_uuid(f"{_last('libvirt_domain_memory_stats_rss_bytes')} > 0"), scale=1 / _MB
        ),
    },
}

_NIC = '{device=~"(en|eth|em|ib|bond).*"}'
_SPEED = f"({_last(f'node_network_speed_bytes{_NIC}')} > 0)"
_FREE_PAGES = f"{_last('node_memory_HugePages_Free')} * {_last('node_memory_Hugepagesize_bytes')}"

# What the scheduler reads besides CPU and memory.
READINGS = {
    "age_s": f"time() - {_highest('timestamp(node_memory_MemAvailable_bytes)')}",
    "total_mb": f"{_highest(_TOTAL)} / {_MB}",
    "free_huge_pages_mb": f"{_highest(_FREE_PAGES)} / {_MB}",
    "disk_share": _highest(_rate("node_disk_io_time_seconds_total")),
    "receive_share": _highest(f"{_rate(f'node_network_receive_bytes_total{_NIC}')} / {_SPEED}"),
    "transmit_share": _highest(f"{_rate(f'node_network_transmit_bytes_total{_NIC}')} / {_SPEED}"),
}


def filled(query: str, label: str, range_s: float, offset_ms: int = 0) -> str:
    # A millisecond less, so that a sample on the boundary is not counted for two intervals.
    selector = f"[{round(range_s * 1000) - 1}ms]" + (f" offset {offset_ms}ms" if offset_ms else "")
    return query.replace("[<range>]", selector).replace("<label>", label)


def together(queries: dict[str, str], label: str) -> str:
    """Several queries as one, told apart by `label`."""
    return " or ".join(
        f'label_replace({query}, "{label}", "{name}", "", "")' for name, query in queries.items()
    )


def over_time(query: str, step_ms: int, samples: int) -> str:
    """A subquery, since Aetos has no `query_range`. The newline ends any comment."""
    return f"({query}\n)[{samples * step_ms - step_ms // 2}ms:{step_ms}ms]"
