"""The `[dsm_telemetry]` section of nova.conf and watcher.conf."""

from typing import Any

from keystoneauth1 import loading
from oslo_config import cfg

GROUP = "dsm_telemetry"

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
]


def register(conf: cfg.ConfigOpts) -> None:
    conf.register_opts(OPTIONS, GROUP)
    loading.register_session_conf_options(conf, GROUP)
    loading.register_auth_conf_options(conf, GROUP)


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    connection = loading.get_session_conf_options() + loading.get_auth_common_conf_options()
    return [(GROUP, OPTIONS + connection)]


def of_watcher(conf: cfg.ConfigOpts, group: str, name: str) -> Any:
    """One of Watcher's own settings, or None outside Watcher."""
    return conf[group][name] if group in conf and name in conf[group] else None
