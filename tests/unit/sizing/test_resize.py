import unittest

import msgspec
import numpy as np

from dsm.core.allocations import Allocations
from dsm.core.errors import InvalidInput
from dsm.core.model.records import Host
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Fixed, Sizing
from dsm.core.strategies.rightsize.gains import gains
from dsm.core.strategies.rightsize.parameters import RightsizeParameters
from dsm.core.strategies.rightsize.resize import peers, why_out_of_place
from tests.unit.sizing.clouds import WEEK, cloud, flavor, host, rightsize, server


def size(one, interval=300, **parameters):
    """The size that the server ends with."""
    steps = rightsize(cloud(one, interval=interval), **parameters).steps
    return (steps[0].vcpus, steps[0].memory_mb) if steps else (one["vcpus"], one["memory_mb"])


def why(plan):
    """The cause within the plan's first note."""
    return plan.notes[0].reason.details["why"]


def with_burst(level, burst, samples):
    return [level] * 100 + [burst] * samples + [level] * (WEEK - 100 - samples)


class SizeTest(unittest.TestCase):
    def test_an_idle_server_shrinks_and_the_step_says_why(self):
        (step,) = rightsize(cloud(server(name="web"))).steps
        peaks = [Sizing.CPU_PEAK(peak=0.2, size=8), Sizing.MEMORY_PEAK(peak=1000, size=16384)]
        new = Sizing.SIZE(vcpus=1, memory_mb=2524)
        self.assertEqual(Sizing.OVERSIZED(server="web", peaks=peaks, size=new), step.reason)

    def test_a_longer_history_overlooks_no_longer_a_job(self):
        month = [0.2] * (31 * 288)
        job, gap = ([*month[:300], *hours, *month[300:]] for hours in ([7] * 12, [None] * 36))
        self.assertEqual(8, size(server(cpu=job), history_hours=744)[0])
        self.assertEqual(8, size(server(cpu=gap), history_hours=744)[0])
        self.assertEqual(10, size(server(cpu=month + [8] * 288), history_hours=744)[0])
        self.assertEqual(1, size(server(cpu=month), history_hours=744)[0])

    def test_a_server_that_has_just_taken_on_work_keeps_its_cpus(self):
        idle, burst = [0.01] * WEEK, [2.5]
        plan = rightsize(cloud(server(cpu=idle + burst + idle[:500], memory=8000)))
        self.assertEqual(([], Sizing.NEW_WORK(hours=72)), (plan.steps, why(plan)))
        self.assertEqual(1, size(server(cpu=idle + burst + idle[:900]))[0])

    def test_a_guest_that_uses_all_that_it_can_see_is_starved(self):
        for flavor_mb, seen_mb in ((512, 420), (1024, 770), (2048, 1700), (4096, 3600)):
            with self.subTest(flavor_mb):
                full, half = (
                    server(memory=mb, memory_mb=flavor_mb) for mb in (seen_mb, seen_mb / 2)
                )
                self.assertGreater(size(full)[1], flavor_mb)
                self.assertEqual(size(half)[1], flavor_mb)

    def test_a_member_of_a_scaled_service_keeps_its_size(self):
        service = {"name": "web", "members": ["a", "b"], "min": 1, "max": 4, "rate": []}
        service |= {"service_rate": 5, "deadline": 1, "task_mb": 4, "boot_time": 60}
        service |= {"vcpus": 8, "memory_mb": 16384}
        plan = rightsize(cloud(server(), server("b", cpu=8), server("c"), services=[service]))
        self.assertEqual(["c"], [step.server for step in plan.steps])
        self.assertEqual(Sizing.SIZED_BY_SERVICE(service="web"), why(plan))

    def test_a_server_whose_key_is_out_of_reach_keeps_its_size(self):
        plan = rightsize(cloud(server(why_kept=msgspec.to_builtins(Fixed.VIRTUAL_TPM()))))
        self.assertEqual(([], Fixed.VIRTUAL_TPM()), (plan.steps, why(plan)))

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
        self.assertEqual(Sizing.NO_HOST_THAT_LARGE(), why(plan))

    def test_nothing_grows_for_a_host_that_it_may_not_run_on(self):
        starved = server(cpu=32, vcpus=32, memory=8000, zone="near", flavor="own")
        flavors = [flavor("own", 32, 16384), flavor("large", 64, 16384)]
        for zone, steps in (("near", 1), ("far", 0)):
            hosts = [host(zone="near"), host("h2", cpus=64, zone=zone)]
            for offered in (flavors, []):
                plan = rightsize(cloud(starved, hosts=hosts, flavors=offered))
                self.assertEqual(steps, len(plan.steps))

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

    def test_a_plan_with_nothing_to_do_says_why(self):
        for method, code in (
            ("resize", Sizing.NOTHING_TO_RESIZE),
            ("reclaim", Sizing.NO_RATIO_IN_SCOPE),
            ("restore", Sizing.NOTHING_TO_RESTORE),
        ):
            plan = rightsize(cloud(hosts=[]), method=method)
            self.assertEqual(([], [code()]), (plan.steps, [note.reason for note in plan.notes]))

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
        Sizing.NO_HISTORY(): lambda level: [],
        Sizing.SHORT_HISTORY(hours=72, needed_hours=168): lambda level: [level] * 864,
        Sizing.SHORT_HISTORY(hours=84, needed_hours=168): lambda level: [level, None] * (WEEK // 2),
        Sizing.HISTORY_GAP(hours=3): lambda level: with_burst(level, None, 36),
        Sizing.HISTORY_GAP(hours=2.5): lambda level: [level] * WEEK + [None] * 30,
    }

    def test_a_doubtful_history_shrinks_only_the_other_resource(self):
        for doubt, history in self.DOUBTFUL.items():
            with self.subTest(doubt):
                self.assertEqual((8, 2524), size(server(cpu=history(0.2))))
                self.assertEqual((1, 16384), size(server(memory=history(1000))))
                self.assertEqual(doubt, why(rightsize(cloud(server(cpu=history(0.2))))))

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
            {"disk_gb": 21},
            {"ephemeral_gb": 11},
            {"disk_gb": 0},
            {"ephemeral_gb": 0},
            {"swap_mb": 0},
            {"projects": ["other"]},
            {"projects": []},
        ):
            with self.subTest(fields):
                self.assertIsNone(self.chosen({**small, **fields}, current=current))

    def test_the_images_minimums_are_met(self):
        flavors = [flavor("small", 2, 4096), flavor("medium", 4, 8192)]
        self.assertEqual("medium", self.chosen(*flavors, min_memory_mb=6000))
        self.assertIsNone(self.chosen(*flavors, min_disk_gb=30))

    def test_a_disk_grows_only_with_a_starved_server_and_in_proportion(self):
        self.assertIsNone(self.chosen(flavor("storage", 2, 4096, disk_gb=500)))
        self.assertIsNone(self.chosen(flavor("storage", 16, 32768, disk_gb=500), cpu=8))
        self.assertEqual("twice", self.chosen(flavor("twice", 16, 32768, disk_gb=40), cpu=8))

    def test_a_root_volume_frees_the_choice_of_root_disk(self):
        for disk_gb in (0, 10, 500):
            small = flavor("small", 2, 4096, disk_gb=disk_gb)
            self.assertEqual("small", self.chosen(small, root_on_volume=True, min_disk_gb=20))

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
        self.assertEqual(Sizing.FLAVOR_UNKNOWN(), why(plan))


class PlanTest(unittest.TestCase):
    def test_members_of_a_group_take_turns_but_a_hint_binds_only_its_carrier(self):
        groups = [
            {"policy": "soft-affinity", "members": ["a", "c", "b", "gone"]},
            {"policy": "anti-affinity", "members": ["d", "e"], "carrier": "d"},
        ]
        data = cloud(*map(server, "abcde"), groups=groups)
        turns = [(step.after, step.behind) for step in rightsize(data).steps]
        self.assertEqual([([], []), ([], [0]), ([], [1]), ([], []), ([], [])], turns)
        now = Allocations(Snapshot.from_dict(data))
        self.assertEqual([["b", "c"], ["e"], []], [peers(now, one) for one in "ade"])

    def test_only_the_largest_recommendations_are_listed_but_all_count(self):
        servers = [server("a", resize_opted_in=True), server("b"), server("c", memory_mb=32768)]
        data = cloud(*servers, settings={"most_recommendations": 1})
        plan = rightsize(data)
        self.assertEqual(["a", "c"], [step.server for step in plan.steps])
        self.assertEqual(Sizing.RECOMMENDATIONS_LEFT_OUT(count=1), plan.notes[0].reason)
        self.assertEqual(21, gains(Snapshot.from_dict(data), RightsizeParameters()).vcpus_freed)

    def test_an_unconfirmed_resize_is_finished_only_if_it_is_dsms_own(self):
        own, other = server(state="resized", resize_confirmable=True), server("b", state="resized")
        plan = rightsize(cloud(own, other))
        self.assertEqual([Sizing.NEVER_CONFIRMED(server="a")], [s.reason for s in plan.steps])
        self.assertEqual(("b", Sizing.RESIZED_BY_ANOTHER()), (plan.notes[0].subject, why(plan)))

    def test_a_resize_may_not_leave_its_zone_closed_aggregates_or_the_scope(self):
        source = Host(name="a", cpus=8, memory_mb=8192, zone="east")
        for fields, difference in (
            ({"zone": "west"}, Sizing.LANDED_IN_OTHER_ZONE()),
            ({"aggregates": frozenset(["licensed"])}, Sizing.LANDED_IN_OTHER_AGGREGATES()),
            ({"excluded": True}, Sizing.LANDED_OUT_OF_SCOPE()),
            ({"open_aggregates": frozenset(["rack-2"])}, None),
        ):
            found = why_out_of_place(source, msgspec.structs.replace(source, name="b", **fields))
            self.assertEqual(difference, found and found.details["difference"])
