import collections
import random
import unittest

import dsm
from dsm.core.errors import InvalidInput
from dsm.core.model.plan import Start, Stop, Wake
from dsm.core.reasons import Rule, Scaling
from dsm.core.strategies.scale.parameters import ScaleParameters
from dsm.core.strategies.scale.prediction import predict

SAMPLES = 30


class Cloud:
    """Hosts of 8 CPUs. A member takes 10 requests a second, so 8 with the headroom set here."""

    def __init__(self, hosts="abcd", **fields):
        size = {"cpus": 8, "memory_mb": 16384, "cpu_ratio": 4}
        self.hosts = {name: {"name": name, **size, **fields} for name in hosts}
        self.servers, self.services, self.groups = {}, {}, []

    def server(self, name, host, **fields):
        self.servers[name] = {"id": name, "host": host, "vcpus": 1, "memory_mb": 512, **fields}

    def service(self, on, rate, name="web", **fields):
        """A member on each host in `on`; a dash is one in the pool."""
        for n, host in enumerate(on):
            pooled = {"host": None, "state": "shelved_offloaded"}
            self.server(f"{name}{n}", **(pooled if host == "-" else {"host": host}))
        self.services[name] = {
            "name": name,
            "members": [f"{name}{n}" for n in range(len(on))],
            "rate": rate if isinstance(rate, list) else [rate] * SAMPLES,
            "service_rate": 12,
            "deadline": 0.5,
            "task_mb": 1,
            "boot_time": 60,
            "min": 1,
            "max": 100,
            "vcpus": 1,
            "memory_mb": 512,
            **fields,
        }
        return self

    def plan(self, **parameters):
        self.snapshot = dsm.Snapshot.from_dict(
            {
                "version": 1,
                "time": "2026-01-01T00:00:00Z",
                "interval": 60,
                "hosts": list(self.hosts.values()),
                "servers": list(self.servers.values()),
                "services": list(self.services.values()),
                "groups": self.groups,
            }
        )
        usual = {} if "mode" in parameters else {"headroom": 0.25, "scale_in_delay": 0}
        self.planned = dsm.plan(self.snapshot, "scale", **usual | parameters)
        self.codes = {note.reason.code for note in self.planned.notes}
        self.causes = [note.reason.details.get("why") for note in self.planned.notes]
        return self.planned

    def after(self, name="web", **parameters):
        """The host of each member once the plan has run, in order, as in "aab"."""
        plan = self.plan(**parameters)
        kept = set(self.services[name]["members"]) - {step.server for step in plan.of(Stop)}
        hosts = [self.servers.get(member, {}).get("host") or "" for member in kept]
        return "".join(sorted(hosts + [s.host for s in plan.of(Start) if s.service == name]))


class GrowthTest(unittest.TestCase):
    def test_a_service_of_the_right_size_is_left_alone(self):
        plan = Cloud().service("aab", 24).plan()
        self.assertEqual((plan.steps, plan.notes), ([], []))

    def test_members_fill_the_fullest_host_without_overselling_it(self):
        self.assertEqual(Cloud().service("abb", 80).after(), "aabbbbbbbb")

    def test_a_second_member_goes_to_a_second_host(self):
        self.assertEqual(Cloud().service("a", 16).after(), "ab")
        self.assertEqual(Cloud().service("a", 16).after(mode="paper"), "aa")

    def test_a_host_is_passed_over_where_bs_would_break(self):
        cloud = Cloud().service("ab", 64)
        self.assertEqual(cloud.after(max_outage=0.002), "aaaaaabc")

    def test_bs_gives_way_when_there_is_no_other_host(self):
        cloud = Cloud("a").service("a", 56)
        self.assertEqual(cloud.after(), "a" * 7)
        self.assertIn(Scaling.OUTAGE_PAST_BOUND.code, cloud.codes)

    def test_members_that_are_building_are_on_the_way(self):
        cloud = Cloud().service("aab", 24)
        cloud.servers["web1"]["state"] = "building"
        cloud.servers["web2"].update(state="building", host=None)
        self.assertEqual(cloud.plan().steps, [])

    def test_members_that_serve_nothing_are_replaced_within_the_maximum(self):
        cloud = Cloud().service("abc", 24, max=4)
        cloud.hosts["c"]["up"] = False
        cloud.servers["web1"]["state"] = "stopped"
        self.assertEqual(len(cloud.plan().of(Start)), 1)
        self.assertIn(Scaling.AT_MAXIMUM(max=4, idle=2), cloud.causes)
        self.assertIn(Rule.SOURCE_DOWN(), cloud.causes)

    def test_a_failed_build_is_cleared_and_replaced(self):
        cloud = Cloud().service("ab", 16, max=2)
        cloud.servers["web1"].update(state="error", host=None)
        self.assertEqual([step.action for step in cloud.plan().steps], ["stop", "start"])

    def test_the_minimum_is_restored_even_in_silence(self):
        self.assertEqual(Cloud().service("", [], min=2).after(), "ab")

    def test_a_short_queue_is_sized_by_its_rejections(self):
        cloud = Cloud().service("a", 24, task_mb=128)
        self.assertEqual(cloud.after(mode="paper"), "a")
        self.assertEqual(len(cloud.after(max_rejection=0.01)), 8)

    def test_an_impossible_deadline_does_not_fill_the_cloud(self):
        cloud = Cloud().service("a", 19, deadline=0.05)
        self.assertEqual(len(cloud.after()), 4)
        self.assertIn(Scaling.DEADLINE_IMPOSSIBLE.code, cloud.codes)


class BlipTest(unittest.TestCase):
    def starts(self, rate, on="aabb"):
        self.cloud = Cloud(cpus=64, memory_mb=262144).service(on, [32] * SAMPLES + rate)
        return len(self.cloud.plan().of(Start))

    def test_one_sample_at_most_quadruples_a_service_however_often_it_is_seen(self):
        self.assertEqual(self.starts([3200]), 12)
        self.assertIn(Scaling.SURGE_UNCONFIRMED(most=16), self.cloud.causes)
        self.cloud.service("aabb" * 4, [32] * SAMPLES + [3200])
        for n in range(4, 16):
            self.cloud.servers[f"web{n}"]["state"] = "building"
        self.assertEqual(self.cloud.plan().steps, [])

    def test_a_spike_that_has_passed_starts_nothing(self):
        for rate in ([3200, 32], [3200, 32, 32], [3200, 3200, 32]):
            self.assertEqual(self.starts(rate), 0)

    def test_a_real_surge_is_met_at_once(self):
        self.assertGreaterEqual(4 + self.starts([96]), 96 / 8)
        self.assertGreaterEqual(4 + self.starts([640, 640]), 640 / 8)

    def test_at_most_half_go_in_one_delay(self):
        """With the stops on record, and in a snapshot that has only the rate to go by."""
        for history, recorded in (([0] * 108, True), ([256] * 108, False)):
            sizes = [32]
            for minute in range(1, 61):
                stops = [
                    f"2025-12-31T23:{60 - age:02}:00Z"
                    for age in range(1, len(sizes) if recorded else 0)
                    for _ in range(sizes[-age - 1] - sizes[-age])
                ]
                on = ("abcd" * 8)[: sizes[-1]]
                cloud = Cloud().service(on, history + [0] * minute, stops=stops, min=2)
                sizes.append(len(cloud.after(scale_in_delay=600)))
            self.assertEqual(sizes[-1], 2)
            for before, after in zip(sizes, sizes[10:], strict=False):
                self.assertGreaterEqual(2 * after, before, sizes)

    def test_a_snapshot_without_services_says_so(self):
        self.assertEqual([note.reason for note in Cloud().plan().notes], [Scaling.NO_SERVICES()])


class ContentionTest(unittest.TestCase):
    def test_rivals_count_by_use_and_not_by_size(self):
        for used, layout in ((0.5, "aaaaab"), (6, "aabbbb"), (None, "aabbbb")):
            cloud = Cloud("ab").service("aab", 48)
            cloud.server("rival", "a", vcpus=6, cpu=[used] * SAMPLES)
            self.assertEqual(cloud.after(), layout)

    def test_a_host_short_of_memory_is_passed_over(self):
        cloud = Cloud().service("aab", 32)
        cloud.hosts["a"]["memory"] = [16300] * SAMPLES
        self.assertEqual(cloud.after(), "aabb")

    def test_slowed_members_are_made_up_for_elsewhere(self):
        cloud = Cloud().service("aaaab", 40)
        cloud.server("rival", "a", vcpus=8, cpu=[8] * SAMPLES)
        self.assertEqual(cloud.after(), "aaaabbb")

    def test_unmeasured_hosts_neither_multiply_a_service_nor_keep_it_from_growing(self):
        cloud = Cloud("ab").service("ab", 32)
        for n in range(6):
            cloud.server(f"rival{n}", "ab"[n % 2], vcpus=8)
        self.assertEqual(cloud.after(), "aabb")

    def test_the_members_own_work_is_no_rival(self):
        cloud = Cloud().service("aaaaaaaab", 72)
        cloud.hosts["a"]["cpu"] = [8 * 8 / 12] * SAMPLES
        self.assertEqual(cloud.plan().steps, [])


class LimitTest(unittest.TestCase):
    def test_the_maximum_binds(self):
        cloud = Cloud().service("a", 800, max=5)
        self.assertEqual(len(cloud.after()), 5)
        self.assertIn(Scaling.AT_MAXIMUM(max=5, idle=0), cloud.causes)

    def test_capacity_binds_before_members_crowd_each_other(self):
        for parameters in ({}, {"mode": "paper"}):
            cloud = Cloud("ab").service("a", 1e12, max=10**9)
            self.assertEqual(cloud.after(**parameters), "a" * 8 + "b" * 8)
            self.assertIn(Scaling.NO_HOST_FOR_MEMBER(), cloud.causes)

    def test_services_of_one_project_share_its_quota(self):
        quota = {"project": "shop", "vcpus": 4}
        cloud = Cloud().service("a", 80, quota=quota).service("b", 80, "api", quota=quota)
        self.assertEqual((len(cloud.after()), len(cloud.after("api"))), (3, 3))
        self.assertIn(Scaling.QUOTA_USED_UP(resource="vCPUs"), cloud.causes)

    def test_scarce_room_goes_to_minimums_and_then_by_need(self):
        cloud = Cloud("ab", cpu_ratio=1).service("", 160).service("", 80, "api")
        cloud.service("", 0, "spare", min=4)
        sizes = [len(cloud.after(name)) for name in ("web", "api", "spare")]
        self.assertEqual(sizes, [8, 4, 4])

    def test_a_pool_is_used_first_and_binds_when_it_is_all_there_is(self):
        cloud = Cloud().service("a---", 40, can_create=False)
        cloud.servers["web2"]["movable"] = False
        self.assertEqual([step.server for step in cloud.plan().steps], ["web1", "web3"])
        self.assertIn(Scaling.POOL_EMPTY(), cloud.causes)
        cloud.services["web"]["can_create"] = True
        steps = cloud.plan().to_dict()["steps"]
        self.assertEqual([step.get("server") for step in steps], ["web1", "web3", None, None])

    def test_hosts_out_of_service_get_nothing(self):
        cloud = Cloud().service("a", 32)
        cloud.hosts["a"]["enabled"] = cloud.hosts["b"]["up"] = False
        cloud.hosts["c"]["excluded"] = True
        self.assertEqual(cloud.after(), "addd")

    def test_a_parked_host_is_woken_only_when_needed(self):
        for rate, woken in ((128, 0), (144, 1)):
            cloud = Cloud("abc").service("ab", rate)
            cloud.hosts["c"].update(enabled=False, parked=True)
            plan = cloud.plan()
            self.assertEqual(len(plan.of(Wake)), woken)
            for step in plan.of(Start):
                self.assertEqual(step.after, [w.id for w in plan.of(Wake) if w.host == step.host])

    def test_new_members_keep_the_zone_and_traits_of_the_others(self):
        cloud = Cloud(zone="east", traits=["GOLD"]).service("a", 16)
        cloud.servers["web0"].update(zone="east", required_traits=["GOLD"])
        cloud.hosts["b"]["zone"], cloud.hosts["c"]["traits"] = "west", []
        self.assertEqual(cloud.after(), "ad")

    def test_new_members_join_the_group_of_the_others(self):
        for policy, layout in (
            ("anti-affinity", "abcd"),
            ("affinity", "aaaaa"),
            ("soft-anti-affinity", "aabcd"),
        ):
            for on, member in (("a", "web0"), ("", "new member of web")):
                cloud = Cloud().service(on, 40)
                cloud.groups = [{"policy": policy, "members": [member]}]
                self.assertEqual(cloud.after(), layout)

    def test_a_bad_service_is_refused_by_name(self):
        for fields, cause in (({"min": 3, "max": 2}, "above `max`"), ({"task_mb": 600}, "task_mb")):
            with self.assertRaisesRegex(InvalidInput, f"web.*{cause}"):
                Cloud().service("a", 1, **fields).plan()


class ShrinkingTest(unittest.TestCase):
    def test_the_host_with_fewest_is_emptied_first(self):
        self.assertEqual(Cloud().service("aaaabbbc", 40).after(), "aaaab")

    def test_two_hosts_are_kept_until_one_member_is_left(self):
        self.assertEqual(Cloud().service("aaaab", 16).after(), "ab")
        self.assertEqual(len(Cloud().service("aaaab", 8).after()), 1)

    def test_the_paper_passes_over_a_stop_that_would_break_bs(self):
        self.assertEqual(Cloud().service("aaaaaab", 60).after(mode="paper"), "aaaaab")

    def test_a_service_on_one_host_still_shrinks(self):
        self.assertEqual(Cloud().service("a" * 8, 16).after(), "aa")

    def test_no_requests_leave_the_minimum(self):
        for least in (0, 1, 3):
            self.assertEqual(len(Cloud().service("aabbc", 0, min=least).after()), least)

    def test_missing_or_old_rates_stop_nothing(self):
        for rate in ([], [1] * 20 + [None] * 10, [1] * 20 + [None], [None] * 20 + [1]):
            cloud = Cloud().service("aabb", rate, max=3)
            self.assertEqual(cloud.plan().steps, [])
            self.assertTrue(cloud.codes & {Scaling.RATE_STALE.code, Scaling.RATE_GAP.code})

    def test_a_service_that_cannot_meet_its_deadline_shrinks_only_to_its_maximum(self):
        self.assertEqual(Cloud().service("aabb", 1, deadline=0.05).after(), "aabb")
        self.assertEqual(len(Cloud().service("aabb", 1, deadline=0.05, max=3).after()), 3)

    def test_a_lowered_maximum_is_obeyed(self):
        self.assertEqual(Cloud().service("aaabb", 800, max=3).after(), "aab")

    def test_a_member_that_is_building_stands_in_for_no_serving_one(self):
        cloud = Cloud().service("aab", 8)
        cloud.servers["web0"]["state"] = "building"
        self.assertEqual(cloud.plan().steps, [])

    def test_members_on_a_disabled_host_go_first(self):
        cloud = Cloud().service("aabc", 16)
        cloud.hosts["a"]["enabled"] = False
        self.assertEqual(cloud.after(), "bc")

    def test_a_fixed_member_is_kept_and_explained(self):
        cloud = Cloud().service("abc", 8)
        for member in ("web0", "web2"):
            cloud.servers[member].update(movable=False, why_fixed="it is locked")
        self.assertEqual(cloud.after(), "ac")
        self.assertIn(Rule.STATED(text="it is locked"), cloud.causes)


class PredictionTest(unittest.TestCase):
    def test_they_describe_the_service_after_the_plan(self):
        cloud = Cloud().service("a", 32).service("", [], "api", min=0)
        plan = cloud.plan()
        figures = predict(cloud.snapshot, plan, ScaleParameters())
        for found, expected in zip(figures["web"], (4, 1 / 4, 0, 2, 0.06 * 0.02), strict=True):
            self.assertAlmostEqual(found, expected)
        self.assertEqual(figures["api"], (0, None, None, 0, 1))


class PropertyTest(unittest.TestCase):
    def test_plans_are_legal_and_settle(self):
        for seed in range(150):
            with self.subTest(seed=seed):
                self.check(random.Random(seed))

    def check(self, draw):
        ratio, mode = draw.choice([1, 2, 4]), draw.choice(["safe", "paper"])
        cloud = Cloud(cpu_ratio=ratio)
        cloud.hosts["d"]["enabled"] = False
        for host in "abc":
            cloud.server(f"rival-{host}", host, vcpus=2, cpu=[draw.uniform(0, 2)] * SAMPLES)
        least = draw.randint(0, 3)
        on = "".join(draw.sample("aaaaabbbbbcccccddddd", draw.randint(0, 12)))
        cloud.service(
            on, draw.choice([0, 5, 40, 90, 400]), min=least, max=least + draw.randint(0, 30)
        )
        web, layout = cloud.services["web"], cloud.after(mode=mode, scale_in_delay=0)

        self.assertTrue(web["min"] <= len(layout) <= web["max"])
        self.assertLessEqual(layout.count("d"), on.count("d"))
        self.assertLessEqual(max(collections.Counter(layout).values(), default=0), 8 * ratio - 2)
        figures = predict(cloud.snapshot, cloud.planned, ScaleParameters(mode=mode))["web"]
        self.assertTrue(
            (figures.response_time or 0) <= 0.5 + 1e-8 or Scaling.CANNOT_GROW.code in cloud.codes
        )

        for member in web["members"]:
            del cloud.servers[member]
        cloud.service(layout, web["rate"], min=web["min"], max=web["max"])
        self.assertEqual(cloud.plan(mode=mode, scale_in_delay=0).steps, [])
