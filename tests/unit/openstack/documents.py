"""What the APIs of a libvirt cloud say, in the parts that DSM reads."""

from datetime import datetime, timezone

from oslo_config import cfg

from dsm.openstack import options
from dsm.openstack.aggregates import Aggregates
from dsm.openstack.flavors import flavor_of
from dsm.openstack.hosts import as_hosts
from dsm.openstack.inventory import Inventory
from dsm.openstack.nodes import Node
from dsm.openstack.placement import Provider, Resource
from dsm.openstack.servers import HOST, STATE, TASK, as_server, image_properties
from dsm.telemetry.base import Window

NOW = datetime(2026, 5, 1, 12, tzinfo=timezone.utc)


def settings(**overrides):
    conf = cfg.ConfigOpts()
    group = options.register(conf)
    for name, value in overrides.items():
        conf.set_override(name, value, options.GROUP)
    return group


def node(
    host="a", aggregates=(), features=("avx",), version=8002000, resources=None, **service_fields
):
    service = {
        "id": f"service-{host}",
        "host": host,
        "zone": "nova",
        "status": "enabled",
        "state": "up",
        "disabled_reason": None,
        **service_fields,
    }
    hypervisor = {
        "id": f"provider-{host}",
        "hypervisor_hostname": f"{host}.example.org",
        "hypervisor_type": "QEMU",
        "hypervisor_version": version,
        "cpu_info": {"arch": "x86_64", "vendor": "Intel", "features": list(features)},
    }
    plain = {
        "VCPU": Resource(16, 0, 4),
        "MEMORY_MB": Resource(65536, 512),
        "DISK_GB": Resource(1000),
    }
    chosen = {name: one for name, one in (plain | (resources or {})).items() if one}
    metadata = aggregates if isinstance(aggregates, dict) else {name: {} for name in aggregates}
    groups = [
        {"id": number, "name": name, "metadata": metadata[name]}
        for number, name in enumerate(metadata, 1)
    ]
    return Node(service, hypervisor, Provider(chosen, frozenset()), groups)


def server(server_id="s", host="a", specs=None, properties=None, **fields):
    size = {"vcpus": 4, "ram": 8192, "disk": 20, "ephemeral": 5, "swap": 512}
    return {
        "id": server_id,
        "name": f"name-{server_id}",
        "tenant_id": "project",
        HOST: host,
        STATE: "active",
        TASK: None,
        "OS-EXT-STS:power_state": 1,
        "updated": "2026-05-01T10:00:00Z",
        "locked": False,
        "metadata": {},
        "flavor": {**size, "original_name": "large", "extra_specs": specs or {}},
        "image": {"id": "image", "properties": properties or {}},
        "pinned_availability_zone": None,
        "scheduler_hints": {},
        **fields,
    }


def inventory(nodes, documents, image=(), **overrides):
    """All servers have this `image`, and their flavors are on offer."""
    by_host = {one.service["host"]: one for one in nodes}
    aggregates = Aggregates(by_host, [d["flavor"].get("extra_specs", {}) for d in documents])
    image = None if image is None else dict(image)

    def record(document):
        server = as_server(document, by_host[document[HOST]], image, frozenset(), False)
        return aggregates.bind(server, flavor_of(document), image_properties(document, image))

    return Inventory(
        hosts=as_hosts(by_host, settings(**overrides), aggregates),
        servers=list(map(record, documents)),
        groups=[],
        migrations=[],
        nodes=by_host,
        documents={document["id"]: document for document in documents},
        aggregates=aggregates,
    )


def snapshot_of(cloud):
    return cloud.snapshot(Window(NOW, 300, 0))
