from dsm.core.strategies.migration import explain
from tests.unit.clouds import SAMPLES, Cloud
from tests.unit.migration.base import COOL, HOT, IDLE, WARM, PlanTestCase


def ending(before, *last):
    return [before] * (SAMPLES - len(last)) + list(last)


class TriggerTest(PlanTestCase):
    def test_a_hot_host_sheds_just_enough(self):
        outcome = self.plan(Cloud(a=HOT, b=COOL))
        self.assertEqual(2, len(outcome.moves))
        self.assertEqual("a is hot, with 90% CPU expected.", outcome.steps[0]["reason"])
        self.assertEqual([0.29, 0.38], [step["expected_cpu"] for step in outcome.steps])

    def test_a_host_of_many_small_servers_is_relieved(self):
        cloud = Cloud(a=[0.5] * 190, b=[])
        for server in cloud.on("a"):
            server.update(vcpus=1, memory_mb=1000, memory=[500] * SAMPLES)
        self.assertIn(len(self.plan(cloud).moves), range(30, 47))  # To within the margin.

    def test_relief_does_not_stop_at_the_brink(self):
        cloud = Cloud(a=[8.86] * 10, b=COOL)
        cloud.hosts["a"]["cpu"] = ending(88.6, 89.1)
        self.assertEqual(2, len(self.plan(cloud).moves))

    def test_a_steady_host_under_the_threshold_is_left(self):
        self.assertEqual([], self.plan(Cloud(a=[7.7] * 10, b=COOL)).steps)

    def test_one_spike_moves_nothing(self):
        for usual in (3, 6, 7.7):
            for quiet_since in (0, 1, 20):
                series = ending(usual, 10, *[usual] * quiet_since)
                self.assertEqual([], self.plan(Cloud(a=[series] * 10, b=COOL)).steps)

    def test_a_spike_gets_a_note(self):
        notes = self.plan(Cloud(a=[ending(3, 10)] * 10, b=COOL)).notes
        self.assertEqual(["a"], list(notes))
        self.assertIn("spike", notes["a"])

    def test_a_rise_that_lasts_is_relieved(self):
        self.assertTrue(self.plan(Cloud(a=[ending(5, 9, 9, 9)] * 10, b=COOL)).moves)

    def test_a_step_up_is_not_taken_for_volatility(self):
        cloud = Cloud(a=[ending(3, *[9] * 10)] * 10, b=COOL)
        self.assertEqual(2, len(self.plan(cloud).moves))

    def test_a_climb_is_met_before_the_threshold(self):
        climb = [7.95 - 0.15 * (SAMPLES - 1 - t) for t in range(SAMPLES)]
        self.assertTrue(self.plan(Cloud(a=[climb] * 10, b=COOL)).moves)

    def test_load_that_has_just_gone_moves_nothing(self):
        cloud = Cloud(a=[5] * 10, b=COOL)
        cloud.hosts["a"]["cpu"] = ending(100, 50)
        self.assertEqual([], self.plan(cloud).steps)

    def test_load_of_no_server_counts_on_both_ends(self):
        cloud = Cloud(a=WARM, b=IDLE, c=COOL)
        cloud.hosts["a"]["cpu"] = [88] * SAMPLES
        cloud.hosts["b"]["cpu"] = [78] * SAMPLES
        self.assertEqual({"c"}, self.destinations(cloud))

    def test_memory_has_its_own_limit(self):
        cloud = Cloud(a=[1] * 18, b=IDLE)
        for server in cloud.on("a"):
            server["memory"] = [19_000] * SAMPLES
        self.assertEqual([], self.plan(cloud).steps)
        self.assertIn("86% memory", self.plan(cloud, memory_threshold=0.8).steps[0]["reason"])

    def test_memory_that_no_host_reports_is_added_up(self):
        cloud = Cloud(a=[1] * 20, b=IDLE)
        for host in cloud.hosts.values():
            host["memory"] = []
        self.assertEqual([], self.plan(cloud).steps)
        for server in cloud.on("a"):
            server["memory"] = [19_000] * SAMPLES
        self.assertTrue(self.plan(cloud).moves)
        for server in cloud.on("a")[1:]:
            server["memory"] = []
        self.assertEqual([], self.plan(cloud).steps)

    def test_a_late_memory_sample_hides_nothing(self):
        cloud = Cloud(a=COOL, b=IDLE)
        cloud.hosts["a"]["memory"] = ending(370_000, None)
        self.assertTrue(self.plan(cloud).moves)

    def test_a_host_in_a_spike_receives_nothing(self):
        self.assertEqual({"c"}, self.destinations(Cloud(a=HOT, b=[ending(5, 90)], c=WARM)))

    def test_network_counts_where_it_is_measured(self):
        cloud = Cloud(a=COOL, b=IDLE, c=COOL)
        for name, mbps in {"a": 950, "b": 700, "c": 0}.items():
            cloud.hosts[name].update(network_mbps=1000, network=[mbps] * SAMPLES)
        cloud.servers["a3"]["network"] = [500] * SAMPLES
        self.assertEqual({"a3": "c"}, self.plan(cloud).moves)


class ChoiceTest(PlanTestCase):
    def test_most_cpu_for_its_memory_goes_first(self):
        cloud = Cloud(a=HOT, b=COOL)
        cloud.servers["a6"]["memory"] = [500] * SAMPLES
        self.assertEqual("a6", self.plan(cloud).steps[0]["server"])

    def test_a_local_disk_counts_against_a_move(self):
        cloud = Cloud(a=HOT, b=COOL)
        for server in cloud.on("a")[:8]:
            server["copied_disk_gb"] = 500
        self.assertEqual({"a8", "a9"}, set(self.plan(cloud).moves))

    def test_the_roulette_spreads_and_repeats(self):
        cloud = Cloud(a=HOT, b=COOL, c=COOL, d=COOL)
        self.assertEqual({"b", "c", "d"}, self.destinations(cloud))
        self.assertEqual(self.plan(cloud, seed=3).steps, self.plan(cloud, seed=3).steps)

    def test_a_volatile_host_is_passed_over(self):
        swings = [[(2 + 9 * (t % 2)) for t in range(SAMPLES)]] * 8
        self.assertEqual({"c"}, self.destinations(Cloud(a=HOT, b=swings, c=[5.2] * 10)))

    def test_no_move_only_shifts_the_problem(self):
        outcome = self.plan(Cloud(a=[90], b=IDLE))
        self.assertEqual([], outcome.steps)
        self.assertIn("only_shifts", outcome.notes["a"])

    def test_soft_groups_steer_and_do_not_bind(self):
        cloud = Cloud(a=[30] * 3, b=IDLE, c=COOL)
        cloud.groups = [{"policy": "soft-anti-affinity", "members": ["a0", "a1", "a2", "b0"]}]
        self.assertEqual({"c"}, self.destinations(cloud))
        cloud.groups[0]["policy"] = "soft-affinity"
        self.assertEqual({"b"}, self.destinations(cloud))

    def test_a_soft_group_is_broken_up_last(self):
        cloud = Cloud(a=[40, 30, 20], b=IDLE)
        cloud.groups = [{"policy": "soft-affinity", "members": ["a0", "a1"]}]
        self.assertEqual({"a2": "b"}, self.plan(cloud).moves)

    def test_the_budget_goes_to_the_hottest_host(self):
        outcome = self.plan(Cloud(a=[8.5] * 10, b=[9.8] * 10, c=IDLE), max_migrations=1)
        self.assertEqual(["b"], [step["source"] for step in outcome.steps])
        self.assertIn("out_of_moves", outcome.notes["a"])


class CautionTest(PlanTestCase):
    def test_a_blind_host_is_left_and_stops_nothing(self):
        cloud = Cloud(a=HOT, b=HOT, c=IDLE, d=COOL)
        cloud.hosts["a"]["cpu"] = ending(90, None, None, None)
        cloud.hosts["c"]["memory"] = []
        outcome = self.plan(cloud)
        self.assertEqual({("b", "d")}, {(s["source"], s["destination"]) for s in outcome.steps})
        self.assertIn("stale", outcome.notes["a"])
        self.assertIn("never_sampled", outcome.notes["c"])

    def test_a_blind_server_stays_and_its_load_counts(self):
        cloud = Cloud(a=[50, 12, 12, 12], b=IDLE)
        cloud.hosts["a"]["cpu"] = [86] * SAMPLES
        cloud.servers["a0"]["cpu"] = []
        outcome = self.plan(cloud)
        self.assertEqual(1, len(outcome.moves))
        self.assertNotIn("a0", outcome.moves)
        self.assertIn("never_sampled", outcome.notes["a0"])

    def test_a_guest_with_no_statistics_has_a_share_of_its_hosts_memory(self):
        cloud = Cloud(a=HOT, b=IDLE, c=WARM)
        cloud.hosts["a"]["memory"] = [200_000] * SAMPLES
        cloud.hosts["b"]["memory"] = [345_000] * SAMPLES
        for server in cloud.on("a"):
            server["memory"] = []
        self.assertEqual({"c"}, self.destinations(cloud))

    def test_a_fixed_server_on_a_hot_host_is_named(self):
        cloud = Cloud(a=HOT, b=COOL)
        cloud.servers["a0"].update(movable=False, why_fixed={"code": "locked"})
        self.assertIn("locked", self.plan(cloud).notes["a0"])

    def test_servers_rest(self):
        cloud = Cloud(a=[45, 45], b=IDLE)
        cloud.moved("a0", "a", "b", "failed", minutes_ago=20)
        cloud.moved("a1", "a", "b", "failed", minutes_ago=5)
        self.assertEqual({}, self.plan(cloud).moves)
        self.assertEqual({"a0": "b"}, self.plan(cloud, rest_minutes=10).moves)

    def test_each_further_failure_doubles_the_rest(self):
        cloud = Cloud(a=[45, 45], b=IDLE)
        cloud.servers["a1"]["movable"] = False
        cloud.moved("a0", "a", "b", "failed", minutes_ago=45)
        self.assertTrue(self.plan(cloud).moves)
        cloud.moved("a0", "a", "b", "failed", minutes_ago=80)
        self.assertFalse(self.plan(cloud).moves)

    def test_a_host_that_fails_to_receive_rests(self):
        cloud = Cloud(a=HOT, b=IDLE, c=WARM)
        cloud.moved("a0", "a", "b", "failed", minutes_ago=10)
        self.assertIn("b", self.destinations(cloud))
        cloud.moved("c0", "c", "b", "failed", minutes_ago=5)
        self.assertEqual({"c"}, self.destinations(cloud))

    def test_samples_from_before_a_move_are_corrected(self):
        cloud = Cloud(a=[35, 30, 30], b=[45], c=[55])
        hosts = cloud.data()["hosts"]
        cloud.hosts = {host["name"]: host for host in hosts}
        cloud.servers["a1"]["host"] = "b"
        cloud.moved("a1", "a", "b", "completed", minutes_ago=0)
        self.assertEqual([], self.plan(cloud).steps)

    def test_a_running_move_counts_at_both_ends(self):
        cloud = Cloud(a=[35, 30, 30], b=[45], c=[60], d=HOT)
        cloud.moved("a1", "a", "b", "running", minutes_ago=1)
        steps = self.plan(cloud).steps
        self.assertEqual({("d", "c")}, {(s["source"], s["destination"]) for s in steps})

    def test_a_parked_host_that_holds_a_server_is_woken(self):
        cloud = Cloud(a=COOL, b=IDLE, c=[])
        cloud.park("b")
        cloud.park("c")
        self.assertEqual({"b"}, self.plan(cloud).woken)


class PaperModeTest(PlanTestCase):
    def busy(self, cpu):
        cloud = Cloud(a=[cpu] * 18, b=[5] * 10, c=IDLE)
        for server in cloud.on("a"):
            server["memory"] = [17_000] * SAMPLES
        return cloud

    def test_the_workload_is_a_blend(self):
        self.assertEqual([], self.plan(Cloud(a=[10] * 10, b=WARM), mode="paper").steps)

    def test_only_normal_hosts_receive(self):
        self.assertEqual({"b"}, self.destinations(self.busy(5), mode="paper"))

    def test_an_alarm_takes_three_samples_in_a_row(self):
        self.assertFalse(self.plan(self.busy(ending(4, 5.5, 5.5)), mode="paper").moves)
        self.assertTrue(self.plan(self.busy(ending(4, 5.5, 5.5, 5.5)), mode="paper").moves)

    def test_the_forecast_can_overrule_the_alarm(self):
        falling = [4.65 + 0.025 * (SAMPLES - 1 - t) for t in range(SAMPLES)]
        self.assertFalse(self.plan(self.busy(falling), mode="paper").moves)


class ExplainTest(PlanTestCase):
    def test_each_kind_of_answer(self):
        cloud = Cloud(a=[40, 4, 45], b=IDLE)
        cloud.servers["a2"]["state"] = "stopped"
        for server, expected in {
            "a0": "relieves",
            "a1": "others_are_cheaper",
            "a2": "wrong_state",
            "b0": "host_is_fine",
        }.items():
            answer = explain.why(cloud.snapshot(), server, "balance")
            self.assertEqual(expected, answer.details["cause"].code)
