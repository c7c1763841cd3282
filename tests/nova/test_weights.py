from nova import objects
from nova.scheduler import weights

from tests.nova.scheduler import Scheduler, SchedulerTestCase, aggregate, host, reading, spec


class Policies(SchedulerTestCase):
    def cloud(self, **fields):
        self.scheduler.measure(
            idle=reading(),
            light=reading(0.1, 0.1),
            half=reading(0.45, 0.45),
            busy=reading(0.72, 0.3),
        )
        sold = {"idle": 0, "light": 8, "half": 32, "busy": 48}
        return [host(name, vcpus, vcpus * 1024, **fields) for name, vcpus in sold.items()]

    def test_packing_prefers_the_busier_host_until_it_fills(self):
        self.assertEqual(["half", "busy", "light", "idle"], self.ranked(self.cloud()))

    def test_spreading_prefers_the_least_loaded(self):
        self.configure(policy="spread")
        self.assertEqual(["idle", "light", "half", "busy"], self.ranked(self.cloud()))

    def test_the_sample_packs_beside_all_of_novas_weighers(self):
        self.scheduler = Scheduler(weights.all_weighers())
        hosts = self.cloud()
        hosts[2].num_io_ops = 1
        for state in hosts:  # A rolling update, which begins with the empty host.
            state.hypervisor_version = 8002001 if state.host == "idle" else 8002000
        self.assertEqual(["half", "busy", "light", "idle"], self.ranked(hosts))

    def test_soft_affinity_outweighs_the_score_but_not_a_limit(self):
        self.scheduler = Scheduler(weights.all_weighers())
        hosts = self.cloud()
        hosts[0].instances = {"a": None}
        hosts[3].instances = {"b": None, "c": None}
        group = objects.InstanceGroup(policy="soft-affinity", members=["a", "b", "c"])
        self.assertEqual("busy", self.ranked(hosts, spec(1, instance_group=group))[0])
        too_large = spec(12, instance_group=group, num_instances=4)
        self.assertEqual("idle", self.ranked(hosts, too_large)[0])

    def test_a_volatile_host_is_not_taken_for_quiet_in_a_dip(self):
        self.configure(policy="spread")
        self.scheduler.measure(volatile=reading(0.9), steady=reading(0.3))
        self.scheduler.clock.now += 600
        self.scheduler.measure(volatile=reading(0.1), steady=reading(0.3))
        self.assertEqual("steady", self.ranked([host("volatile", 32), host("steady", 32)])[0])
        with self.subTest("unless its servers have left"):
            self.assertEqual("volatile", self.ranked([host("volatile"), host("steady", 32)])[0])

    def test_a_flavor_weighs_what_its_workload_needs(self):
        self.scheduler.measure(
            disk=reading(0.3, 0.3, disk=0.9), network=reading(0.3, 0.3, network=0.9)
        )
        for needs, avoided in ("disk", "disk"), ("network", "network"):
            request = spec(extra_specs={f"dsm:{needs}_weight": "1"})
            self.assertEqual(avoided, self.ranked([host("disk"), host("network")], request)[-1])

    def test_a_flavor_cannot_change_a_limit(self):
        self.scheduler.measure(hot=reading(0.9), idle=reading())
        request = spec(extra_specs={"dsm:cpu_limit": "1"})
        self.assertEqual(["idle"], self.passing([host("hot"), host("idle")], request))


class Aggregates(SchedulerTestCase):
    def setUp(self):
        super().setUp()
        self.scheduler.measure(a=reading(0.4), b=reading(0.4), idle=reading())

    def test_an_aggregate_sets_the_policy_of_its_hosts(self):
        spread = [aggregate(policy=" Spread ")]
        hosts = [host("a", aggregates=spread), host("idle", aggregates=spread)]
        self.assertEqual(["idle", "a"], self.ranked(hosts))

    def test_the_lowest_limit_holds_and_only_for_its_hosts(self):
        both = [aggregate(cpu_limit="0.9"), aggregate(cpu_limit="0.3"), aggregate()]
        hosts = [host("a", aggregates=both), host("b", aggregates=both[:1]), host("idle")]
        self.assertEqual(["b", "idle"], self.passing(hosts))

    def test_a_change_holds_from_the_next_request(self):
        rack = aggregate(cpu_limit="0.3")
        hosts = [host("a", aggregates=[rack]), host("idle")]
        self.assertEqual(["idle"], self.passing(hosts))
        rack.metadata = {}
        self.assertEqual(["a", "idle"], self.passing(hosts))

    def test_a_mistake_gets_one_warning_and_the_default(self):
        mistakes = [{"cpu_limit": text} for text in ("30%", "30", "nan", "-1", "", "0,3")]
        mistakes += [{"cpu_limt": "0.3"}, {"policy": "packed"}, {"strict": "maybe"}]
        for mistake in [*mistakes, {"cpu_weight": "0", "memory_weight": "0"}]:
            hosts = [host("a", aggregates=[aggregate("typo", **mistake)]), host("idle")]
            with self.subTest(mistake), self.assertLogs("dsm_nova", "WARNING") as logged:
                for _ in range(3):
                    self.assertEqual(["a", "idle"], self.ranked(hosts))
                self.assertEqual(1, len(logged.output))
                self.assertIn("Aggregate 'typo'", logged.output[0])
