import unittest

import numpy as np

from dsm.core.reasons import Sizing
from dsm.core.strategies.rightsize.trait import RatioTrait
from tests.unit.sizing.clouds import cloud, host, rightsize, server


def sold(count, cores=0.2, young=0, **fields):
    """A host of 32 CPUs and 128 GB with servers of 8 vCPUs and 16 GB."""
    servers = [server(str(n), cores) for n in range(count)]
    servers += [server(f"new{n}", [0.0] * 12, [100] * 12) for n in range(young)]
    use = {"cpu": cores * count, "memory": 1000 * count}
    return cloud(*servers, hosts=[host(**{"cpu_ratio": 2, **use, **fields})])


def raised(original, ratio):
    return {"cpu_ratio": ratio, "traits": [RatioTrait("cpu", original, ratio).name]}


def ratios(data, method="reclaim", **parameters):
    return {s.resource: s.ratio for s in rightsize(data, method=method, **parameters).steps}


class ReclaimTest(unittest.TestCase):
    def test_an_idle_full_host_goes_up_one_step_and_in_cpu_only(self):
        self.assertEqual({"cpu": 2.5}, ratios(sold(8)))
        self.assertEqual({"cpu": 2.5, "memory": 1.25}, ratios(sold(8), reclaim_memory=True))

    def test_it_stops_where_a_full_host_would_peak_at_the_threshold(self):
        self.assertEqual({"cpu": 2.13}, ratios(sold(8, cores=3)))
        self.assertEqual({}, ratios(sold(8, cores=3, **raised(2, 2.13))))

    def test_it_stops_at_the_ceiling_and_comes_down_to_a_lowered_one(self):
        self.assertEqual({"cpu": 2.2}, ratios(sold(8), max_cpu_ratio=2.2))
        self.assertEqual({"cpu": 3}, ratios(sold(8, **raised(2, 3.02)), max_cpu_ratio=3))
        self.assertEqual({}, ratios(sold(8), max_cpu_ratio=1.5))

    def test_a_half_empty_host_is_too_little_evidence(self):
        self.assertEqual({}, ratios(sold(0)))
        self.assertEqual({}, ratios(sold(4)))

    def test_new_servers_count_at_their_full_size(self):
        self.assertEqual({}, ratios(sold(4, young=4)))

    def test_a_server_that_has_just_arrived_brings_its_history(self):
        self.assertEqual({}, ratios(sold(8, cores=4, cpu=1)))

    def test_a_doubtful_host_is_not_raised(self):
        for fields in ({"cpu": ()}, {"cpu": [1.0] * 288}, {"enabled": False}, {"up": False}):
            with self.subTest(fields):
                plan = rightsize(sold(8, **fields), method="reclaim")
                self.assertEqual([], plan.steps)
                self.assertEqual(Sizing.RATIO_NOT_RAISED.code, plan.notes[0].reason.code)

    def test_a_host_out_of_scope_is_not_touched(self):
        for method in ("reclaim", "restore"):
            self.assertEqual({}, ratios(sold(8, excluded=True, **raised(2, 3)), method))

    def test_a_hot_host_comes_down_but_not_below_its_allocations_or_its_original(self):
        self.assertEqual({"cpu": 3}, ratios(sold(8, cores=4, **raised(2, 4))))
        self.assertEqual({"cpu": 3.51}, ratios(sold(14, cores=2.2, **raised(2, 4))))
        self.assertEqual({"cpu": 2}, ratios(sold(4, cores=8, **raised(2, 2.2))))
        self.assertEqual({}, ratios(sold(4, cores=8)))

    def test_a_ratio_that_nova_put_back_is_reported(self):
        plan = rightsize(sold(8, traits=[RatioTrait("cpu", 2, 2.5).name]), method="reclaim")
        self.assertEqual([], plan.steps)
        option = "cpu_allocation_ratio"
        pinned = Sizing.RATIO_PINNED(resource="CPU", set_to=2.5, ratio=2, option=option)
        self.assertEqual(pinned, plan.notes[0].reason)

    def test_it_says_why_nothing_can_be_reclaimed(self):
        for data, code in (
            (sold(4), Sizing.RATIOS_UNDERSOLD),
            (sold(8, cores=4), Sizing.RATIOS_BUSY),
            (sold(8, cpu_ratio=8), Sizing.RATIOS_AT_CEILING),
        ):
            (note,) = rightsize(data, method="reclaim").notes
            self.assertEqual(Sizing.NOTHING_TO_RECLAIM(why=[code(count=1)]), note.reason)

    def test_every_step_keeps_its_bounds(self):
        random, steps = np.random.default_rng(3), 0
        for _ in range(100):
            ratio, reserved = round(random.uniform(1, 8), 2), int(random.integers(4))
            count = int(random.integers(ratio * (32 - reserved) / 8 + 1))
            fields = {"reserved_cpus": reserved, **raised(1, ratio)}
            data = sold(count, cores=random.uniform(0, 3), **fields)
            for new in ratios(data).values():
                steps += 1
                self.assertLessEqual(abs(new - ratio), 0.25 * ratio + 1e-6)
                self.assertTrue(1 <= new <= 8)
                self.assertGreaterEqual(int((32 - reserved) * new), 8 * count)
        self.assertGreater(steps, 30)


class RestoreTest(unittest.TestCase):
    def test_only_what_dsm_changed_is_put_back(self):
        traits = [RatioTrait("cpu", 2, 7).name, RatioTrait("memory", 1, 1.25).name]
        data = sold(8, cpu=(), cpu_ratio=7, memory_ratio=1.25, traits=traits)
        self.assertEqual({"cpu": 2, "memory": 1}, ratios(data, "restore"))
        self.assertEqual({}, ratios(sold(8, cpu_ratio=7), "restore"))

    def test_it_goes_no_lower_than_what_is_allocated(self):
        plan = rightsize(sold(10, **raised(2, 4)), method="restore")
        self.assertEqual([2.51], [step.ratio for step in plan.steps])
        self.assertEqual(Sizing.TOO_FULL_TO_RESTORE.code, plan.notes[0].reason.code)

    def test_the_mark_of_a_pinned_host_is_cleared(self):
        self.assertEqual(
            {"cpu": 2}, ratios(sold(10, traits=[RatioTrait("cpu", 2, 3).name]), "restore")
        )


class RatioTraitTest(unittest.TestCase):
    def test_a_mark_is_a_valid_trait_and_reads_back(self):
        for trait in (
            RatioTrait("cpu", 16, 20),
            RatioTrait("memory", 0.95, 1.18),
            RatioTrait("cpu", 1.33333, 10.5),
        ):
            self.assertRegex(trait.name, "^CUSTOM_[A-Z0-9_]+$")
            self.assertEqual(trait, RatioTrait.find(["HW_CPU_X86_AVX", trait.name], trait.resource))
        self.assertIsNone(RatioTrait.find([RatioTrait("cpu", 1, 2).name], "memory"))
