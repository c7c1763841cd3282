"""Servers that no sample shows yet."""

import collections
import gc
import random
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

from tests.nova.scheduler import Scheduler, SchedulerTestCase, host, reading, spec

NAMES = [f"host-{n}" for n in range(8)]
# With nothing to learn from, a server is taken to use half its vCPUs: 25 stay within 80% of 16.
ROOM = 25


def empty_hosts():
    return [host(name) for name in NAMES]


def small(**fields):
    return spec(1, 512, **fields)


class Bursts(SchedulerTestCase):
    def setUp(self):
        super().setUp()
        self.measure(self.scheduler)

    def measure(self, scheduler):
        scheduler.measure(**dict.fromkeys(NAMES, reading()))

    def test_one_request_for_many_fills_hosts_to_their_limit_and_no_further(self):
        counts = collections.Counter(self.scheduler.place(empty_hosts(), small(num_instances=50)))
        self.assertEqual(50, counts.total())
        self.assertLessEqual(max(counts.values()), ROOM)
        self.assertLessEqual(len(counts), 3)

    def test_a_request_for_more_than_the_limits_allow_overloads_evenly(self):
        counts = collections.Counter(self.scheduler.place(empty_hosts(), small(num_instances=320)))
        self.assertEqual([40] * 8, list(counts.values()))

    def test_concurrent_requests_count_each_other_before_nova_has_claimed(self):
        everyone_has_chosen = threading.Barrier(200)

        def choose(_):
            request = small()
            best = self.scheduler.ranked(empty_hosts(), request)[0]
            everyone_has_chosen.wait()
            return best.host

        with ThreadPoolExecutor(200) as threads:
            counts = collections.Counter(threads.map(choose, range(200)))
        self.assertLessEqual(max(counts.values()), ROOM)

    def test_servers_that_are_slow_to_start_do_not_pass_for_idle_ones(self):
        for build_s in 30, 100, 250, 500:
            self.setUp()
            clock, placed = self.scheduler.clock, []
            for _ in range(100):
                clock.now += 5
                hosts, readings = [], {}
                for name in NAMES:
                    own = {uuid: at for uuid, where, at in placed if where == name}
                    running = [uuid for uuid, at in own.items() if clock.now - at > build_s]
                    hosts.append(host(name, len(own), instances=dict.fromkeys(running)))
                    readings[name] = reading(len(running) * 0.5 / 16)
                self.scheduler.measure(**readings)
                (chosen,) = self.scheduler.place(hosts, request := small())
                placed.append((request.instance_uuid, chosen, clock.now))
            counts = collections.Counter(where for _, where, _ in placed)
            self.assertLessEqual(max(counts.values()), ROOM, build_s)

    def test_workers_leave_room_for_each_other(self):
        self.configure(total_workers=4)
        workers, counts = [Scheduler() for _ in range(4)], collections.Counter()
        for worker in workers:
            self.measure(worker)
        for worker in workers * 25:
            counts.update(worker.place(empty_hosts(), small()))
        self.assertLessEqual(max(counts.values()), ROOM)

    def test_the_host_that_nova_took_counts_and_not_the_one_that_dsm_preferred(self):
        request = spec(24)
        preferred, *_, taken = self.scheduler.ranked(empty_hosts(), request)
        taken.consume_from_request(request)
        passing = self.passing(empty_hosts(), spec(4))
        self.assertIn(preferred.host, passing)
        self.assertNotIn(taken.host, passing)

    def test_a_request_that_failed_leaves_nothing_behind(self):
        self.configure(strict=True)
        self.measure(self.scheduler)
        self.assertEqual([], self.scheduler.place(empty_hosts(), small(num_instances=500)))
        self.assertEqual(NAMES, self.passing(empty_hosts(), spec(24)))

    def test_a_host_stays_a_candidate_while_concurrent_requests_may_take_the_room_of_the_others(
        self,
    ):
        self.scheduler.measure(cool=reading(), hot=reading(0.95))
        self.scheduler.place([host("cool"), host("hot")], other := small())
        self.assertEqual(["cool", "hot"], self.ranked([host("cool"), host("hot")]))
        built = host("cool", instances={other.instance_uuid: None})
        self.assertEqual(["cool"], self.ranked([built, host("hot")]))

    def test_memory_does_not_grow_with_requests(self):
        def run(requests):
            for n in range(requests):
                self.scheduler.clock.now += 20
                self.measure(self.scheduler)
                self.scheduler.place(empty_hosts(), small(num_instances=1 + n % 2))
            gc.collect()
            return tracemalloc.get_traced_memory()[0]

        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        before = run(100)
        self.assertLess(run(300) - before, 100_000)  # One kept request is over 1,000 bytes.

    def test_no_mix_of_requests_and_loads_leaves_a_server_without_a_host(self):
        chance = random.Random(5)
        for _ in range(100):
            self.scheduler.clock.now += chance.choice([0, 1, 100])
            loads = {name: reading(chance.random(), chance.random() / 2) for name in NAMES[1:]}
            self.scheduler.measure(**loads)
            hosts = [
                host(n, chance.randrange(64)) for n in chance.sample(NAMES, chance.randint(1, 8))
            ]
            count = chance.randint(1, 5)
            placed = self.scheduler.place(
                hosts, spec(chance.randint(1, 16), 512, num_instances=count)
            )
            self.assertEqual(count, len(placed))


class OtherWorkers(SchedulerTestCase):
    def setUp(self):
        super().setUp()
        self.configure(strict=True)
        self.sample()

    def sample(self, after_s=0):
        self.scheduler.clock.now += after_s
        self.scheduler.measure(a=reading())

    def accepts(self, vcpus, **fields):
        return bool(self.passing([host("a", vcpus, **fields)]))

    def test_what_nova_shows_counts_until_the_samples_have_had_time_to(self):
        self.assertTrue(self.accepts(0))
        self.assertFalse(self.accepts(40))
        self.sample(after_s=10)
        self.assertFalse(self.accepts(40))
        self.sample(after_s=300)
        self.assertTrue(self.accepts(40))

    def test_a_placement_is_not_counted_again_when_nova_shows_it(self):
        self.scheduler.place([host("a")], spec(20))
        self.assertTrue(self.accepts(20))

    def test_a_slow_build_counts_in_full_until_it_is_there_or_is_given_up(self):
        for after_s, built, accepted in (400, False, False), (400, True, True), (601, False, True):
            self.setUp()
            self.scheduler.place([host("a")], request := spec(24))
            self.sample(after_s)
            instances = {request.instance_uuid: None} if built else {}
            self.assertEqual(accepted, self.accepts(0, instances=instances))

    def test_a_view_that_is_out_of_date_is_not_counted_again(self):
        self.assertEqual([True] * 4, [self.accepts(vcpus) for vcpus in (0, 20, 0, 20)])

    def test_what_arrived_long_ago_is_left_to_the_sample(self):
        self.accepts(0)
        self.sample(after_s=3600)
        self.assertTrue(self.accepts(40, updated=datetime.now(timezone.utc) - timedelta(hours=0.5)))

    def test_a_database_clock_that_is_ahead_holds_no_host_for_long(self):
        self.accepts(0)
        self.accepts(40, updated=datetime.now(timezone.utc) + timedelta(days=1))
        self.sample(after_s=301)
        self.assertTrue(self.accepts(40))

    def test_a_new_worker_counts_the_servers_that_are_being_built(self):
        self.assertFalse(self.accepts(40, num_io_ops=20))

    def test_a_new_servers_use_is_learned_from_the_cloud(self):
        for share, fits in (0.05, True), (0.95, False):
            self.configure()
            self.scheduler.measure(a=reading(), old=reading(share))
            passing = self.passing([host("a"), host("old", 128, cpus=128)], spec(20))
            self.assertEqual(fits, "a" in passing)
