"""Emptying hosts, making room, waves, and what audits repair."""

import dsm
from dsm.core.errors import InvalidInput
from dsm.core.state import CloudState
from dsm.core.strategies.evacuate import EvacuateParameters
from dsm.core.waves import plan_waves
from tests.unit.clouds import SAMPLES, Cloud, ago
from tests.unit.migration.base import COOL, IDLE, PlanTestCase
from tests.unit.migration.test_properties import carry_out, random_cloud


def sold(**gb_by_host):
    """Idle hosts of 100 GB, with servers of these sizes."""
    cloud = Cloud(**{host: [0.1] * len(sizes) for host, sizes in gb_by_host.items()})
    for host, sizes in gb_by_host.items():
        cloud.hosts[host]["memory_mb"] = 100_000
        for server, gb in zip(cloud.on(host), sizes, strict=True):
            server.update(vcpus=1, memory_mb=1000 * gb, memory=[100 * gb] * SAMPLES)
    return cloud


def planned(cloud, strategy, extra, **parameters):
    snapshot = dsm.Snapshot.from_dict(cloud.data() | extra)
    return dsm.plan(snapshot, strategy, **parameters).steps


class EvacuateTest(PlanTestCase):
    strategy = "evacuate"

    def test_moves_wait_until_the_host_is_disabled(self):
        disable, *moves = self.plan(sold(a=[30, 30], b=[10]), hosts="a").steps
        self.assertEqual(("disable", "a"), (disable["action"], disable["host"]))
        self.assertEqual([[0], [0]], [move["after"] for move in moves])

    def test_a_host_that_is_disabled_already_keeps_its_reason(self):
        cloud = sold(a=[30], b=[10])
        cloud.hosts["a"]["enabled"] = False
        self.assertEqual(["migrate"], [s["action"] for s in self.plan(cloud, hosts="a").steps])

    def test_one_server_makes_way(self):
        outcome = self.plan(sold(a=[60], b=[40, 25], c=[70]), hosts="a")
        self.assertEqual({"b1": "c", "a0": "b"}, outcome.moves)

    def test_an_anti_affinity_member_makes_way(self):
        cloud = sold(a=[60], b=[10], c=[80])
        cloud.groups.append({"policy": "anti-affinity", "members": ["a0", "b0"]})
        cloud.servers["c0"]["movable"] = False
        self.assertEqual({"b0": "c", "a0": "b"}, self.plan(cloud, hosts="a").moves)

    def test_a_parked_host_is_woken_only_if_need_be(self):
        for size, woken in ((20, set()), (60, {"c"})):
            cloud = sold(a=[size], b=[70], c=[])
            cloud.park("c")
            self.assertEqual(woken, self.plan(cloud, hosts="a").woken)

    def test_no_host_is_heated_if_it_can_be_helped(self):
        outcome = self.plan(Cloud(a=[15, 15], b=[10] * 7, c=COOL), hosts="a", prefer="b")
        self.assertEqual({"c"}, set(outcome.moves.values()))
        outcome = self.plan(Cloud(a=[15], b=[10] * 7), hosts="a")
        self.assertEqual(({"a0": "b"}, "runs_hot"), (outcome.moves, outcome.notes["b"][0]))

    def test_servers_with_no_samples_are_taken_to_use_what_their_host_does(self):
        cloud = Cloud(a=[], b=[10] * 7, c=COOL)
        cloud.servers["new"] = dict(cloud.servers["b0"], id="new", host="a", cpu=[], memory=[])
        for host_cores in ([15] * SAMPLES, []):
            cloud.hosts["a"]["cpu"] = host_cores
            self.assertEqual({"new": "c"}, self.plan(cloud, hosts="a").moves)

    def test_it_works_with_no_telemetry_at_all(self):
        cloud = sold(a=[30], b=[10])
        for one in (*cloud.hosts.values(), *cloud.servers.values()):
            one.update(cpu=[], memory=[])
        self.assertEqual({"a0": "b"}, self.plan(cloud, hosts="a").moves)

    def test_preferred_hosts_fill_first(self):
        for host in "bc":
            outcome = self.plan(sold(a=[10, 10], b=[10], c=[50]), hosts="a", prefer=host)
            self.assertEqual({host}, set(outcome.moves.values()))

    def test_the_next_host_is_tried_after_a_refusal(self):
        cloud = sold(a=[10], b=[10], c=[50])
        cloud.moved("a0", "a", "c", "failed", 1)
        self.assertEqual({"a0": "b"}, self.plan(cloud, hosts="a").moves)
        cloud.moved("a0", "a", "b", "failed", 1)
        self.assertIn("refused_or_full", self.plan(cloud, hosts="a").notes["a0"])

    def test_stopped_servers_move_cold_unless_told_not_to(self):
        cloud = sold(a=[10], b=[10])
        cloud.servers["a0"]["state"] = "stopped"
        self.assertTrue(planned(cloud, "evacuate", {}, hosts="a")[-1].cold)
        self.assertIn("wrong_state", self.plan(cloud, hosts="a", cold=False).notes["a0"])

    def test_each_server_that_stays_is_named_with_its_cause(self):
        cloud = sold(a=[70, 5, 5, 5, 6, 5], b=[60])
        cloud.servers["a1"]["movable"] = False
        cloud.groups.append({"policy": "affinity", "members": ["a2", "a3"]})
        outcome = self.plan(cloud, hosts="a", max_migrations=1)
        self.assertEqual({"a4": "b"}, outcome.moves)
        causes = {"a0": "nearest", "a1": "immovable", "a5": "out_of_moves"}
        causes |= dict.fromkeys(("a2", "a3"), "moves_as_group")
        self.assertEqual(causes, {server: codes[1] for server, codes in outcome.notes.items()})

    def test_bad_hosts_are_refused(self):
        for hosts, message in (([], "Name the hosts"), (["z"], "no host 'z'")):
            with self.assertRaisesRegex(InvalidInput, message):
                self.plan(sold(a=[]), hosts=hosts)

    def test_in_any_cloud_a_server_moves_legally_or_is_named(self):
        for seed in range(25):
            with self.subTest(seed=seed):
                cloud = random_cloud(seed)
                hosts = sorted(cloud.hosts)[seed % 2 :: 3] or list(cloud.hosts)
                outcome = self.plan(cloud, hosts=hosts)
                self.assertFalse(set(outcome.moves.values()) & set(hosts))
                for server in (one["id"] for host in hosts for one in cloud.on(host)):
                    self.assertNotEqual(server in outcome.moves, server in outcome.notes)


class MakeRoomTest(PlanTestCase):
    strategy = "make_room"

    def room(self, cloud, gb, **parameters):
        return self.plan(cloud, vcpus=1, memory_mb=1000 * gb, **parameters)

    def test_the_fewest_servers_move(self):
        outcome = self.room(sold(a=[10] * 6, b=[35, 30], c=[10] * 6), 70)
        self.assertEqual(["b0"], list(outcome.moves))

    def test_nothing_moves_if_there_is_room_or_can_be_none(self):
        for gb, parameters, code in (
            (40, {"count": 2}, "room_already"),
            (40, {"count": 3}, "short_in_all"),
            (101, {}, "nearest"),
            (10, {"zone": "west"}, "nearest"),
            (60, {"max_migrations": 1}, "takes_more_moves"),
        ):
            outcome = self.room(sold(a=[10] * 6, b=[10] * 6), gb, **parameters)
            self.assertEqual([], outcome.steps)
            self.assertIn(code, outcome.notes["hosts"])
        self.assertIn("no_packing", self.room(sold(a=[60], b=[60]), 70).notes["hosts"])

    def test_no_host_is_heated_for_it(self):
        cloud = sold(a=[45], b=[45])
        for server in cloud.servers.values():
            server.update(vcpus=50, cpu=[45] * SAMPLES)
        self.assertEqual([], self.room(cloud, 70).steps)

    def test_waking_takes_no_move(self):
        cloud = sold(a=[45], b=[45], c=[])
        cloud.park("c")
        self.assertEqual(["wake"], [step["action"] for step in self.room(cloud, 70).steps])

    def test_a_size_or_a_flavor_is_needed(self):
        self.assertRaisesRegex(InvalidInput, "either `flavor`", self.plan, sold(a=[]), vcpus=1)

    def test_in_any_cloud_a_plan_leaves_the_room(self):
        made = 0
        for seed in range(12):
            cloud = random_cloud(seed, faults=False)
            outcome = self.room(cloud, 330, count=3)
            carry_out(cloud, outcome)
            if outcome.steps:
                made += 1
                self.assertEqual(["room_already"], self.room(cloud, 330, count=3).notes["hosts"])
        self.assertGreater(made, 2)


class WavesTest(PlanTestCase):
    def waves(self, cloud, **options):
        parameters = EvacuateParameters(hosts=tuple(cloud.hosts))
        return list(plan_waves(cloud.snapshot(), parameters, **options))

    def test_a_server_moves_about_once_and_a_host_is_always_spare(self):
        cloud = sold(**{f"h{n}-": [25, 20, 10, 10, 5, 5] for n in range(20)})
        waves, moves = self.waves(cloud), 0
        self.assertCountEqual(cloud.hosts, [host for wave in waves for host in wave.hosts])
        self.assertGreaterEqual(len(waves[0].hosts), 3)
        again = planned(cloud, "evacuate", {}, hosts=waves[0].hosts, prefer=waves[0].prefer)
        self.assertEqual(waves[0].plan.steps, again)
        for wave in waves:
            self.assertLessEqual(len(wave.hosts), 4)  # 15 hosts hold it all.
            state = CloudState(cloud.snapshot())
            for step in wave.plan.steps:
                self.assertEqual([], state.check(step))
                state.apply(step)
                if step.action == "migrate":
                    cloud.servers[step.server]["host"], moves = step.destination, moves + 1
            self.assertFalse([server for host in wave.hosts for server in cloud.on(host)])
        self.assertLessEqual(moves / len(cloud.servers), 1.25)

    def test_a_wave_can_be_limited(self):
        waves = self.waves(sold(a=[5], b=[5], c=[5], d=[5], e=[5]), most_hosts=2)
        self.assertEqual([2, 2, 1], [len(wave.hosts) for wave in waves])

    def test_hosts_that_cannot_go_come_last_with_their_cause(self):
        cloud = sold(a=[5], b=[5], c=[5])
        cloud.servers["a0"]["movable"] = False
        *_, last = self.waves(cloud)
        self.assertEqual(([], ["a"]), (last.hosts, [note.subject for note in last.blocked]))
        self.assertEqual([], self.waves(sold(a=[5], b=[5]))[0].hosts)
        self.assertEqual(2, len(self.waves(sold(a=[5], b=[5]), spare_hosts=0)))


class RepairsTest(PlanTestCase):
    strategy = "consolidate"

    def test_a_broken_anti_affinity_group_is_mended_or_named(self):
        self.strategy, cloud = "balance", Cloud(a=IDLE, b=IDLE)
        cloud.groups.append({"policy": "anti-affinity", "members": ["a0", "a1"]})
        self.assertEqual({"a0": "b"}, self.plan(cloud).moves)
        cloud.groups[0]["members"].append("b0")
        self.assertIn("group_broken", self.plan(cloud).notes["a0"])

    def test_stopped_servers_move_only_by_the_setting(self):
        cloud = Cloud(a=[0], b=[0], c=[0])
        for server in cloud.servers.values():
            server["state"] = "stopped"
        self.assertEqual([], self.plan(cloud).steps)
        settings = {"settings": {"consolidate_stopped_servers": True}}
        move, park = planned(cloud, "consolidate", settings)
        self.assertEqual((True, "park"), (move.cold, park.action))

    def test_fresh_room_is_neither_filled_nor_parked(self):
        cloud = Cloud(a=[], b=IDLE)
        for minutes, parked in ((10, set()), (200, {"a"})):
            cloud.hosts["a"]["room_made"] = ago(minutes)
            self.assertEqual(parked, self.plan(cloud, spare_hosts=0).parked)

    def test_a_drained_host_is_never_woken(self):
        cloud = Cloud(a=[9] * 10, b=[])
        cloud.hosts["b"].update(enabled=False, drained=True)
        self.assertEqual([], self.plan(cloud).steps)

    def woken_for(self, cloud, gb, minutes_ago=5):
        for name in "xyz":
            size = {"vcpus": 1, "memory_mb": 1000 * gb, "cpu": [], "memory": []}
            cloud.servers[name] = {"id": name, "host": None, "state": "error", **size}
        boots = {"failed_boots": [{"server": name, "time": ago(minutes_ago)} for name in "xyz"]}
        steps = planned(cloud, "consolidate", boots, spare_hosts=0)
        return [step.host for step in steps if step.action == "wake"]

    def test_failed_boots_wake_one_host_and_only_if_that_helps(self):
        cloud = sold(a=[50], b=[], c=[])
        cloud.park("b")
        cloud.park("c")
        self.assertEqual(["b"], self.woken_for(cloud, 60))
        self.assertEqual([], self.woken_for(cloud, 60, minutes_ago=60))
        self.assertEqual([], self.woken_for(cloud, 40))
        self.assertEqual([], self.woken_for(cloud, 101))
        cloud.hosts["b"].update(enabled=True, parked=False, changed=ago(2))
        self.assertEqual([], self.woken_for(cloud, 60, minutes_ago=1))
