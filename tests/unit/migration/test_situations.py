"""Situations that operators meet, each with one right answer."""

import collections
import warnings

from tests.unit.clouds import SAMPLES, Cloud
from tests.unit.migration.base import COOL, HOT, IDLE, PlanTestCase, codes

DAY = 288


def with_history(cloud):
    """For servers whose series are not of the usual length."""
    for name, host in cloud.hosts.items():
        series = [server["cpu"] for server in cloud.on(name)]
        host["cpu"] = [sum(cores) for cores in zip(*series, strict=True)] or [0] * SAMPLES
    return cloud


def update(records, **fields):
    for record in records:
        record.update(fields)


def hosts_after(cloud, outcome):
    return {id: outcome.moves.get(id, server["host"]) for id, server in cloud.servers.items()}


class ReliefTest(PlanTestCase):
    def test_a_chain_frees_a_host_that_is_sold_out(self):
        outcome = self.plan(Cloud(a=HOT, b=[0.1] * 20, c=[15] * 5))
        aside, relief = outcome.of("migrate")[:2]
        self.assertEqual(("b", "c"), (aside["source"], aside["destination"]))
        self.assertEqual(("a", "b"), (relief["source"], relief["destination"]))
        self.assertEqual("makes_way", codes(aside)[0])
        self.assertIn(aside["id"], relief["after"])

    def test_a_chain_moves_many_small_servers_for_one(self):
        cloud = Cloud(a=[14] * 7, b=[0.05] * 160, c=[14] * 5)
        update(cloud.on("b"), vcpus=1, memory_mb=2_500, memory=[500] * SAMPLES)
        outcome = self.plan(cloud)
        self.assertIn("b", outcome.moves.values())
        self.assertNotIn("a", outcome.notes)

    def test_two_hosts_swap_servers(self):
        outcome = self.plan(Cloud(a=[30] * 3, b=[0.1] * 20))
        ends = [(step["source"], step["destination"]) for step in outcome.of("migrate")]
        self.assertEqual([("b", "a"), ("a", "b")], ends)

    def test_light_servers_move_before_one_with_much_memory(self):
        cloud = Cloud(a=[25] + [4.5] * 15, b=IDLE)
        cloud.servers["a0"].update(vcpus=32, memory_mb=100_000, memory=[100_000] * SAMPLES)
        outcome = self.plan(cloud)
        self.assertNotIn("a0", outcome.moves)
        self.assertGreaterEqual(len(outcome.moves), 3)

    def test_the_huge_server_moves_if_the_light_ones_cannot(self):
        cloud = Cloud(a=[25] + [4.5] * 15, b=IDLE)
        update(cloud.on("a")[1:], forbidden_traits=["CUSTOM_OLD"])
        cloud.hosts["b"]["traits"] = ["CUSTOM_OLD"]
        cloud.servers["a0"].update(vcpus=32, memory_mb=100_000, memory=[100_000] * SAMPLES)
        self.assertEqual({"a0": "b"}, self.plan(cloud).moves)

    def test_a_small_move_that_ends_an_overload_is_made(self):
        cloud = Cloud(a=[79.5, 1], b=IDLE)
        cloud.servers["a0"].update(vcpus=96, movable=False)
        self.assertEqual({"a1": "b"}, self.plan(cloud).moves)

    def test_brief_peaks_are_worth_a_move_once_they_have_lasted_for_days(self):
        for days, moves in (1, 0), (7, 1):
            cpu = [9 if t % 10 == 0 else 7 for t in range(days * DAY)]
            cloud = with_history(Cloud(a=[cpu] * 10, b=[[1] * len(cpu)]))
            self.assertEqual(moves, len(self.plan(cloud).moves))


class MemoryTest(PlanTestCase):
    def test_page_cache_moves_with_a_server(self):
        cloud = Cloud(a=[1] * 19, b=[1] * 16)
        for name, host in cloud.hosts.items():
            host.update(memory_ratio=1.5, memory=[20_000 * len(cloud.on(name))] * SAMPLES)
        (move,) = self.plan(cloud).of("migrate")
        self.assertAlmostEqual(0.85, move["expected_memory"])

    def test_resident_memory_outranks_the_guests_view(self):
        cloud = Cloud(a=[45, 45], b=IDLE)
        update(cloud.servers.values(), resident=[19_000] * SAMPLES)
        cloud.servers["a1"].update(memory=[7_000] * SAMPLES, resident=[8_000] * SAMPLES)
        self.assertEqual({"a1": "b"}, self.plan(cloud).moves)

    def test_mild_use_does_not_bar_relief(self):
        cloud = Cloud(a=[5.75] * 17, b=[0.1] * 17, c=[0.1] * 17, d=[0.1] * 17, e=[0.1] * 17)
        update(cloud.servers.values(), memory=[19_000] * SAMPLES)
        outcome = self.plan(cloud)
        self.assertGreaterEqual(len(outcome.moves), 4)
        self.assertNotIn("a", outcome.notes)


class ObstacleTest(PlanTestCase):
    def test_full_memory_is_named(self):
        cloud = Cloud(a=HOT, b=IDLE)
        cloud.hosts["b"]["memory"] = [378_000] * SAMPLES
        update(cloud.on("b"), movable=False)
        self.assertIn("overloads", self.plan(cloud).notes["a"])

    def test_a_parked_host_is_named(self):
        cloud = Cloud(a=HOT, b=[39, 39], c=[])
        cloud.park("c")
        self.assertIn("only_parked", self.plan(cloud).notes["a"])

    def test_the_cost_of_a_move_is_named(self):
        cloud = Cloud(a=[79.5, 1], b=IDLE)
        cloud.servers["a0"].update(vcpus=96, movable=False)
        cloud.servers["a1"]["copied_disk_gb"] = 2_000
        self.assertIn("costs_too_much", self.plan(cloud).notes["a"])


class ForecastTest(PlanTestCase):
    strategy = "consolidate"

    def mornings(self, starts):
        """Each day, the load rises tenfold so many samples from now."""
        cpu = [6 if starts <= t % DAY < starts + 100 else 0.6 for t in range(7 * DAY)]
        cloud = with_history(Cloud(a=[cpu] * 18, b=[cpu] * 18, c=[], d=[], e=[]))
        for host in "cde":
            cloud.park(host)
        return cloud

    def test_hosts_wake_before_a_daily_rise(self):
        outcome = self.plan(self.mornings(starts=1))
        self.assertTrue(outcome.woken & set(outcome.moves.values()))
        move = outcome.of("migrate")[0]
        self.assertEqual(["relieves", "rises"], codes(move))
        self.assertLess(move["details"]["cause"]["details"]["time"], "12:15")

    def test_a_rise_that_is_hours_away_moves_nothing(self):
        self.assertEqual({}, self.plan(self.mornings(starts=60)).moves)

    def test_servers_that_share_an_hourly_job_are_kept_apart(self):
        cpu = [10 if t % 12 < 2 else 1 for t in range(140)]
        cloud = with_history(Cloud(**{host: [cpu] * 6 for host in "abcdefgh"}))
        counts = collections.Counter(hosts_after(cloud, self.plan(cloud)).values())
        self.assertLessEqual(10 * max(counts.values()), 90)


class ParkingTest(PlanTestCase):
    strategy = "consolidate"

    def idle(self, count):
        return Cloud(**dict.fromkeys("abcdefghijkl"[:count], IDLE))

    def test_the_other_large_host_keeps_room_for_a_large_server(self):
        cloud = self.idle(12)
        update((cloud.hosts[name] for name in "ab"), cpus=200, memory_mb=800_000)
        cloud.servers["a0"]["memory_mb"] = 500_000
        outcome = self.plan(cloud)
        self.assertGreaterEqual(len(outcome.parked), 8)
        self.assertFalse(outcome.parked & {"a", "b"})
        counts = collections.Counter(hosts_after(cloud, outcome).values())
        self.assertLessEqual(20_000 * counts["b"], 300_000)

    def test_nothing_is_parked_while_many_hosts_are_down(self):
        cloud = self.idle(10)
        cloud.hosts["a"]["up"] = False
        self.assertTrue(self.plan(cloud).parked)
        cloud.hosts["b"]["up"] = False
        outcome = self.plan(cloud)
        self.assertEqual((set(), ["many_hosts_down"]), (outcome.parked, outcome.notes["hosts"]))

    def test_room_is_kept_or_woken_for_waiting_servers(self):
        cloud = Cloud(a=[1] * 18, b=[1] * 18, c=[], d=[])
        cloud.hosts["a"]["enabled"] = False
        self.assertEqual(1, len(self.plan(cloud, spare_hosts=0).parked))
        cloud.park("c")
        cloud.park("d")
        (wake,) = self.plan(cloud, spare_hosts=0).steps
        self.assertEqual(["woken_for_room", "needed_for_waiting"], codes(wake))

    def test_ratio_traits_are_no_pools(self):
        cloud = self.idle(8)
        for number, host in enumerate(cloud.hosts.values()):
            host["traits"] = [f"CUSTOM_DSM_CPU_RATIO_FROM_3_{number // 2}_TO_4"]
        self.assertEqual(6, len(self.plan(cloud).parked))

    def test_a_service_stays_on_two_hosts(self):
        cloud = Cloud(a=[1], b=[1], c=[1], d=COOL)
        members = ["a0", "b0", "c0"]
        service = {"name": "web", "members": members, "min": 1, "max": 9, "rate": []}
        service |= {"service_rate": 5, "deadline": 1, "task_mb": 1, "boot_time": 60}
        data = cloud.data() | {"services": [service | {"vcpus": 16, "memory_mb": 20_000}]}
        cloud.data = lambda: data
        outcome = self.plan(cloud, spare_hosts=0)
        after = hosts_after(cloud, outcome)
        self.assertEqual((2, 2), (len(outcome.parked), len({after[id] for id in members})))

    def test_any_length_and_interval_of_history_will_do(self):
        for samples, interval in ((0, 300), (1, 1), (3, 86_400), (300, 300), (3 * DAY, 300)):
            cloud = with_history(Cloud(a=[[9] * samples] * 10, b=[[1] * samples], c=[]))
            data = cloud.data() | {"interval": interval}
            cloud.data = lambda data=data: data
            with self.subTest(samples), warnings.catch_warnings():
                warnings.simplefilter("error")
                reasons = [codes(step)[0] for step in self.plan(cloud).steps]
                self.assertEqual(samples > 1, "relieves" in reasons)
