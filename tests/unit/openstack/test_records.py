import unittest
from datetime import datetime, timezone

from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Usage
from dsm.core.rules import Rules
from dsm.openstack.migrations import as_migrations
from dsm.openstack.parking import Parking
from dsm.openstack.placement import Resource
from dsm.openstack.servers import TASK, as_server, hinted_groups
from dsm.telemetry.base import Window
from tests.unit.openstack.documents import inventory, node, server

NOW = datetime(2026, 5, 1, 12, tzinfo=timezone.utc)


def record(document, on=None, image=(), rare=(), shared_storage=False):
    image = None if image is None else dict(image)
    return as_server(document, on or node(), image, frozenset(rare), shared_storage)


def snapshot_of(cloud):
    use = Usage.unmeasured(len(cloud.hosts)), Usage.unmeasured(len(cloud.servers))
    return cloud.snapshot(Window(NOW, 300, 0), *use)


class ServerTest(unittest.TestCase):
    def test_what_stays_put(self):
        for document, cause in (
            (server(specs={"hw:cpu_policy": "dedicated"}), "pinned CPUs"),
            (server(properties={"hw_cpu_policy": "mixed"}), "pinned CPUs"),
            (server(specs={"resources:PCPU": "4"}), "pinned CPUs"),
            (server(specs={"hw:mem_page_size": "1GB"}), "huge pages"),
            (server(properties={"hw_mem_page_size": "large"}), "huge pages"),
            (server(specs={"pci_passthrough:alias": "a100:1"}), "PCI devices"),
            (server(specs={"resources_GPU:VGPU": "1"}), "a vGPU"),
            (server(specs={"resources:CUSTOM_LICENCE": "1"}), "CUSTOM_LICENCE"),
            (server(specs={"hw:mem_encryption": "True"}), "encrypted memory"),
            (server(specs={"capabilities:cpu_info:model": "x"}), "capabilities:cpu_info"),
            (server(scheduler_hints={"query": ["[]"]}), "scheduler hint query"),
            (server(locked=True), "locked"),
            (server(metadata={"optimize": " FALSE"}), "optimize="),
            (server(metadata={"optimize": "flase"}), "optimize="),
            (server(**{TASK: "image_snapshot"}), "image_snapshot"),
            (server(**{"OS-EXT-STS:power_state": 4}), "not running"),
            (server(flavor={"vcpus": 1, "ram": 1, "disk": 1, "ephemeral": 0, "swap": 0}), "policy"),
        ):
            with self.subTest(cause):
                self.assertFalse(record(document).movable)
                self.assertIn(cause, record(document).why_fixed)

    def test_what_only_looks_special_may_move(self):
        specs = {
            "hw:cpu_policy": "shared",
            "hw:mem_page_size": "small",
            "hw:mem_encryption": "false",
            "resources:VGPU": "0",
            "quota:cpu_shares": "2048",
        }
        hints = {"group": ["g"], "different_host": ["other"]}
        document = server(specs=specs, metadata={"optimize": "True"}, scheduler_hints=hints)
        self.assertIsNone(record(document).why_fixed)
        (group,) = hinted_groups(document)
        self.assertEqual(("anti-affinity", ("s", "other")), (group.policy, group.members))

    def test_sizes_are_placements(self):
        self.assertEqual((4, 8192, 26), record(server()).size)
        self.assertEqual(6, record(server(image="")).disk_gb)
        self.assertEqual(2, record(server(specs={"resources:VCPU": "2"})).vcpus)
        self.assertEqual(26, record(server()).copied_disk_gb)
        self.assertEqual(0, record(server(), shared_storage=True).copied_disk_gb)

    def test_a_volumes_image_may_ask_for_anything_that_its_host_has(self):
        rare = {"CUSTOM_GOLD", "COMPUTE_VOLUME_MULTI_ATTACH"}
        self.assertEqual(rare, record(server(image=""), image=None, rare=rare).required_traits)
        known = record(server(), image={"trait:CUSTOM_A": "required"}, rare=rare)
        self.assertEqual({"CUSTOM_A", "COMPUTE_VOLUME_MULTI_ATTACH"}, known.required_traits)
        pinning = node(resources={"PCPU": Resource(8, used=4)})
        self.assertIn("pinned", record(server(image=""), on=pinning).why_fixed)

    def test_a_server_stays_in_its_zone(self):
        self.assertEqual("east", record(server(), on=node(zone="east")).zone)
        self.assertEqual("west", record(server(pinned_availability_zone="west")).zone)


class HostTest(unittest.TestCase):
    def refusals(self, source, destination, **settings):
        snapshot = snapshot_of(inventory([source, destination], [server()], **settings))
        return " ".join(Rules(snapshot).refusals(snapshot.servers[0], 1))

    def test_a_guest_moves_to_a_newer_cpu_or_hypervisor_but_not_back(self):
        new = {"features": ("avx", "avx512f"), "version": 9000000}
        self.assertEqual("", self.refusals(node(), node("b", **new)))
        self.assertIn("avx512f", self.refusals(node(**new), node("b")))
        self.assertIn("QEMU 9000000", self.refusals(node(**new), node("b"), compare_cpus=False))
        same_version = node("b", version=9000000)
        self.assertEqual("", self.refusals(node(**new), same_version, compare_cpus=False))

    def test_cells_and_aggregates(self):
        self.assertIn("cell", self.refusals(node(), node("b"), cells="b*:two"))
        racked = node(aggregates=["rack-1"]), node("b", aggregates=["rack-2"])
        self.assertIn("aggregates", self.refusals(*racked))
        self.assertEqual("", self.refusals(*racked, ignored_aggregates="rack-*"))

    def test_a_disk_shared_through_placement_does_not_bind(self):
        shared = {"resources": {"DISK_GB": None}}
        self.assertEqual("", self.refusals(node(**shared), node("b", **shared)))

    def test_dedicated_cpus_are_physical_but_not_on_offer(self):
        (host,) = inventory([node(resources={"PCPU": Resource(8)})], []).hosts
        self.assertEqual((24, 64), (host.cpus, host.capacity[0]))

    def test_the_first_pattern_counts_and_the_snapshot_can_be_stored(self):
        cloud = inventory(
            [node(), node("b")], [server()], watts="a:90 170 240,*:1 2", network_mbps="b:25000"
        )
        stored = Snapshot.from_dict(snapshot_of(cloud).to_dict())
        self.assertEqual(cloud.hosts, stored.hosts)
        settings = [(host.watts, host.network_mbps) for host in stored.hosts]
        self.assertEqual([((90, 170, 240), None), ((1, 2), 25000)], settings)

    def test_only_dsms_own_mark_means_parked(self):
        mark = Parking(NOW, powered_off=True)
        self.assertEqual(mark, Parking.of({"status": "disabled", "disabled_reason": mark.reason}))
        for reason in (
            None,
            "AUTO: Connection to libvirt lost",
            "watcher_disabled",
            f"{mark.reason}, and its fan is broken",
            "Parked by DSM at 2026-13-45T00:00:00Z",
        ):
            self.assertIsNone(Parking.of({"status": "disabled", "disabled_reason": reason}))


class MigrationTest(unittest.TestCase):
    def statuses(self, newest_first, **fields):
        ends = {"instance_uuid": "s", "source_compute": "a", "dest_compute": "b"}
        times = {"created_at": "2026-05-01T11:00:00.000000", "updated_at": None}
        records = [{"status": status, **ends, **times} for status in newest_first]
        return [move.status for move in as_migrations(records, {"s": server(**fields)})]

    def test_a_move_runs_only_while_its_server_says_so(self):
        moving = {TASK: "migrating"}
        self.assertEqual(["running"], self.statuses(["preparing"], **moving))
        self.assertEqual(["failed"], self.statuses(["running"]))
        self.assertEqual(["completed"], self.statuses(["running"], host="b"))
        self.assertEqual(["failed", "running"], self.statuses(["running", "queued"], **moving))

    def test_a_move_that_ended_after_its_server_was_read_is_still_running(self):
        self.assertEqual(["running"], self.statuses(["completed"]))
        self.assertEqual(["completed"], self.statuses(["completed"], host="b"))
