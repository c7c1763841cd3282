"""The sandbox has no Cinder, so its part is played here."""

import random
import unittest
from unittest import mock

from dsm.core.errors import Unavailable
from dsm.core.reasons import Fixed, Unread
from dsm.openstack.aggregates import Aggregates
from dsm.openstack.cache import ListCache
from dsm.openstack.cloud import Volume
from dsm.openstack.placement import Resource
from dsm.openstack.residents import Residents
from tests.unit.openstack.documents import node, server


def with_volume(server_id, **fields):
    attached = {"os-extended-volumes:volumes_attached": [{"id": f"of-{server_id}"}]}
    return server(server_id, **attached, **{"OS-EXT-SRV-ATTR:root_device_name": "vda"}, **fields)


class ResidentsTest(unittest.TestCase):
    def setUp(self):
        self.cloud = mock.Mock()
        self.cloud.images.find.return_value = {"image": {}}
        self.cloud.placement.allocations.return_value = {}

    def read(self, *documents, on=None, cache=None):
        self.residents = Residents(self.cloud, documents, cache)
        return self.residents.on({"a": on or node()}, Aggregates({}), shared_storage=False)

    def test_a_root_volume_tells_its_image(self):
        image = {"hw_tpm_version": "2.0", "trait:CUSTOM_A": "required", "min_ram": "a lot"}
        self.cloud.volumes.find.return_value = {"of-s": Volume(False, image, {("s", "vda")})}
        (one,) = self.read(with_volume("s", image=""))
        self.assertEqual((Fixed.VIRTUAL_TPM(), {"CUSTOM_A"}), (one.why_kept, one.required_traits))

    def test_kept_records_follow_every_change(self):
        cache, choose = ListCache(self.cloud.compute), random.Random(1).choice
        self.cloud.volumes.find.return_value = {}
        for _ in range(100):
            self.cloud.images.find.return_value = choose([{}, {"image": {"min_ram": 512}}])
            self.cloud.placement.allocations.return_value = choose([{}, {"s": {"VCPU": 2}}])
            used = choose([{}, {"VCPU": Resource(16, used=4)}])
            on = node(zone=choose("ab"), resources=used | {"MEMORY_MB": Resource(10**5, used=8192)})
            document = server("s", locked=choose([True, False]))
            self.assertEqual(self.read(document, on=on), self.read(document, on=on, cache=cache))

    def test_without_cinder_only_servers_with_volumes_are_set_aside(self):
        self.cloud.volumes.find.side_effect = Unavailable("Down.")
        servers = self.read(with_volume("s"), server("t"))
        self.assertEqual([Fixed.VOLUME_UNREAD(), None], [one.why_fixed for one in servers])
        (note,) = self.residents.notes
        self.assertEqual(Unread.VOLUMES_SET_ASIDE(servers=["s"], error="Down."), note.reason)

    def test_placement_is_asked_only_where_flavors_do_not_add_up(self):
        self.cloud.volumes.find.return_value = {"of-s": Volume(False, None, frozenset())}
        for disk_gb, on_volume in ((26, False), (6, True)):
            amounts = {"VCPU": 4, "MEMORY_MB": 8192, "DISK_GB": disk_gb}
            self.cloud.placement.allocations.return_value = {"s": amounts}
            used = {name: Resource(10**5, used=amount) for name, amount in amounts.items()}
            (one,) = self.read(with_volume("s"), on=node(resources=used))
            self.assertEqual((on_volume, disk_gb), (one.root_on_volume, one.disk_gb))
            self.assertEqual(on_volume, self.cloud.placement.allocations.called)
