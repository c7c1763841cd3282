"""Nova's real filter and weight handlers over host states, with a clock that a test can move."""

import unittest
import uuid
from datetime import datetime, timezone
from pathlib import Path

import nova.conf
from nova import objects
from nova.scheduler import filters, host_manager, weights

from dsm.telemetry.base import Reading
from dsm_nova import options
from dsm_nova.cache import LoadCache
from dsm_nova.filters import all_filters
from dsm_nova.weights import all_weighers
from dsm_nova.worker import Worker

SAMPLE = Path(__file__).parents[2] / "etc" / "nova" / "dsm.conf"
FILTERS = ["DsmCpuFilter", "DsmMemoryFilter", "DsmLoadFilter"]
CONF = nova.conf.CONF
objects.register_all()
CONF.register_opts(options.OPTIONS, options.GROUP)


def spec(vcpus=2, memory_mb=4096, extra_specs=None, **fields):
    flavor = objects.Flavor(
        name="flavor",
        vcpus=vcpus,
        memory_mb=memory_mb,
        root_gb=0,
        ephemeral_gb=0,
        extra_specs=extra_specs or {},
    )
    defaults = {
        "instance_uuid": str(uuid.uuid4()),
        "num_instances": 1,
        "image": objects.ImageMeta(properties=objects.ImageMetaProps()),
        "scheduler_hints": {},
        **dict.fromkeys(["instance_group", "numa_topology", "pci_requests"]),
        "requested_destination": None,
    }
    return objects.RequestSpec(flavor=flavor, **{**defaults, **fields})


def host(name, vcpus=0, memory_mb=0, cpus=16, total_mb=65536, **fields):
    """A host on which `vcpus` and `memory_mb` are allocated."""
    state = host_manager.HostState(name, name, None)
    state.vcpus_total, state.vcpus_used = cpus, vcpus
    state.total_usable_ram_mb, state.free_ram_mb = total_mb, total_mb - memory_mb
    state.num_instances = vcpus // 2
    state.cpu_allocation_ratio, state.ram_allocation_ratio = 4.0, 1.0
    state.hypervisor_type, state.updated = "QEMU", datetime.now(timezone.utc)
    vars(state).update(fields)
    return state


def aggregate(name="rack", **settings):
    return objects.Aggregate(name=name, metadata={f"dsm:{k}": v for k, v in settings.items()})


def reading(cpu=0.0, memory=0.0, disk=0.0, network=0.0, age_s=0.0, **fields):
    return Reading(age_s, cpu, memory * 65536, 65536, disk, network, **fields)


class Clock:
    def __init__(self):
        self.now = 1000.0

    def __call__(self):
        return self.now


class Scheduler:
    """One worker, with DSM's plug-ins after `stock_weighers`."""

    def __init__(self, stock_weighers=(), weighers=True):
        self.clock = Clock()
        self.cache = LoadCache(self.clock)
        self.worker = Worker(CONF, self.cache)
        self.filters = [kind(self.worker) for kind in all_filters()]
        own = [kind(self.worker) for kind in all_weighers()] if weighers else []
        self.weighers = [*(kind() for kind in stock_weighers), *own]
        self._filter_handler = filters.HostFilterHandler()
        self._weight_handler = weights.HostWeightHandler()

    def measure(self, **readings):
        self.cache.publish(readings)

    def passing(self, hosts, request):
        return self._filter_handler.get_filtered_objects(self.filters, hosts, request)

    def ranked(self, hosts, request):
        passing = self.passing(hosts, request)
        return [
            w.obj for w in self._weight_handler.get_weighed_objects(self.weighers, passing, request)
        ]

    def place(self, hosts, request):
        """As Nova's scheduler does: each server chooses among the hosts that the last one left."""
        chosen = []
        for _ in range(request.num_instances):
            request.instance_uuid = str(uuid.uuid4())
            if not (hosts := self.ranked(hosts, request)):
                for taken in chosen:
                    taken.updated = None
                return []
            hosts[0].consume_from_request(request)
            chosen.append(hosts[0])
        return names(chosen)


def names(hosts):
    return [state.host for state in hosts]


class SchedulerTestCase(unittest.TestCase):
    max_attempts = 1  # With no alternates to keep, what passes is what the limits allow.

    def setUp(self):
        CONF([], default_config_files=[str(SAMPLE)], default_config_dirs=[])
        self.addCleanup(CONF.reset)
        CONF.set_override("enabled_filters", ["ComputeFilter", *FILTERS], "filter_scheduler")
        CONF.set_override("max_attempts", self.max_attempts, "scheduler")
        self.configure(total_workers=1)

    def configure(self, group=options.GROUP, **values):
        for name, value in values.items():
            CONF.set_override(name, value, group)
        self.scheduler = Scheduler()

    def passing(self, hosts, request=None):
        return names(self.scheduler.passing(hosts, request or spec()))

    def ranked(self, hosts, request=None):
        return names(self.scheduler.ranked(hosts, request or spec()))
