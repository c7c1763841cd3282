import math
import random
from unittest import mock

from nova import objects
from nova.scheduler import weights

from tests.nova.scheduler import Scheduler, SchedulerTestCase, host, reading, spec


def huge_pages():
    cell = objects.InstanceNUMACell(id=0, cpuset={0}, pcpuset=set(), memory=4096, pagesize=2048)
    return objects.InstanceNUMATopology(cells=[cell])


class Limits(SchedulerTestCase):
    def test_each_limit_rejects_and_says_why(self):
        self.scheduler.measure(
            cpu=reading(0.95, 0.1),
            memory=reading(0.1, 0.91),
            load=reading(0.7, 0.75),
            cool=reading(0.2, 0.2),
        )
        with self.assertLogs("dsm_nova.filters", "DEBUG") as logged:
            passing = self.passing([host(name) for name in ("cpu", "memory", "load", "cool")])
        self.assertEqual(["cool"], passing)
        said = "\n".join(logged.output)
        self.assertRegex(said, r"DsmCpuFilter rejects cpu: its CPU use would be 101.2%, past the")
        self.assertRegex(said, r"DsmMemoryFilter rejects memory: its memory use .* of 90%")
        self.assertRegex(said, r"DsmLoadFilter rejects load: its load")

    def test_the_request_itself_counts(self):
        self.scheduler.measure(busy=reading(0.5), idle=reading())
        self.assertEqual(["busy", "idle"], self.passing([host("busy"), host("idle")], spec(1)))
        self.assertEqual(["idle"], self.passing([host("busy"), host("idle")], spec(12)))

    def test_the_least_loaded_passes_when_all_are_hot(self):
        self.scheduler.measure(a=reading(0.99), b=reading(0.9), c=reading(0.95))
        self.assertEqual(["b"], self.passing([host("a"), host("b"), host("c")]))

    def test_the_last_resort_has_memory(self):
        self.scheduler.measure(hot=reading(0.99, 0.1), full=reading(0.1, 0.99))
        self.assertEqual(["hot"], self.passing([host("hot"), host("full")]))

    def test_a_real_lack_of_memory_always_rejects(self):
        self.scheduler.measure(full=reading(0.1, 0.99))
        self.assertEqual([], self.passing([host("full")]))

    def test_strict_has_no_last_resort_except_for_an_evacuation(self):
        self.configure(strict=True)
        self.scheduler.measure(a=reading(0.99), b=reading(0.9))
        self.assertEqual([], self.passing([host("a"), host("b")]))
        self.assertEqual(["b"], self.passing([host("a"), host("b")], spec(ignore_hosts=["dead"])))

    def test_paper_mode_judges_by_the_present_load_alone(self):
        self.configure(mode="paper")
        self.scheduler.measure(a=reading(1, 0.1), b=reading(0.7, 0.7), c=reading(0.71, 0.7))
        self.assertEqual(["a", "b"], self.passing([host("a"), host("b"), host("c")], spec(8)))

    def test_a_later_filter_is_left_every_host_and_the_weighers_decide(self):
        with self.assertLogs("dsm_nova.filters", "WARNING") as logged:
            order = ["DsmCpuFilter", "DsmLoadFilter", "DsmMemoryFilter", "ComputeFilter"]
            self.configure("filter_scheduler", enabled_filters=order)
        self.assertIn("List DSM's filters last", logged.output[0])
        self.scheduler.measure(hot=reading(0.95, 0.4), idle=reading())
        self.assertEqual(["idle", "hot"], self.ranked([host("hot"), host("idle")]))

    def test_filters_work_without_the_weighers(self):
        self.scheduler = Scheduler(weighers=False)
        self.scheduler.measure(hot=reading(0.95), idle=reading())
        for _ in range(3):
            self.assertEqual(["idle"], self.scheduler.place([host("hot"), host("idle")], spec()))


class Alternates(SchedulerTestCase):
    max_attempts = 3

    def cloud(self, **fields):
        self.scheduler = Scheduler(weights.all_weighers())
        loads = {"empty": 0, "a": 0.86, "b": 0.9, "c": 0.94, "d": 0.98}
        self.scheduler.measure(**{name: reading(cpu, 0.3) for name, cpu in loads.items()})
        return [host(name, **fields.get(name, {})) for name in loads]

    def test_nova_keeps_its_retries_behind_the_one_host_with_room(self):
        self.assertEqual(["empty", "a", "b"], self.ranked(self.cloud()))

    def test_a_failing_host_is_neither_first_nor_an_alternate(self):
        failing = {"failed_builds": 2}
        self.assertEqual(
            ["a", "c", "d", "empty"], self.ranked(self.cloud(empty=failing, b=failing))
        )

    def test_failing_hosts_are_better_than_none(self):
        hosts = self.cloud(**{name: {"failed_builds": 1} for name in "abcd"})
        self.assertEqual(["a", "b", "c"], self.ranked(hosts[1:]))

    def test_alternates_are_in_the_same_cell(self):
        hosts = self.cloud(**{name: {"cell_uuid": "other"} for name in "abc"})
        self.assertEqual(["empty", "a", "b", "c", "d"], self.ranked(hosts))

    def test_without_the_weighers_a_failing_host_is_not_the_only_one(self):
        self.scheduler = Scheduler(weighers=False)
        self.scheduler.measure(empty=reading(), hot=reading(0.9))
        self.assertEqual(2, len(self.passing([host("empty", failed_builds=1), host("hot")])))

    def test_any_cloud_keeps_as_many_working_hosts_as_nova_would_try(self):
        chance = random.Random(1)
        for _ in range(100):
            count = chance.randint(1, 8)
            hosts = [host(f"h{n}", failed_builds=chance.choice([0, 0, 3])) for n in range(count)]
            self.scheduler.measure(**{h.host: reading(chance.uniform(0.6, 1)) for h in hosts})
            working = {h.host for h in hosts if not h.failed_builds}
            passing = set(self.passing(hosts))
            self.assertGreaterEqual(len(passing & working), min(len(working), 3))
            self.assertGreaterEqual(len(passing), min(count, 3))


class CpuSets(SchedulerTestCase):
    def host(self, name, shared, dedicated, pinned=0, vcpus=0):
        own = set(range(shared, shared + dedicated))
        node = objects.NUMACell(pcpuset=own, pinned_cpus=set(sorted(own)[:pinned]))
        topology = objects.NUMATopology(cells=[node])
        return host(name, vcpus + pinned, cpus=shared, numa_topology=topology)

    def pinned(self):
        cell = objects.InstanceNUMACell(id=0, cpuset=set(), pcpuset={0, 1}, memory=4096)
        return spec(numa_topology=objects.InstanceNUMATopology(cells=[cell]))

    def test_a_host_with_only_dedicated_cpus_is_judged_by_its_memory(self):
        self.scheduler.measure(
            full=reading(0.1, 0.99), busy=reading(0.95, 0.4, cpus=64), idle=reading()
        )
        hosts = [self.host(name, 0, 64, 60) for name in ("full", "idle", "busy")]
        self.assertEqual(["busy", "idle"], self.ranked(hosts, self.pinned()))

    def test_a_saturated_shared_set_is_hot_however_it_is_measured(self):
        for sample in reading(1, cpus=8), reading(8 / 64, cpus=64):
            self.configure(strict=True)
            self.scheduler.measure(a=sample)
            hosts = [self.host("a", 8, 56, pinned=20, vcpus=24)]
            self.assertEqual([], self.passing(hosts))
            self.assertEqual(["a"], self.passing(hosts, self.pinned()))

    def test_busy_pinned_servers_do_not_fill_the_shared_set(self):
        self.configure(strict=True)
        hosts = [self.host("a", 8, 56, pinned=20, vcpus=2)]
        for samples in {"a": reading(20 / 64, cpus=64)}, {"a": reading(0.1, cpus=8)}, {}:
            self.scheduler.measure(**samples)
            self.assertEqual(["a"], self.passing(hosts))

    def test_cpus_that_are_dedicated_later_are_noticed(self):
        self.configure(strict=True)
        self.assertEqual(["a"], self.passing([self.host("a", 64, 0)]))
        self.assertEqual(["a"], self.passing([self.host("a", 8, 56, pinned=50)]))


class SpecialRequests(SchedulerTestCase):
    def setUp(self):
        super().setUp()
        self.configure(strict=True)
        self.scheduler.measure(full=reading(0.99, 0.99), tight=reading(0.1, 0.86))

    def test_a_request_that_names_its_host_passes(self):
        named = spec(requested_destination=objects.Destination(host="full", node="full"))
        self.assertEqual(["full"], self.passing([host("full")], named))
        self.assertEqual(["full"], self.passing([host("full")], spec(force_hosts=["full"])))

    def test_a_request_that_names_only_its_cell_does_not(self):
        in_cell = spec(requested_destination=objects.Destination(cell=objects.CellMapping()))
        self.assertEqual([], self.passing([host("full")], in_cell))

    def test_a_rebuild_passes(self):
        rebuild = spec(scheduler_hints={"_nova_check_type": ["rebuild"]})
        self.assertEqual(["full"], self.passing([host("full")], rebuild))

    def test_a_resize_adds_only_its_growth_to_its_own_host(self):
        for memory_mb, expected in (17408, ["tight"]), (65536, []):
            request = spec(2, memory_mb)
            old = {request.instance_uuid: objects.Instance(vcpus=2, memory_mb=16384)}
            self.assertEqual(expected, self.passing([host("tight", instances=old)], request))
        self.assertEqual([], self.passing([host("tight")], spec(2, 17408)))

    def test_a_resize_of_unknown_old_size_may_stay(self):
        request = spec(2, 17408)
        old = {request.instance_uuid: objects.Instance(uuid=request.instance_uuid)}
        self.assertEqual(["tight"], self.passing([host("tight", instances=old)], request))

    def test_huge_pages_are_left_to_nova(self):
        self.scheduler.measure(pooled=reading(0.1, 0.99))
        self.assertEqual(
            ["pooled"], self.passing([host("pooled")], spec(numa_topology=huge_pages()))
        )

    def test_ironic_nodes_pass_in_silence(self):
        nodes = [host(n, cpus=0, total_mb=0, hypervisor_type="ironic") for n in ("full", "b")]
        with self.assertNoLogs("dsm_nova", "INFO"):
            self.assertEqual(["full", "b"], self.ranked(nodes))
            self.assertEqual(["full", "b"], self.ranked([*nodes, host("tight")], spec(16)))


class MissingSamples(SchedulerTestCase):
    def test_a_host_without_a_sample_is_judged_by_its_allocations(self):
        self.assertEqual(["light"], self.passing([host("heavy", 48), host("light", 4)]))

    def test_allocations_alone_never_refuse_a_boot(self):
        self.assertEqual(["sold"], self.passing([host("sold", 64, 131072)]))

    def test_a_stale_sample_is_not_believed_and_is_logged_once(self):
        self.scheduler.measure(a=reading(0.95), b=reading(age_s=-3600))
        self.assertEqual(["b"], self.passing([host("a"), host("b")]))
        self.scheduler.clock.now += 181
        with self.assertLogs("dsm_nova", "INFO") as logged:
            for _ in range(5):
                self.assertEqual(["a", "b"], self.passing([host("a"), host("b")]))
            self.scheduler.measure(a=reading(0.95), b=reading())
            self.assertEqual(["b"], self.passing([host("a"), host("b")]))
        self.assertEqual(2, len(logged.output))
        self.assertIn("a, b: no CPU or memory sample in the last 180 s", logged.output[0])

    def test_absurd_readings_count_as_missing(self):
        for absurd in math.nan, math.inf, -1:
            self.scheduler.measure(a=reading(absurd, absurd, absurd, absurd), b=reading())
            self.assertEqual(["b"], self.passing([host("a", 48), host("b")]))

    def test_short_and_full_names_match(self):
        self.scheduler.measure(**{"a.example.org": reading(0.95), "node-b": reading(0.95)})
        hosts = [host("a"), host("b", nodename="node-b.example.org"), host("c")]
        self.assertEqual(["c"], self.passing(hosts))

    def test_a_fault_in_dsm_fails_no_boot(self):
        with (
            mock.patch.object(self.scheduler.cache, "samples", side_effect=RuntimeError),
            self.assertLogs("dsm_nova", "ERROR"),
        ):
            self.assertEqual(["a", "b"], self.ranked([host("a"), host("b")]))
