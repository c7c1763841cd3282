"""What the APIs of a libvirt cloud say, in the parts that DSM reads."""

from oslo_config import cfg

from dsm.openstack import options
from dsm.openstack.hosts import Node, as_hosts
from dsm.openstack.inventory import Inventory
from dsm.openstack.placement import Provider, Resource
from dsm.openstack.servers import HOST, STATE, TASK, as_server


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
    groups = [{"id": number, "name": name} for number, name in enumerate(aggregates, 1)]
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
        "locked": False,
        "metadata": {},
        "flavor": {**size, "extra_specs": specs or {}},
        "image": {"id": "image", "properties": properties or {}},
        "pinned_availability_zone": None,
        "scheduler_hints": {},
        **fields,
    }


def inventory(nodes, documents, **overrides):
    by_host = {one.service["host"]: one for one in nodes}
    return Inventory(
        hosts=as_hosts(by_host, settings(**overrides)),
        servers=[as_server(d, by_host[d[HOST]], {}, frozenset(), False) for d in documents],
        groups=[],
        migrations=[],
        nodes=by_host,
        documents={document["id"]: document for document in documents},
    )
