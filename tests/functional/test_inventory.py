"""The inventory, read from the real Nova, Placement and Glance."""

from datetime import datetime, timezone
from unittest import mock

from oslo_config import cfg

from dsm.core.errors import Unavailable
from dsm.openstack import options, placement
from dsm.openstack.api import Api, NotFound, Refused
from dsm.openstack.cloud import Cloud
from dsm.openstack.inventory import read_inventory
from dsm.openstack.mirror import Mirror
from dsm_sandbox.processes import wait_for
from tests.functional.audits import AuditTestCase


class InventoryTest(AuditTestCase):
    def setUp(self):
        super().setUp()
        self.apis = Cloud.connect(self.cloud.session)
        self.settings = options.register(cfg.ConfigOpts())

    def read(self, **arguments):
        return read_inventory(self.apis, self.settings, **arguments)

    def test_the_bulk_read_agrees_with_asking_about_each_host(self):
        self.change_inventory("compute-2", "VCPU", allocation_ratio=2.5, reserved=2)
        self.cloud.boot("tenant", host="compute-1")
        # Placement's search for room in memory does not find this host.
        self.cloud.boot("full", self.cloud.flavor("all", 1, 65536 - 512), host="compute-3")
        self.change_inventory("compute-3", "MEMORY_MB", reserved=512)
        one_by_one = self.read()

        spy = mock.patch.object(Api, "request", autospec=True, side_effect=Api.request)
        with mock.patch.object(placement, "FEW", 0), spy as request:
            in_bulk = self.read()

        self.assertEqual(one_by_one.hosts, in_bulk.hosts)
        self.assertEqual(35, in_bulk.hosts[1].capacity[0])
        self.assertEqual({(0, 0)}, {(h.held_vcpus, h.held_memory_mb) for h in in_bulk.hosts})
        paths = " ".join(call.args[2] for call in request.call_args_list)
        for unasked in (*in_bulk.documents, in_bulk.nodes["compute-4"].hypervisor["id"]):
            self.assertNotIn(unasked, paths)

    def test_lists_are_read_across_pages_and_projects(self):
        compute, began = self.apis.compute, datetime.now(timezone.utc)
        servers = {
            cloud.boot(host="compute-1") for cloud in (self.cloud, self.cloud.project("tenant"))
        }
        for server in servers:
            compute.act(server, "os-migrateLive", {"host": "compute-2", "block_migration": "auto"})
            self.cloud.wait(server)

        self.assertEqual(servers, {server["id"] for server in compute.servers(limit=1)})
        moved = {move["instance_uuid"] for move in compute.migrations(began, limit=1)}
        self.assertEqual(servers, moved)

    def test_the_mirror_follows_nova(self):
        mirror = Mirror(self.apis.compute)
        kept, deleted = self.cloud.boot("kept"), self.cloud.boot("deleted")
        self.assertTrue(all(server.movable for server in self.read(mirror=mirror).servers))

        self.cloud.compute.delete(f"/servers/{deleted}")
        self.cloud.compute.post(f"/servers/{kept}/metadata", json={"metadata": {"optimize": "no"}})
        new = self.cloud.boot("new")
        wait_for(lambda: len(self.cloud.servers()) == 2, "the server to go")

        servers = self.read(mirror=mirror).servers
        self.assertEqual({kept: False, new: True}, {s.id: s.movable for s in servers})
        self.assertEqual(self.read().servers, servers)

    def test_errors_name_the_service_and_its_cause(self):
        with self.assertRaisesRegex(NotFound, "Nova says: Instance nothing could not be found"):
            self.apis.compute.server("nothing")
        with self.assertRaisesRegex(NotFound, "Placement says: .*No resource provider"):
            self.apis.placement.usages("nothing")
        member = Cloud.connect(self.cloud.project("tenant", role="member").session)
        with self.assertRaisesRegex(Refused, "Nova says: Policy doesn't allow"):
            read_inventory(member, self.settings)
        elsewhere = Cloud.connect(self.cloud.session, region_name="Nowhere")
        with self.assertRaisesRegex(Unavailable, "Nova cannot be reached: .*Nowhere"):
            read_inventory(elsewhere, self.settings)
