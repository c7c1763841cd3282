"""DSM's PromQL. Series keep their targets' labels, by which `names` finds the hosts.

A rate is a `deriv`, not a `rate`. Where an exporter was down for part of the range, `rate`
spreads what it saw over all of it, and an idle host would look busy.
"""

from dsm.telemetry.store import Meter

_MB = 2**20


def _last(selector: str) -> str:
    return f"last_over_time({selector}[<range>])"


def _rate(selector: str) -> str:
    return f"deriv({selector}[<range>])"


def _unless_one_sample(rates: str, selector: str) -> str:
    """VictoriaMetrics gives a single sample a slope of 0."""
    return f"({rates} unless count_over_time({selector}[<range>]) == 1)"


def _busiest(expression: str) -> str:
    return f"max without (device) ({expression})"


def _with_uuid(expression: str) -> str:
    """Each of the three libvirt exporters keeps a domain's UUID in another series."""
    uuids = (
        f'label_replace({_last("libvirt_domain_openstack_info")}, "uuid", "$1", "instance_id", '
        f'"(.+)") or {_last("libvirt_domain_info_meta")} or {_last(_DOMAIN_CPU + _HAS_UUID)}'
    )
    return (
        f"({expression}) * on (instance, domain) group_left (<label>) "
        f'group by (instance, domain, <label>) (label_replace({uuids}, "<label>", "$1", "uuid", '
        '"(.+)"))'
    )


_DOMAIN_CPU, _HAS_UUID = "libvirt_domain_info_cpu_time_seconds_total", '{uuid!=""}'
_IDLE, _IOWAIT = (f'node_cpu_seconds_total{{mode="{mode}"}}' for mode in ("idle", "iowait"))
_GUESTS = _last('node_cpu_guest_seconds_total{mode="user"}')
_TOTAL = _last("node_memory_MemTotal_bytes")
_USED = f"{_TOTAL} - {_last('node_memory_MemAvailable_bytes')}"
_FREE_PAGES = f"{_last('node_memory_HugePages_Free')} * {_last('node_memory_Hugepagesize_bytes')}"

CPU_COUNT = f"count without (cpu, mode) ({_last(_IDLE)})"
UNAME = _last("node_uname_info")

# A CPU that waits for a disk is free to work. The clamp absorbs a scrape's timing error.
_BUSY = (
    f"clamp_min(sum without (mode) (sum without (cpu) (1 - {_rate(_IDLE)}) "
    f"or -sum without (cpu) ({_rate(_IOWAIT)})), 0)"
)

HOST_METERS = {
    "host_cpu": Meter(_unless_one_sample(_BUSY, "node_memory_MemTotal_bytes"), per_cpu=True),
    # On the CPUs that have never run a guest, while others have. DPDK spins on such ones.
    "host_reserved": Meter(
        f"sum without (cpu, mode) (1 - {_rate(_IDLE)} and ignoring (mode) "
        f"({_GUESTS} == 0 and ignoring (cpu) {_GUESTS} > 0))",
        per_cpu=True,
    ),
    # Linux counts a whole pool of huge pages as unavailable, used or not.
    "host_memory": Meter(f"({_USED} - {_FREE_PAGES} or {_USED}) / {_MB}"),
}

_GUEST_TOTAL = _last("libvirt_domain_memory_stats_available_bytes")
_GUEST_FREE = _last("libvirt_domain_memory_stats_usable_bytes")

LIBVIRT_METERS = {
    "server_cpu": Meter(_with_uuid(_unless_one_sample(_rate(_DOMAIN_CPU), _DOMAIN_CPU))),
    # A guest with no balloon statistics shows zeros.
    "server_memory": Meter(_with_uuid(f"{_GUEST_TOTAL} - ({_GUEST_FREE} > 0)"), scale=1 / _MB),
    "server_resident": Meter(
        _with_uuid(f"{_last('libvirt_domain_memory_stats_rss_bytes')} > 0"), scale=1 / _MB
    ),
}
CEILOMETER_METERS = {
    # Scraped more often than it is polled, this counter is a staircase, on which PromQL's rates
    # are wrong by up to a half. So DSM takes the differences itself.
    "server_cpu": Meter(_last("ceilometer_cpu"), polled=True, counter=True, scale=1e-9),
    "server_memory": Meter(_last("ceilometer_memory_usage"), polled=True),
    "server_resident": Meter(_last("ceilometer_memory_resident"), polled=True),
}
# By the option `server_metrics`.
SERVER_METERS = {
    "ceilometer": CEILOMETER_METERS,
    "libvirt": LIBVIRT_METERS,
    None: {
        name: m._replace(fallback=LIBVIRT_METERS[name]) for name, m in CEILOMETER_METERS.items()
    },
}

_NIC = '{device=~"(en|eth|em|ib|bond).*"}'
_SPEED = f"({_last(f'node_network_speed_bytes{_NIC}')} > 0)"

# What the scheduler reads besides CPU and memory.
READINGS = {
    "age_s": "time() - timestamp(node_memory_MemAvailable_bytes)",
    "total_mb": f"{_TOTAL} / {_MB}",
    "cpus": CPU_COUNT,
    "uname": UNAME,
    "disk_share": _busiest(_rate("node_disk_io_time_seconds_total")),
    "receive_share": _busiest(f"{_rate(f'node_network_receive_bytes_total{_NIC}')} / {_SPEED}"),
    "transmit_share": _busiest(f"{_rate(f'node_network_transmit_bytes_total{_NIC}')} / {_SPEED}"),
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
    # VictoriaMetrics counts its steps from the start of the range, and Prometheus 3 leaves it out.
    return f"({query}\n)[{samples * step_ms}ms:{step_ms}ms]"
