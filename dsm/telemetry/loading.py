"""Choose and build the driver that the configuration names."""

from importlib import metadata
from typing import Any

from keystoneauth1.session import Session
from oslo_config import cfg
from stevedore import DriverManager

from dsm.core.errors import InvalidInput
from dsm.telemetry import options
from dsm.telemetry.base import LoadSource, Telemetry
from dsm.telemetry.store import Store

NAMESPACE = "dsm.telemetry"


def load(conf: cfg.ConfigOpts, keystone: Session | None = None) -> LoadSource:
    """Open no connection, so that it is safe before a fork and while the source is down.

    `keystone` stands in for Watcher's credentials, where a source needs some.
    """
    options.register(conf)
    options.check(conf)
    name = driver_name(conf)
    if name not in (known := sorted(metadata.entry_points(group=NAMESPACE).names)):
        raise InvalidInput(f"[dsm_telemetry] driver is {name!r}; use one of {', '.join(known)}.")
    kind: Any = DriverManager(NAMESPACE, name).driver
    return kind(conf, keystone) if issubclass(kind, Store) else kind(conf)


def load_with_history(conf: cfg.ConfigOpts, keystone: Session | None = None) -> Telemetry:
    source = load(conf, keystone)
    if not isinstance(source, Telemetry):
        raise InvalidInput(
            f"[dsm_telemetry] driver {driver_name(conf)} keeps no history, which strategies need. "
            "Use prometheus, aetos or gnocchi."
        )
    return source


def driver_name(conf: cfg.ConfigOpts) -> str:
    own = conf[options.GROUP]
    if own.driver or own.url:
        return own.driver or "prometheus"
    datasources = options.of_watcher(conf, "watcher_datasources", "datasources") or ()
    if datasources and options.of_watcher(conf, "prometheus_client", "host"):
        # Watcher's default list begins with Gnocchi, whether or not the cloud has one.
        origin = conf.get_location("datasources", "watcher_datasources")
        if origin and origin.location is cfg.Locations.opt_default:
            return "prometheus"
    return next((d for d in datasources if d in ("prometheus", "aetos", "gnocchi")), "prometheus")
