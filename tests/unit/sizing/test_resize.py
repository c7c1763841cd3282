import unittest

import numpy as np

from dsm.core.errors import InvalidInput
from tests.unit.sizing.clouds import WEEK, cloud, flavor, host, rightsize, server


def size(one, interval=300, **parameters):
    """The size that the server ends with."""
    steps = rightsize(cloud(one, interval=interval), **parameters).steps
    return (steps[0].vcpus, steps[0].memory_mb) if steps else (one["vcpus"], one["memory_mb"])


def with_burst(level, burst, samples):
    return [level] * 100 + [burst] * samples + [level] * (WEEK - 100 - samples)


class SizeTest(unittest.TestCase):
    def test_an_idle_server_shrinks_and_the_step_says_why(self):
        (step,) = rightsize(cloud(server(name="web"))).steps
        self.assertEqual(
            "web is oversized: it peaked at 0.20 of 8 vCPUs and 1,000 of 16,384 MB. "
            "It should have 1 vCPU and 2,524 MB.",
            step.reason,
        )

    def test_a_weekly_job_keeps_its_cpus_but_a_moments_burst_does_not(self):
        self.assertEqual(8, size(server(cpu=with_burst(0.2, 7, 6)))[0])
        self.assertEqual(1, size(server(cpu=with_burst(0.2, 7, 4)))[0])

    def test_a_burst_that_is_still_on_counts(self):
        self.assertEqual(8, size(server(cpu=[0.2] * (WEEK - 3) + [8] * 3))[0])

    def test_one_sample_of_memory_counts(self):
        self.assertEqual(16384, size(server(memory=with_burst(500, 9000, 1)))[1])

    def test_a_peak_before_the_week_counts_unless_the_history_is_limited(self):
        one = server(memory=[9000] + [1000] * 2 * WEEK)
        self.assertEqual(16384, size(one)[1])
        self.assertEqual(2524, size(one, history_hours=168)[1])

    def test_a_small_saving_is_not_worth_a_restart(self):
        self.assertEqual((8, 16384), size(server(cpu=6, memory=5000)))

    def test_one_resize_leaves_an_eighth_of_the_vcpus(self):
        self.assertEqual(4, size(server(vcpus=32))[0])

    def test_a_starved_server_grows(self):
        self.assertEqual((10, 25024), size(server(cpu=7.9, memory=16000)))
        self.assertEqual((2, 2524), size(server(cpu=0.9, vcpus=1)))

    def test_a_busy_hour_is_not_starvation(self):
        busy = server(cpu=with_burst(6, 8, 12), memory=with_burst(8000, 16384, 12))
        self.assertEqual((8, 16384), size(busy))

    def test_nothing_grows_past_the_hosts(self):
        self.assertEqual(32, size(server(cpu=30, vcpus=30))[0])
        plan = rightsize(cloud(server(cpu=32, vcpus=32, memory=8000)))
        self.assertEqual([], plan.steps)
        self.assertIn("no host is that large", plan.notes[0].text)

    def test_the_images_minimum_holds_without_flavors(self):
        self.assertEqual(4096, size(server(min_memory_mb=4096))[1])

    def test_a_server_that_may_not_be_disturbed_gets_a_note(self):
        for fields in (
            {"state": "stopped"},
            {"movable": False},
            {"resizable": False},
            {"host": None},
        ):
            with self.subTest(fields):
                plan = rightsize(cloud(server(**fields)))
                self.assertEqual(([], ["a"]), (plan.steps, [n.subject for n in plan.notes]))

    def test_a_server_that_cannot_move_live_may_still_be_resizable(self):
        self.assertEqual((1, 2524), size(server(movable=False, resizable=True)))

    def test_an_empty_cloud_has_an_empty_plan(self):
        for method in ("resize", "reclaim", "restore"):
            plan = rightsize(cloud(hosts=[]), method=method)
            self.assertEqual({"steps": [], "notes": []}, plan.to_dict())

    def test_bad_parameters_are_refused(self):
        for bad in ({"history_hours": 0}, {"ratio_step": float("nan")}, {"method": "shrink"}):
            with self.subTest(bad), self.assertRaisesRegex(InvalidInput, next(iter(bad))):
                rightsize(cloud(), **bad)

    def test_a_new_size_holds_the_history_and_is_final(self):
        random = np.random.default_rng(7)
        servers = []
        for n in range(100):
            vcpus, memory_mb = 2 ** int(random.integers(4)), 2 ** int(random.integers(9, 16))
            shares = (random.uniform(0, 1.1, (2, 1)) ** 2 * random.uniform(0.7, 1, WEEK)).clip(0, 1)
            cpu, memory = (shares * [[vcpus], [memory_mb]]).tolist()
            servers.append(server(str(n), cpu, memory, vcpus=vcpus, memory_mb=memory_mb))
        steps = rightsize(cloud(*servers)).steps
        self.assertGreater(len(steps), 30)
        for step in steps:
            resized = servers[int(step.server)]
            resized.update(vcpus=step.vcpus, memory_mb=step.memory_mb)
            self.assertGreaterEqual(step.vcpus, max(resized["cpu"]))
            self.assertGreaterEqual(step.memory_mb, max(resized["memory"]))
        self.assertEqual([], rightsize(cloud(*servers)).steps)


class HistoryTest(unittest.TestCase):
    DOUBTFUL = {
        "it has no samples": lambda level: [],
        "it has 72 h of history, and 168 h are needed": lambda level: [level] * 864,
        "it has 84 h of history": lambda level: [level, None] * (WEEK // 2),
        "a gap of 3 h": lambda level: with_burst(level, None, 36),
        "a gap of 2.5 h": lambda level: [level] * WEEK + [None] * 30,
    }

    def test_a_doubtful_history_shrinks_only_the_other_resource(self):
        for why, history in self.DOUBTFUL.items():
            with self.subTest(why):
                self.assertEqual((8, 2524), size(server(cpu=history(0.2))))
                self.assertEqual((1, 16384), size(server(memory=history(1000))))
                self.assertIn(why, rightsize(cloud(server(cpu=history(0.2)))).notes[0].text)

    def test_memory_that_is_always_zero_is_not_measured(self):
        self.assertEqual((1, 16384), size(server(cpu=0, memory=0)))

    def test_zeros_before_a_guest_reports_or_after_it_stops_are_no_history(self):
        zeros, hours = [0] * (WEEK - 24), [1000] * 24
        for memory in (zeros + hours, hours + zeros):
            self.assertEqual((1, 16384), size(server(memory=memory)))

    def test_a_few_lost_samples_do_no_harm(self):
        self.assertEqual((1, 2524), size(server(cpu=with_burst(0.2, None, 12))))

    def test_a_starved_server_need_not_wait_a_week(self):
        self.assertEqual((10, 16384), size(server(cpu=[8] * 288, memory=[])))
        self.assertEqual((8, 16384), size(server(cpu=[8] * 12, memory=[16384] * 12)))


class PaperTest(unittest.TestCase):
    def test_the_papers_two_containers(self):
        for cpu, memory, expected in ((1.04, 2053, (1, 2053)), (3.04, 119, (3, 119))):
            one = server(cpu=[0.5] * 359 + [cpu], memory=[memory] + [100] * 359)
            self.assertEqual(expected, size(one, interval=10, mode="paper"))

    def test_only_the_last_hour_counts(self):
        one = server(cpu=[8] * 100 + [0.1] * 12, memory=[16000] * 100 + [700] * 12)
        self.assertEqual((1, 700), size(one, mode="paper"))

    def test_any_reading_above_zero_is_a_peak(self):
        self.assertEqual((1, 700), size(server(memory=[0] * 11 + [700]), mode="paper"))
        self.assertEqual((1, 16384), size(server(memory=0), mode="paper"))

    def test_less_than_an_hour_shrinks_nothing(self):
        self.assertEqual((8, 16384), size(server(cpu=[0.1] * 6, memory=[700] * 6), mode="paper"))


class FlavorTest(unittest.TestCase):
    LARGE = flavor("large", 8, 16384)

    def chosen(self, *flavors, current=LARGE, **fields):
        one = server(**{"flavor": current["id"], "project": "p", **fields})
        steps = rightsize(cloud(one, flavors=[current, *flavors])).steps
        return steps[0].flavor if steps else None

    def test_the_smallest_that_fits_wins(self):
        flavors = [flavor("tiny", 1, 2048), flavor("medium", 4, 8192), flavor("small", 2, 4096)]
        self.assertEqual("small", self.chosen(*flavors, flavor("big-disk", 2, 4096, disk_gb=80)))

    def test_a_flavor_that_changes_more_than_the_size_is_passed_over(self):
        current = flavor("large", 8, 16384, ephemeral_gb=10, swap_mb=512, extra_specs={"a": "1"})
        small = {**current, "id": "small", "vcpus": 2, "memory_mb": 4096}
        self.assertEqual("small", self.chosen({**small, "projects": ["p"]}, current=current))
        for fields in (
            {"extra_specs": {}},
            {"extra_specs": {"a": "2"}},
            {"disk_gb": 10},
            {"disk_gb": 0},
            {"ephemeral_gb": 0},
            {"swap_mb": 0},
            {"projects": ["other"]},
            {"projects": []},
        ):
            with self.subTest(fields):
                self.assertIsNone(self.chosen({**small, **fields}, current=current))

    def test_the_images_minimums_are_met(self):
        flavors = [flavor("small", 2, 4096), flavor("medium", 4, 8192, disk_gb=40)]
        self.assertEqual("medium", self.chosen(*flavors, min_memory_mb=6000))
        self.assertEqual("medium", self.chosen(*flavors, min_disk_gb=30))

    def test_unmeasured_memory_is_kept(self):
        flavors = [flavor("small", 2, 4096), flavor("roomy", 2, 16384)]
        self.assertEqual("roomy", self.chosen(*flavors, memory=[]))

    def test_shrinking_one_resource_does_not_grow_the_other(self):
        self.assertIsNone(self.chosen(flavor("roomy", 1, 20000), flavor("twin", 8, 16384)))

    def test_a_starved_server_gets_the_nearest_flavor_that_a_host_can_hold(self):
        nine, sixteen = flavor("nine", 9, 16384), flavor("sixteen", 16, 32768)
        self.assertEqual("sixteen", self.chosen(nine, sixteen, cpu=8))
        self.assertEqual("nine", self.chosen(nine, flavor("vast", 64, 32768), cpu=8))

    def test_a_server_of_unknown_flavor_is_left_alone(self):
        plan = rightsize(cloud(server(), flavors=[flavor("small", 2, 4096)]))
        self.assertEqual([], plan.steps)
        self.assertIn("its flavor is not known", plan.notes[0].text)


class OrderTest(unittest.TestCase):
    def test_members_of_a_group_or_service_take_turns(self):
        service = {
            "name": "web",
            "members": ["c", "d"],
            "min": 1,
            "max": 4,
            "rate": [],
            "service_rate": 5,
            "deadline": 1,
            "task_mb": 4,
            "boot_time": 60,
            "vcpus": 8,
            "memory_mb": 16384,
        }
        data = cloud(
            *map(server, "abcde"),
            hosts=[host()],
            groups=[{"policy": "soft-affinity", "members": ["a", "c", "b", "gone"]}],
            services=[service],
        )
        self.assertEqual([[], [0], [1], [2], []], [step.after for step in rightsize(data).steps])
