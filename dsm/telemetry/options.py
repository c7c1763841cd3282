"""The `[dsm_telemetry]` section of nova.conf and watcher.conf."""

import math
from typing import Any

from keystoneauth1 import loading
from oslo_config import cfg

from dsm.core.errors import InvalidInput

GROUP = "dsm_telemetry"
WATCHER_AUTH = "watcher_clients_auth"
TIMEOUT_S = 60

_LABEL: Any = cfg.types.String(regex=r"^[a-zA-Z_][a-zA-Z0-9_]*$")
QUERIES = {
    "host_cpu": "the use of all of each host's CPUs, from 0 to 1",
    "host_memory": "each host's MB in use",
    "host_network": "each host's Mbit/s, in and out together",
    "server_cpu": "each server's cores busy",
    "server_memory": "each server's MB in use",
    "server_network": "each server's Mbit/s, in and out together",
}

OPTIONS = [
    cfg.StrOpt(
        "driver",
        help="Where measurements come from: prometheus, aetos, gnocchi or, for Nova's scheduler, "
        "agent. When neither this nor `url` is set, the first of Watcher's own datasources that "
        "DSM can read; otherwise prometheus.",
    ),
    cfg.URIOpt(
        "url",
        schemes=["http", "https"],
        secret=True,  # It may hold a password.
        help="The address of the source. By default Prometheus is found in Watcher's "
        "[prometheus_client] section, and Aetos and Gnocchi in Keystone's catalog.",
    ),
    cfg.StrOpt("region_name", help="The region of Aetos or Gnocchi. By default Watcher's."),
    cfg.StrOpt(
        "interface",
        choices=["public", "internal", "admin"],
        help="The catalog entry of Aetos or Gnocchi. By default Watcher's, or else public.",
    ),
    cfg.StrOpt(
        "server_metrics",
        choices=["ceilometer", "libvirt"],
        help="Read servers from only these series in Prometheus. By default Ceilometer's, and a "
        "libvirt exporter's for what those miss.",
    ),
    cfg.Opt(
        "host_label",
        type=_LABEL,
        help="The Prometheus label that holds a host's name. By default Watcher's, or else fqdn. "
        "The name in node_uname_info and the usual labels are tried after it.",
    ),
    cfg.Opt(
        "server_label",
        type=_LABEL,
        help="The Prometheus label that holds a server's UUID. For Ceilometer, by default "
        "Watcher's, or else resource; for libvirt-exporter, instance_id.",
    ),
    cfg.FloatOpt(
        "scrape_interval",
        default=60,
        min=0.1,
        max=3600,
        help="Seconds between Prometheus's scrapes, at most.",
    ),
    cfg.FloatOpt(
        "polling_interval",
        min=0.1,
        max=86400,
        help="Seconds between Ceilometer's polls. By default as Prometheus's series show it. With "
        "Gnocchi, the archive's granularity, by default 300.",
    ),
    *(
        cfg.StrOpt(
            f"{meter}_query",
            help=f"Your own query for {gives}: PromQL in which every selector ends in [<range>] "
            "and <label> is the host's or server's label, or Gnocchi's operations.",
        )
        for meter, gives in QUERIES.items()
    ),
]

# Of Watcher's [dsm] section. `dsm check` reads it too.
SAMPLE_INTERVAL = cfg.IntOpt(
    "sample_interval",
    default=300,
    min=1,
    max=3600,
    help="Seconds between the samples on which servers are moved and resized.",
)


def register(conf: cfg.ConfigOpts) -> None:
    conf.register_opts(OPTIONS, GROUP)
    loading.register_session_conf_options(conf, GROUP)
    loading.register_auth_conf_options(conf, GROUP)
    conf.set_default("timeout", TIMEOUT_S, GROUP)  # keystoneauth would wait for ever.


def register_watchers(conf: cfg.ConfigOpts) -> None:
    """The settings that DSM borrows from Watcher, to read a watcher.conf outside Watcher."""
    labels = ("fqdn_label", "instance_uuid_label")
    secrets = ("username", "password", "cafile", "certfile", "keyfile")
    for group, names in {
        "prometheus_client": ("host", *labels, *secrets),
        "aetos_client": ("interface", "region_name", *labels),
        "gnocchi_client": ("endpoint_type", "region_name"),
    }.items():
        conf.register_opts([cfg.StrOpt(name) for name in names], group)
    conf.register_opt(cfg.PortOpt("port", default=9090), "prometheus_client")
    conf.register_opt(cfg.ListOpt("datasources"), "watcher_datasources")
    loading.register_session_conf_options(conf, WATCHER_AUTH)
    loading.register_auth_conf_options(conf, WATCHER_AUTH)


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    connection = loading.get_session_conf_options() + loading.get_auth_common_conf_options()
    return [(GROUP, OPTIONS + connection)]


def of_watcher(conf: cfg.ConfigOpts, group: str, name: str) -> Any:
    """One of Watcher's own settings, or None outside Watcher."""
    return conf[group][name] if group in conf and name in conf[group] else None


def check(conf: cfg.ConfigOpts) -> None:
    check_values(conf, GROUP)
    for name in ("timeout", "scrape_interval", "polling_interval"):
        if (seconds := conf[GROUP][name]) is not None and not 0 < seconds < math.inf:
            raise InvalidInput(f"The [{GROUP}] option {name} must be a number of seconds above 0.")


def check_values(conf: cfg.ConfigOpts, group: str) -> None:
    """oslo.config parses a value only when it is read, which would be in mid-audit."""
    for name in conf[group]:
        try:
            conf[group][name]
        except cfg.Error as error:
            # Its own message would quote the address, and any password in it.
            cause = "it must begin with http:// or https://" if name == "url" else error
            raise InvalidInput(f"The [{group}] option {name} is not valid: {cause}") from None
