"""The inventory's reading of flavors and aggregates, against Nova's own code."""

import logging
import random
import types
import unittest

from nova import objects
from nova.scheduler import utils
from nova.scheduler.filters.aggregate_image_properties_isolation import (
    AggregateImagePropertiesIsolation,
)
from nova.scheduler.filters.aggregate_instance_extra_specs import AggregateInstanceExtraSpecsFilter
from nova.scheduler.filters.aggregate_multitenancy_isolation import AggregateMultiTenancyIsolation
from nova.scheduler.filters.type_filter import AggregateTypeAffinityFilter

from dsm.core.constraints import Constraints
from dsm.core.model.flavor import Flavor
from tests.unit.openstack.documents import inventory, node, server, snapshot_of

objects.register_all()

FILTERS = (
    AggregateImagePropertiesIsolation(),
    AggregateInstanceExtraSpecsFilter(),
    AggregateMultiTenancyIsolation(),
    AggregateTypeAffinityFilter(),
)
METADATA = {
    "tier": ("1", "2", "2, 3"),
    "filter_tenant_id": ("x", "x,y"),
    "instance_type": ("large", "small", "small, large"),
    "os_type": ("linux", "windows"),
}
MIXED = {"hw:cpu_policy": "mixed"}


def request(specs, properties, root_on_volume=False):
    sizes = {"vcpus": 4, "memory_mb": 8192, "root_gb": 20, "ephemeral_gb": 5, "swap": 512}
    return objects.RequestSpec(
        flavor=objects.Flavor(name="large", extra_specs=specs, **sizes),
        image=objects.ImageMeta(properties=objects.ImageMetaProps.from_dict(properties)),
        project_id="project",
        is_bfv=root_on_volume,
    )


class AgreementTest(unittest.TestCase):
    def test_a_flavor_asks_of_placement_what_nova_asks(self):
        sizes = {"vcpus": 4, "memory_mb": 8192, "disk_gb": 20, "ephemeral_gb": 5, "swap_mb": 512}
        for specs, image in (
            ({}, {"trait:CUSTOM_A": "required", "trait:CUSTOM_B": "forbidden"}),
            ({}, {"hw_cpu_policy": "dedicated", "hw_cpu_thread_policy": "require"}),
            ({"hw:cpu_policy": "dedicated", "hw:emulator_threads_policy": "isolate"}, {}),
            ({"hw:cpu_policy": "dedicated", "hw:cpu_thread_policy": "isolate"}, {}),
            (MIXED | {"hw:cpu_dedicated_mask": "0-2,^1"}, {}),
            (MIXED | {"hw:cpu_dedicated_mask": "^0"}, {}),
            (MIXED | {"hw:cpu_realtime": "yes"}, {"hw_cpu_realtime_mask": "^0-1"}),
            ({"resources:PCPU": "4"}, {}),
            ({"resources:VCPU": "2", "resources:DISK_GB": "0", "trait:CUSTOM_A": "forbidden"}, {}),
            ({"resources1:VGPU": "1", "resources2:VGPU": "1", "trait1:CUSTOM_A": "required"}, {}),
        ):
            for on_volume in (False, True):
                with self.subTest(specs=specs, image=image, on_volume=on_volume):
                    novas = utils.ResourceRequest.from_request_spec(
                        request(specs, image, on_volume)
                    )
                    flavor = Flavor(id="f", name="f", extra_specs=specs, **sizes)
                    ours = flavor.as_server(image, root_on_volume=on_volume)
                    amounts = {name: n for name, n in ours.allocation.items() if n}
                    self.assertEqual(dict(novas.merged_resources()), amounts)
                    self.assertEqual(novas.all_required_traits, ours.required_traits)
                    forbidden = novas.get_request_group(None).forbidden_traits
                    self.assertEqual(forbidden, ours.forbidden_traits)

    def test_a_server_may_go_where_novas_filters_let_it(self):
        self.addCleanup(logging.disable, logging.NOTSET)
        logging.disable(logging.WARNING)  # Of each key that is no image property.
        dice, compared = random.Random(0), 0
        for _ in range(150):
            keys = dice.choices(list(METADATA), k=5)
            aggregates = {
                f"{key} {n}": {key: dice.choice(METADATA[key])} for n, key in enumerate(keys)
            }
            own = [
                dict(dice.sample(list(aggregates.items()), dice.randint(0, 3))) for _ in range(8)
            ]
            specs = {"aggregate_instance_extra_specs:tier": dice.choice(("2", ">= 2", "s!= 2"))}
            properties = dice.choice(({}, {"os_type": "linux"}))
            spec, passing = request(specs, properties), []
            for host, one in enumerate(own):
                metadata = [types.SimpleNamespace(metadata=data) for data in one.values()]
                state = types.SimpleNamespace(host=host, aggregates=metadata)
                passing += [host] * all(each.host_passes(state, spec) for each in FILTERS)
            if passing:
                nodes = [node(str(host), one) for host, one in enumerate(own)]
                document = server(host=str(passing[0]), specs=specs, properties=properties)
                snapshot = snapshot_of(inventory(nodes, [document]))
                eligible = Constraints(snapshot).eligible(snapshot.servers[0])
                self.assertEqual(passing, eligible.tolist(), (own, specs, properties))
                compared += 1
        self.assertGreater(compared, 30)
