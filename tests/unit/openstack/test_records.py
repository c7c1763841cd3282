import unittest
from datetime import timedelta

from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Fixed, Rule
from dsm.core.state import CloudState
from dsm.openstack.cloud import Volume
from dsm.openstack.groups import as_group, hinted_groups
from dsm.openstack.migrations import as_migrations
from dsm.openstack.parking import Parking
from dsm.openstack.placement import Provider, Resource
from dsm.openstack.servers import STATE, TASK, as_server
from tests.unit.openstack.documents import NOW, inventory, node, server, settings, snapshot_of

POWER = "OS-EXT-STS:power_state"
PLAIN = Volume(encrypted=False, image=None, attachments=frozenset())


def record(document, on=None, image=(), rare=(), shared_storage=False, **facts):
    image = None if image is None else dict(image)
    return as_server(document, on or node(), image, frozenset(rare), shared_storage, **facts)


class ServerTest(unittest.TestCase):
    def test_what_stays_put(self):
        hidden = {"vcpus": 1, "ram": 1, "disk": 1, "ephemeral": 0, "swap": 0}
        for document, cause, resizable in (
            (server(specs={"pci_passthrough:alias": "a100:1"}), Fixed.PCI_DEVICES, True),
            (server(specs={"resources_GPU:VGPU": "1"}), Fixed.VGPU, True),
            (server(specs={"accel:device_profile": "x"}), Fixed.ACCELERATOR, True),
            (server(specs={"hw:mem_encryption": "True"}), Fixed.ENCRYPTED_MEMORY, True),
            (server(**{POWER: 4}), Fixed.GUEST_NOT_RUNNING, True),
            (server(specs={"hw:pmem": "SMALL"}), Fixed.PERSISTENT_MEMORY, False),
            (server(properties={"hw_tpm_version": "2.0"}), Fixed.VIRTUAL_TPM, False),
            (server(locked=True), Fixed.LOCKED, False),
            (server(metadata={"optimize": " FALSE"}), Fixed.OPTED_OUT, False),
            (server(metadata={"optimize": "flase"}), Fixed.OPTED_OUT, False),
            (server(**{TASK: "image_snapshot"}), Fixed.TASK_RUNNING, False),
            (server(flavor=hidden), Fixed.SPECS_HIDDEN, False),
        ):
            with self.subTest(cause):
                one = record(document)
                self.assertEqual((False, cause.code), (one.movable, one.why_fixed.code))
                self.assertEqual((resizable, resizable), (one.resizable, not one.why_kept))

    def test_what_moves_if_novas_scheduler_agrees(self):
        for document in (
            server(specs={"hw:cpu_policy": "dedicated"}),
            server(specs={"resources:PCPU": "4"}),
            server(specs={"hw:mem_page_size": "1GB"}),
            server(properties={"hw_mem_page_size": "large"}),
            server(specs={"hw:numa_nodes": "2"}),
            server(specs={"capabilities:cpu_info:model": "x"}),
            server(scheduler_hints={"query": ["[]"]}),
        ):
            one = record(document)
            self.assertEqual((True, True), (one.movable, one.needs_scheduler), document)

    def test_what_only_looks_special_is_plain(self):
        specs = {
            "hw:cpu_policy": "shared",
            "hw:mem_page_size": "small",
            "hw:mem_encryption": "false",
            "resources:VGPU": "0",
            "resources:CUSTOM_LICENCE": "1",
            "quota:cpu_shares": "2048",
        }
        hints = {"group": ["g"], "different_host": ["other"]}
        one = record(server(specs=specs, metadata={"optimize": "True"}, scheduler_hints=hints))
        self.assertEqual((True, False), (one.movable, one.needs_scheduler))
        self.assertEqual({"CUSTOM_LICENCE": 1}, one.resources)

    def test_paused_and_stopped_servers_keep_their_state(self):
        for state, power in (("paused", 3), ("stopped", 4)):
            one = record(server(**{STATE: state, POWER: power}))
            self.assertEqual((state, True), (one.state, one.movable))

    def test_a_key_that_only_its_project_can_fetch(self):
        for volume, cause in (
            (PLAIN._replace(encrypted=True), Fixed.ENCRYPTED_VOLUME()),
            (None, Fixed.VOLUME_UNREAD()),
            (PLAIN, None),
        ):
            one = record(server(), volumes=[PLAIN, volume])
            self.assertEqual((cause, cause), (one.why_fixed, one.why_kept))
        on_host = {"hw:tpm_version": "2.0", "hw:tpm_secret_security": "host"}
        one = record(server(specs=on_host))
        self.assertEqual((None, Fixed.VIRTUAL_TPM()), (one.why_fixed, one.why_kept))
        self.assertFalse(record(server(specs=on_host, **{STATE: "stopped"})).movable)

    def test_a_root_volume_behind_an_image(self):
        root = PLAIN._replace(attachments=frozenset([("s", "/dev/vda")]))
        document = server(**{"OS-EXT-SRV-ATTR:root_device_name": "/dev/vda"})
        for facts, expected in (
            ({"volumes": [PLAIN], "allocated": {"DISK_GB": 6}}, (True, 6, 6)),
            ({"volumes": [root]}, (True, 6, 6)),
            ({"volumes": [PLAIN], "allocated": {"DISK_GB": 26}}, (False, 26, 26)),
            ({"allocated": {"DISK_GB": 6}}, (False, 6, 26)),
        ):
            one = record(document, **facts)
            self.assertEqual(expected, (one.root_on_volume, one.disk_gb, one.copied_disk_gb))

    def test_image_properties_count_as_they_were_at_boot(self):
        now = {"hw_cpu_policy": "dedicated", "min_ram": "9" * 400}
        one = record(server(properties={"min_ram": "512"}), image=now)
        self.assertEqual(({}, 512), (one.resources, one.min_memory_mb))
        unsaved = server(image={"id": "image"})
        self.assertEqual(4, record(unsaved, image=now).resources["PCPU"])

    def test_a_hint_binds_only_its_carrier(self):
        document = server(scheduler_hints={"same_host": ["t", "s", "gone", "u", "t"]})
        (group,) = hinted_groups(document, dict.fromkeys("stu"))
        self.assertEqual(("affinity", ("s", "t", "u")), (group.policy, group.members))
        self.assertEqual("s", group.carrier)

    def test_any_limit_of_a_group_can_be_counted_with(self):
        group = {"policy": "anti-affinity", "members": ["s"]}
        rules = ({"max_server_per_host": limit} for limit in (10**20, 0, 2))
        limits = [as_group({**group, "rules": one}).max_per_host for one in rules]
        self.assertEqual([1_000_000, 1, 2], limits)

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
        pinned = record(server(image=""), image=None, allocated={"VCPU": 0, "PCPU": 4})
        self.assertEqual((4, {"PCPU": 4, "VCPU": 0}), (pinned.vcpus, pinned.resources))

    def test_a_server_stays_in_its_zone(self):
        self.assertEqual("east", record(server(), on=node(zone="east")).zone)
        self.assertEqual("west", record(server(pinned_availability_zone="west")).zone)


class HostTest(unittest.TestCase):
    def refusals(self, source, destination, **settings):
        snapshot = snapshot_of(inventory([source, destination], [server()], **settings))
        return [reason.code for reason in CloudState(snapshot).refusals(snapshot.servers[0], 1)]

    def test_a_guest_moves_to_a_newer_cpu_or_hypervisor_but_not_back(self):
        new, lacks = {"features": ("avx", "avx512f"), "version": 9000000}, Rule.LACKS_CPU_FEATURES
        self.assertEqual([], self.refusals(node(), node("b", **new)))
        self.assertEqual([lacks.code], self.refusals(node(**new), node("b"), compare_cpus=False))
        same_version = node("b", version=9000000)
        self.assertEqual([lacks.code], self.refusals(node(**new), same_version))
        self.assertEqual([], self.refusals(node(**new), same_version, compare_cpus=False))

    def test_cells(self):
        self.assertEqual([Rule.OTHER_CELL.code], self.refusals(node(), node("b"), cells="b*:two"))

    def test_a_disk_shared_through_placement_does_not_bind(self):
        shared = {"resources": {"DISK_GB": None}}
        self.assertEqual([], self.refusals(node(**shared), node("b", **shared)))

    def test_dedicated_cpus_are_a_class_of_their_own(self):
        both, only = ({"PCPU": Resource(8), **vcpu} for vcpu in ({}, {"VCPU": None}))
        hosts = inventory([node(resources=both), node("b", resources=only)], []).hosts
        sizes = [(host.cpus, host.capacity[0], host.resources) for host in hosts]
        self.assertEqual([(16, 64, {"PCPU": 8}), (8, 0, {"PCPU": 8})], sizes)

    def test_devices_add_up(self):
        gpu = Provider({"VGPU": Resource(4, used=1)}, frozenset(["CUSTOM_A100"]))
        one = node()._replace(provider=node().provider._replace(children=(gpu, gpu)))
        (host,) = inventory([one], []).hosts
        self.assertEqual(({"VGPU": 8}, {"VGPU": 2}), (host.resources, host.held_resources))
        self.assertEqual({"CUSTOM_A100"}, host.traits)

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

    def test_masakaris_reason_leaves_a_host_parked_only_if_dsm_powered_it_off(self):
        mark, masakari = Parking(NOW, powered_off=True), "Masakari detected host failed."

        def parking(reason, traits, minutes_later):
            changed = (NOW + timedelta(minutes=minutes_later)).isoformat()
            one = node(status="disabled", state="down", disabled_reason=reason, updated_at=changed)
            one = one._replace(provider=one.provider._replace(traits=frozenset(traits)))
            return Parking.of_node(one, settings())

        self.assertEqual(mark, parking(masakari, [mark.power_trait], 5))
        self.assertIsNone(parking(masakari, [], 5))
        self.assertIsNone(parking("its fan is broken", [mark.power_trait], 5))
        self.assertIsNone(parking(masakari, [mark.power_trait], 600))


class MigrationTest(unittest.TestCase):
    def moves(self, newest_first, kind="live-migration", servers=None, **fields):
        ends = {"instance_uuid": "s", "source_compute": "a", "dest_compute": "b"}
        times = {"created_at": "2026-05-01T11:00:00.000000", "updated_at": "2026-05-01T11:30:00"}
        records = [{"status": s, "migration_type": kind, **ends, **times} for s in newest_first]
        return as_migrations(records, {"s": server(**fields)} if servers is None else servers)

    def statuses(self, newest_first, **fields):
        return [move.status for move in self.moves(newest_first, **fields)]

    def test_a_late_confirm_does_not_move_the_time_of_a_resize(self):
        (resize,) = self.moves(["confirmed"], "resize", host="b")
        (live,) = self.moves(["completed"], host="b")
        self.assertEqual((0, 30), (resize.time.minute, live.time.minute))

    def test_a_revert_is_a_move_there_and_back(self):
        moves = [
            (m.destination, m.status, m.time.minute) for m in self.moves(["reverted"], "resize")
        ]
        self.assertEqual([("b", "completed", 0), ("a", "completed", 30)], moves)

    def test_no_host_is_blamed_for_what_a_tenant_can_cause(self):
        for moves, blamed in (
            (self.moves(["error"]), "b"),
            (self.moves(["error"], "resize"), None),
            (self.moves(["cancelled"]), None),
            (self.moves(["error"], servers={}), None),
        ):
            self.assertEqual([("failed", blamed)], [(m.status, m.destination) for m in moves])

    def test_a_server_that_was_unshelved_on_its_old_host_is_not_moving(self):
        self.assertEqual(
            ["completed"], self.statuses(["completed"], updated="2026-05-01T11:45:00Z")
        )

    def test_a_move_runs_only_while_its_server_says_so(self):
        moving = {TASK: "migrating"}
        self.assertEqual(["running"], self.statuses(["preparing"], **moving))
        self.assertEqual(["failed"], self.statuses(["running"]))
        self.assertEqual(["completed"], self.statuses(["running"], host="b"))
        self.assertEqual(["failed", "running"], self.statuses(["running", "queued"], **moving))

    def test_a_move_that_ended_after_its_server_was_read_is_still_running(self):
        self.assertEqual(["running"], self.statuses(["completed"]))
        self.assertEqual(["completed"], self.statuses(["completed"], host="b"))
