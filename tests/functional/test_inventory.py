"""The inventory, read from the real Nova, Placement and Glance."""

from datetime import datetime, timezone
from unittest import mock

from oslo_config import cfg

from dsm.core.errors import Unavailable
from dsm.core.reasons import Unread
from dsm.openstack import compute, options, placement
from dsm.openstack.api import Api, NotFound, Refused
from dsm.openstack.cache import ListCache
from dsm.openstack.cloud import Cloud
from dsm.openstack.inventory import read_inventory, read_server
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
        nova, began = self.apis.compute, datetime.now(timezone.utc)
        servers = {
            cloud.boot(host="compute-1") for cloud in (self.cloud, self.cloud.project("tenant"))
        }
        for server in servers:
            nova.act(server, "os-migrateLive", {"host": "compute-2", "block_migration": "auto"})
            self.cloud.wait(server)

        self.assertEqual(servers, {server["id"] for server in nova.servers(limit=1)})
        moved = {move["instance_uuid"] for move in nova.migrations(began, limit=1)}
        self.assertEqual(servers, moved)

    def test_the_cache_follows_nova(self):
        cache = ListCache(self.apis.compute)
        kept, deleted = self.cloud.boot("kept"), self.cloud.boot("deleted")
        self.assertTrue(all(server.movable for server in self.read(cache=cache).servers))

        self.cloud.compute.delete(f"/servers/{deleted}")
        self.cloud.compute.post(f"/servers/{kept}/metadata", json={"metadata": {"optimize": "no"}})
        new = self.cloud.boot("new")
        wait_for(lambda: len(self.cloud.servers()) == 2, "the server to go")

        servers = self.read(cache=cache).servers
        self.assertEqual({kept: False, new: True}, {s.id: s.movable for s in servers})
        self.assertEqual(self.read().servers, servers)

    def add_provider(self, name, inventories, **fields):
        placement = self.cloud.placement
        provider = placement.post("/resource_providers", json={"name": name, **fields}).json()
        self.addCleanup(placement.delete, path := f"/resource_providers/{provider['uuid']}")
        self.put(path, "inventories", {name: {"total": n} for name, n in inventories.items()})
        return path

    def put(self, path, key, value):
        body = self.cloud.placement.get(f"{path}/{key}").json()
        self.cloud.placement.put(f"{path}/{key}", json=body | {key: value})
        return body[key]

    def test_placement_shows_what_flavors_do_not(self):
        path, server = self.provider_path("compute-1"), self.cloud.boot(host="compute-1")
        uuid, placement_api = path.rpartition("/")[2], self.cloud.placement
        self.add_provider("gpu", {"VGPU": 4}, parent_provider_uuid=uuid)
        pool = self.add_provider("ceph", {"DISK_GB": 10_000})
        self.put(pool, "traits", ["MISC_SHARES_VIA_AGGREGATE"])
        for member in (pool, path):
            self.addCleanup(self.put, member, "aggregates", self.put(member, "aggregates", [uuid]))
        # As if its image had asked for pinned CPUs, which the simulated hypervisor lacks.
        inventories = placement_api.get(f"{path}/inventories").json()["inventories"]
        self.put(path, "inventories", inventories | {"PCPU": {"total": 8}})
        self.addCleanup(self.put, path, "inventories", inventories)
        consumer = placement_api.get(f"/allocations/{server}").json()
        pinned = {uuid: {"resources": {"PCPU": 2, "MEMORY_MB": 4096, "DISK_GB": 10}}}
        placement_api.put(
            f"/allocations/{server}",
            json=consumer | {"allocations": pinned, "consumer_type": "INSTANCE"},
        )
        self.addCleanup(placement_api.delete, f"/allocations/{server}")

        for few in (placement.FEW, 0):
            with mock.patch.object(placement, "FEW", few):
                inventory = self.read()
            (record,), (host, other, *_) = inventory.servers, inventory.hosts
            self.assertEqual({"PCPU": 2, "VCPU": 0}, record.resources)
            self.assertEqual((True, True), (record.movable, record.needs_scheduler))
            self.assertEqual((16, {"PCPU": 8, "VGPU": 4}), (host.cpus, host.resources))
            self.assertEqual((0, {"PCPU": 0, "VGPU": 0}), (host.held_vcpus, host.held_resources))
            self.assertEqual(({"ceph"}, set()), (host.aggregates, other.aggregates))
        self.assertEqual(
            record.resources, read_server(self.apis, self.cloud.server(server)).resources
        )

    def test_an_older_nova_is_read_with_a_note(self):
        self.cloud.boot(group=self.cloud.group("affinity"), host="compute-1")
        newest = self.read()
        # This Nova refuses 2.999, as an older one does 2.100.
        self.apis.compute.microversion = "2.999"
        with mock.patch.dict(compute.OLDER, {"2.999": "2.95"}):
            older = self.read()

        self.assertNotIn("scheduler_hints", *older.documents.values())
        self.assertEqual([Unread.NO_HINTS(microversion="2.95")], [n.reason for n in older.notes])
        for records in ("hosts", "servers", "groups"):
            self.assertEqual(getattr(newest, records), getattr(older, records))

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
