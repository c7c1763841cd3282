from tests.unit.clouds import SAMPLES, Cloud, ago
from tests.unit.migration.base import COOL, HOT, IDLE, WARM, PlanTestCase, codes


def idle(hosts, **fields):
    cloud = Cloud(**dict.fromkeys(hosts, IDLE))
    for field, values in fields.items():
        for host, value in zip(cloud.hosts.values(), values, strict=True):
            host[field] = value
    return cloud


class ConsolidateTestCase(PlanTestCase):
    strategy = "consolidate"


class DrainTest(ConsolidateTestCase):
    def test_a_wasteful_host_is_parked_though_it_takes_more_moves(self):
        cloud = Cloud(a=[1] * 6, b=IDLE)
        cloud.hosts["a"]["watts"] = [400, 600]
        self.assertEqual({"a"}, self.plan(cloud, spare_hosts=0).parked)

    def test_a_few_large_servers_move_rather_than_many_small_ones(self):
        cloud = Cloud(a=[1] * 2, b=[1] * 4)
        for server in cloud.on("a"):
            server["memory"] = [20_000] * SAMPLES
        self.assertEqual({"a"}, self.plan(cloud, spare_hosts=0).parked)

    def test_a_park_waits_for_its_own_moves_only(self):
        outcome = self.plan(idle("abcd"), spare_hosts=0)
        self.assertEqual(3, len(outcome.parked))
        for park in outcome.of("park"):
            own = [move["id"] for move in outcome.of("migrate") if move["source"] == park["host"]]
            self.assertEqual(own, park["after"])

    def test_a_host_is_drained_whole_or_not_at_all(self):
        outcome = self.plan(idle("abcd"), spare_hosts=0, max_migrations=3)
        self.assertEqual((2, 1), (len(outcome.moves), len(outcome.parked)))
        self.assertIn(["not_drained", "out_of_moves"], outcome.notes.values())

    def test_relief_comes_first(self):
        outcome = self.plan(Cloud(a=HOT, b=IDLE, c=IDLE, d=IDLE, e=IDLE), max_migrations=2)
        self.assertEqual({"a"}, {step.get("source") for step in outcome.steps})

    def test_a_fixed_server_keeps_its_host_and_others_join_it(self):
        cloud = Cloud(a=IDLE, b=COOL)
        cloud.servers["a0"]["movable"] = False
        self.assertEqual({"b"}, self.plan(cloud, spare_hosts=0).parked)

    def test_what_blocks_a_drain_is_noted(self):
        cloud = idle("abc")
        cloud.servers["a0"]["state"] = "stopped"
        cloud.hosts["b"]["held_vcpus"] = 2
        outcome = self.plan(cloud, spare_hosts=0)
        self.assertEqual({"c"}, outcome.parked)
        self.assertEqual(["not_drained", "server_stays", "wrong_state"], outcome.notes["a"])
        self.assertIn("held", outcome.notes["b"])

    def test_a_host_that_cannot_be_emptied_receives_instead(self):
        cloud = Cloud(a=IDLE, b=[1] * 3)
        cloud.groups = [{"policy": "affinity", "members": ["a0", "a1"]}]
        self.assertEqual({"b"}, self.plan(cloud, spare_hosts=0).parked)

    def test_a_host_with_a_job_of_its_own_is_not_parked(self):
        cloud = Cloud(a=[], b=IDLE, c=IDLE)
        cloud.hosts["a"]["cpu"] = [40] * SAMPLES
        self.assertIn("foreign_load", self.plan(cloud).notes["a"])

    def test_traffic_moves_with_servers_that_report_none(self):
        cloud = idle("ab", network_mbps=[1000] * 2, network=[[600] * SAMPLES] * 2)
        self.assertEqual([], self.plan(cloud, spare_hosts=0).steps)

    def test_the_refuge_of_a_resting_server_is_kept(self):
        cloud = Cloud(a=[45, 45], b=[], c=[4] * 10, d=[4] * 10, e=[4] * 10)
        for server in ("a0", "a1"):
            cloud.moved(server, "a", "c", "failed", minutes_ago=5)
        self.assertNotIn("b", self.plan(cloud).parked)

    def test_a_lull_parks_nothing(self):
        lull = [6] * (SAMPLES - 4) + [1] * 4
        self.assertEqual([], self.plan(Cloud(a=[lull] * 10, b=[lull] * 10), spare_hosts=0).steps)

    def test_a_short_job_that_recurs_saturates_no_host(self):
        job = [11 if sample % 12 == 3 else 1 for sample in range(SAMPLES)]
        cloud = Cloud(**{name: [job] * 5 for name in "abcd"})
        outcome = self.plan(cloud, spare_hosts=0)
        hosts = [outcome.moves.get(name, server["host"]) for name, server in cloud.servers.items()]
        self.assertEqual(7, max(map(hosts.count, hosts)))

    def test_the_lower_threshold_limits_which_hosts_go(self):
        cloud = Cloud(a=[30], b=[35])
        self.assertTrue(self.plan(cloud, spare_hosts=0).parked)
        self.assertFalse(self.plan(cloud, spare_hosts=0, lower_threshold=0.25).parked)

    def test_the_hungriest_host_goes_first(self):
        cloud = idle("abc", watts=[[100, 200], [300, 400], [100, 200]])
        self.assertEqual({"b"}, self.plan(cloud).parked)

    def test_a_host_just_woken_stays(self):
        cloud = Cloud(a=COOL, b=[])
        for minutes, parked in ((10, set()), (40, {"b"})):
            cloud.hosts["b"]["changed"] = ago(minutes)
            self.assertEqual(parked, self.plan(cloud, spare_hosts=0).parked - {"a"})

    def test_a_blind_host_is_not_counted_on(self):
        cloud = idle("abc")
        cloud.hosts["a"]["cpu"] = []
        self.assertEqual([], self.plan(cloud).steps)

    def test_a_large_cloud_is_packed_to_its_allocations(self):
        cloud = Cloud(**{f"h{n}-": [1] * 5 for n in range(600)})
        self.assertEqual(449, len(self.plan(cloud, max_migrations=10_000).parked))

    def test_paper_mode_drains_low_hosts_onto_normal_ones(self):
        outcome = self.plan(Cloud(a=IDLE, b=IDLE, c=WARM, d=WARM), mode="paper", spare_hosts=0)
        self.assertEqual({"a", "b"}, outcome.parked)
        self.assertEqual([], self.plan(idle("abcd"), mode="paper").steps)


class SpareRoomTest(ConsolidateTestCase):
    def test_as_many_spares_as_asked(self):
        for spare_hosts in range(4):
            parked = self.plan(idle("abcdef"), spare_hosts=spare_hosts).parked
            self.assertEqual(5 - spare_hosts, len(parked))

    def test_room_in_use(self):
        """Two hosts would be under the threshold, but one alone could not carry the load."""
        cloud = Cloud(**{name: [11, 11] for name in "abcde"})
        self.assertEqual(2, len(self.plan(cloud).parked))

    def test_room_in_allocation(self):
        cloud = Cloud(**{name: [0.1] * 5 for name in "abcde"})
        self.assertEqual(2, len(self.plan(cloud).parked))

    def test_room_for_the_few_servers_with_large_disks(self):
        cloud = idle("abcd", disk_gb=[1000] * 4)
        for server in ("a0", "b0", "c0"):
            cloud.servers[server]["disk_gb"] = 900
        self.assertEqual([], self.plan(cloud).steps)

    def test_room_in_each_zone_aggregate_and_custom_trait(self):
        for field, one, other in (
            ("zone", "east", "west"),
            ("aggregates", ["ssd"], []),
            ("traits", ["CUSTOM_GPU"], ["CUSTOM_FPGA"]),
        ):
            parked = self.plan(idle("abcdef", **{field: [one] * 3 + [other] * 3})).parked
            self.assertLessEqual(len(parked & set("abc")), 2 if field != "aggregates" else 1)
            self.assertLessEqual(len(parked & set("def")), 2 if field != "aggregates" else 1)
            self.assertGreaterEqual(len(parked), 2)

    def test_an_empty_aggregate_keeps_a_host_for_new_servers(self):
        cloud = Cloud(a=IDLE, b=IDLE, c=[], d=[])
        for name in "cd":
            cloud.hosts[name]["aggregates"] = ["gpu"]
        self.assertEqual(1, len(self.plan(cloud).parked))

    def test_room_where_servers_are_confined(self):
        cloud = idle("abcdef", traits=[["HW_CPU_X86_AVX2"]] * 3 + [[]] * 3)
        cloud.servers["a0"]["required_traits"] = ["HW_CPU_X86_AVX2"]
        self.assertEqual(1, len(self.plan(cloud).parked & set("abc")))

    def test_room_for_an_anti_affinity_group_to_lose_a_host(self):
        cloud = idle("abcdef")
        cloud.groups = [{"policy": "anti-affinity", "members": ["a0", "b0", "c0"]}]
        self.assertEqual(2, len(self.plan(cloud).parked))

    def test_a_host_is_woken_where_the_room_is_gone(self):
        cloud = Cloud(a=WARM, b=WARM, c=[], d=IDLE, e=IDLE, f=[])
        for name, host in cloud.hosts.items():
            host["zone"] = "east" if name < "d" else "west"
            for server in cloud.on(name):
                server["zone"] = host["zone"]
        cloud.park("c")
        cloud.park("f")
        outcome = self.plan(cloud)
        self.assertEqual([["woken_for_room", "needed_for_load"]], list(map(codes, outcome.steps)))
        self.assertEqual({"c"}, outcome.woken)

    def test_missing_data_wakes_nothing(self):
        cloud = Cloud(a=IDLE, b=IDLE, c=[])
        cloud.park("c")
        cloud.hosts["a"]["cpu"] = [100] * 12 + [None] * 24
        self.assertEqual([], self.plan(cloud).steps)


class WakeTest(ConsolidateTestCase):
    def test_moves_wait_for_the_most_efficient_host_to_wake(self):
        cloud = Cloud(a=HOT, b=[], c=[])
        cloud.park("b")
        cloud.park("c")
        cloud.hosts["c"].update(watts=[90, 150], up=False, powered_off=True, cpu=[], memory=[])
        outcome = self.plan(cloud, spare_hosts=0)
        self.assertEqual({"c"}, outcome.woken)
        self.assertEqual([[0], [0]], [move["after"] for move in outcome.of("migrate")])

    def test_a_host_is_woken_once_volatile_hosts_often_pass_the_threshold(self):
        for usual, woken in (6.0, set()), (7.9, {"c"}):
            cycle = [usual - 1.2, usual, usual, usual, usual - 0.2, usual + 1.4]
            cloud = Cloud(a=[cycle * 6] * 10, b=[cycle * 6] * 10, c=[])
            cloud.park("c")
            self.assertEqual(woken, self.plan(cloud, spare_hosts=0).woken)

    def test_no_host_is_woken_in_vain(self):
        cloud = Cloud(a=[90], b=[])
        cloud.park("b")
        self.assertEqual([], self.plan(cloud, spare_hosts=0).steps)

    def test_a_host_that_an_operator_disabled_or_that_died_stays_out(self):
        cloud = Cloud(a=HOT, b=[], c=[])
        cloud.hosts["b"]["enabled"] = False
        cloud.park("c")
        cloud.hosts["c"]["up"] = False
        self.assertEqual([], self.plan(cloud).steps)
