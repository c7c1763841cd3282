"""How commands reach a running cloud."""

from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from keystoneauth1 import loading
from keystoneauth1.exceptions import ClientException
from oslo_config import cfg

from dsm.core.errors import InvalidInput
from dsm.openstack import options as inventory_options
from dsm.openstack.cloud import Cloud
from dsm.reading import blaming
from dsm.telemetry import connection, options

# Each has a conf.d folder of its own, beside its project's.
PROGRAMS = {"nova": ["nova-scheduler"], "watcher": ["watcher-applier", "watcher-decision-engine"]}


def reach(
    os_cloud: str | None,
    config_file: Sequence[Path],
    url: str | None = None,
    driver: str | None = None,
) -> tuple[Cloud, cfg.ConfigOpts]:
    """From the values of `cloud_options` or `credentials_options`."""
    conf = read_config(*config_file, url=url, driver=driver)
    return connect(os_cloud, conf), conf


def read_config(*paths: Path, url: str | None = None, driver: str | None = None) -> cfg.ConfigOpts:
    """As a service that is given these with --config-file and --config-dir."""
    named = [file for path in paths for file in (_files_in(path) if path.is_dir() else [path])]
    return read_files(*default_files(paths), *named, url=url, driver=driver)


def default_files(paths: Sequence[Path]) -> list[Path]:
    """What a service reads unasked, before the files that it is given. A folder ends that."""
    if any(path.is_dir() for path in paths):
        return []
    folders = (
        path.with_name(f"{name}.conf.d")
        for path in paths
        for name in (path.stem, *PROGRAMS.get(path.stem, ()))
    )
    return [file for folder in folders if folder.is_dir() for file in _files_in(folder)]


def _files_in(folder: Path) -> list[Path]:
    with blaming(folder):  # A glob would take a folder that cannot be read for an empty one.
        return sorted(f for f in folder.iterdir() if f.suffix == ".conf" and f.name[0] != ".")


def read_files(*paths: Path, url: str | None = None, driver: str | None = None) -> cfg.ConfigOpts:
    """Later files override earlier ones, and the command line's telemetry all of them."""
    conf = cfg.ConfigOpts()
    with blaming(", ".join(map(str, paths))):
        try:
            files = [f"--config-file={path}" for path in paths]
            conf(files, default_config_files=[], default_config_dirs=[])
        except cfg.ConfigFileParseError as error:
            # oslo.config quotes the line, which may hold a password.
            raise InvalidInput(f"{str(error.msg).partition(': ')[0]}.") from None
        except cfg.Error as error:
            raise InvalidInput(str(error)) from None
    options.register(conf)
    options.register_watchers(conf)
    try:
        if url or driver:
            conf.set_override("driver", driver or "prometheus", options.GROUP)
        if url:
            conf.set_override("url", url, options.GROUP)
    except ValueError:
        raise InvalidInput("--telemetry must begin with http:// or https://.") from None
    return conf


def inventory_settings(conf: cfg.ConfigOpts) -> Any:
    settings = inventory_options.register(conf)
    options.check_values(conf, inventory_options.GROUP)
    return settings


def audit_options(conf: cfg.ConfigOpts) -> Any:
    """The `[dsm]` section, by the definitions that Watcher's plug-in publishes."""
    (published,) = metadata.entry_points(group="oslo.config.opts", name="dsm.watcher")
    conf.register_opts(dict(published.load()())["dsm"], "dsm")
    options.check_values(conf, "dsm")
    return conf.dsm


def connect(os_cloud: str | None, conf: cfg.ConfigOpts) -> Cloud:
    loading.register_session_conf_options(conf, "nova")
    loading.register_auth_conf_options(conf, "nova")
    conf.register_opts([cfg.StrOpt("region_name"), cfg.ListOpt("valid_interfaces")], "nova")
    watchers = (connection.session_of(conf, group) for group in ("nova", options.WATCHER_AUTH))
    if not os_cloud and (session := next(filter(None, watchers), None)):
        interface = conf.nova.valid_interfaces or ["internal", "public"]
        return Cloud.connect(session, interface=interface, region_name=conf.nova.region_name)

    import openstack.config  # It takes a second.

    try:
        entry = openstack.config.OpenStackConfig().get_one(os_cloud)
        session = entry.get_session()
    except (openstack.exceptions.ConfigException, ClientException) as error:
        raise InvalidInput(
            f"There are no usable credentials: {str(error).rstrip('.')}. Name a cloud from "
            "clouds.yaml with --os-cloud."
        ) from None
    region_name = entry.get_region_name() or None
    conf.set_default("region_name", region_name, options.GROUP)
    conf.set_default("interface", entry.get_interface(), options.GROUP)
    return Cloud.connect(session, interface=entry.get_interface(), region_name=region_name)
