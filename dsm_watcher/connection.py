"""The cloud and its telemetry, reached with the credentials in watcher.conf.

They last as long as the process, so that audits and actions share their tokens and connections.
"""

import functools
from typing import Any

from keystoneauth1 import loading
from watcher.conf.clients_auth import WATCHER_CLIENTS_AUTH

import dsm.telemetry
from dsm.openstack.cache import ListCache
from dsm.openstack.cloud import Cloud, Images, Network, Volumes
from dsm.openstack.compute import Compute
from dsm.openstack.placement import Placement
from dsm.openstack.power import Ironic
from dsm.telemetry.base import Telemetry
from dsm.telemetry.cache import Cache
from dsm.telemetry.store import Store
from dsm_watcher.options import CONF


@functools.cache
def cloud() -> Cloud:
    """Glance, Neutron and Cinder are sought where Nova is."""
    nova = _endpoint("nova", CONF.nova_client.endpoint_type.removesuffix("URL"))
    beside_nova = {**nova, "endpoint_override": None}
    placement = _endpoint("placement", CONF.placement_client.interface)
    return Cloud(
        Compute(_session_for("nova"), **nova),
        Placement(_session_for("placement"), **placement),
        Images(_session_for("nova"), **beside_nova),
        Network(_session_for("nova"), **beside_nova),
        Volumes(_session_for("nova"), **beside_nova),
    )


@functools.cache
def ironic() -> Ironic:
    section = CONF.ironic_client
    endpoint = {"interface": section.endpoint_type, "region_name": section.region_name}
    return Ironic(_session(WATCHER_CLIENTS_AUTH), **endpoint)


@functools.cache
def list_cache() -> ListCache:
    return ListCache(cloud().compute)


@functools.cache
def telemetry() -> Telemetry:
    source = dsm.telemetry.load_with_history(CONF)
    return Cache(source, CONF.dsm.sample_interval) if isinstance(source, Store) else source


def credentials_group(service: str) -> str:
    """A service's own section of watcher.conf if that has credentials, as Watcher has it."""
    own = service in CONF and (CONF[service].auth_type or CONF[service].auth_section)
    return service if own else WATCHER_CLIENTS_AUTH


def _session_for(service: str) -> Any:
    return _session(credentials_group(service))


@functools.cache
def _session(group: str) -> Any:
    auth = loading.load_auth_from_conf_options(CONF, group)
    return loading.load_session_from_conf_options(CONF, group, auth=auth)


def _endpoint(service: str, default_interface: str) -> dict[str, Any]:
    if service not in CONF:  # Watcher 16 has only [placement_client].
        return {"interface": default_interface, "region_name": CONF.placement_client.region_name}
    section = CONF[service]
    return {
        "interface": section.valid_interfaces or section.interface or default_interface,
        "region_name": section.region_name,
        "endpoint_override": section.endpoint_override,
    }
