"""The rules that always hold, on random clouds."""

import collections
import itertools
import random

from tests.unit.clouds import SAMPLES, Cloud, ago
from tests.unit.migration import checker
from tests.unit.migration.base import PlanTestCase

POLICIES = ("affinity", "anti-affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity")


def random_cloud(seed, faults=True):
    chance = random.Random(seed)

    def rarely():
        return faults and chance.random() < 0.04

    busy = chance.choice([2, 6, 12])
    cloud = Cloud(
        **{
            f"h{n}-": [chance.uniform(0.2, 2) * busy for _ in range(chance.choice([0, 1, 3, 6, 9]))]
            for n in range(chance.randint(1, 14))
        }
    )
    for name, host in cloud.hosts.items():
        host.update(
            cpus=chance.choice([100, 100, 140]),
            disk_gb=chance.choice([500, 2000]),
            cpu_ratio=chance.choice([2, 4]),
            reserved_memory_mb=chance.choice([0, 8000]),
            zone=chance.choice(["east", "east", "west"]),
            traits=["CUSTOM_FAST"] * (chance.random() < 0.4),
            aggregates=["ssd"] * rarely(),
            cpu_features=["avx"] * rarely(),
            cell="two" if rarely() else "one",
            enabled=not rarely(),
            up=not rarely(),
            excluded=rarely(),
            changed=ago(10) if rarely() else None,
        )
        if rarely():
            host["cpu"] = [50] * 20 + [None] * 16
        if not cloud.on(name) and chance.random() < 0.6:
            cloud.park(name)
    for name, server in cloud.servers.items():
        host = cloud.hosts[server["host"]]
        memory_mb = chance.choice([4_000, 20_000, 40_000])
        server.update(
            vcpus=chance.choice([8, 16, 20]),
            memory_mb=memory_mb,
            memory=[memory_mb * chance.uniform(0.3, 1)] * SAMPLES,
            disk_gb=chance.choice([0, 20, 50]),
            zone=host["zone"] if chance.random() < 0.2 else None,
            movable=not rarely(),
            state="stopped" if rarely() else "active",
        )
        if chance.random() < 0.1:
            server["required_traits" if host["traits"] else "forbidden_traits"] = ["CUSTOM_FAST"]
        if rarely():
            server["cpu"] = server["cpu"][:20] + [None] * 16
        if rarely() and (other := chance.choice(list(cloud.hosts))) != server["host"]:
            cloud.moved(name, server["host"], other, chance.choice(["running", "failed"]), 5)
    for _ in range(len(cloud.servers) // 8):
        members = chance.sample(list(cloud.servers), chance.randint(2, 4))
        policy = chance.choice(POLICIES)
        cloud.groups.append(
            {"policy": policy, "members": members, "max_per_host": chance.choice([1, 1, 2])}
        )
    return cloud


def carry_out(cloud, outcome):
    for server, destination in outcome.moves.items():
        cloud.servers[server]["host"] = destination
    for host in outcome.parked:
        cloud.park(host)
    for host in outcome.woken:
        cloud.hosts[host].update(enabled=True, parked=False, changed=None)


def cpu_shares(cloud):
    return {
        name: sum(server["cpu"][0] for server in cloud.on(name)) / host["cpus"]
        for name, host in cloud.hosts.items()
    }


class PropertiesTest(PlanTestCase):
    def spares(self, seed):
        return {"spare_hosts": seed % 3} if self.strategy == "consolidate" else {}

    def test_plans_are_legal_and_leave_the_unknown_alone(self):
        seen = collections.Counter()
        for seed, self.strategy in itertools.product(range(150), ("balance", "consolidate")):
            cloud, budget = random_cloud(seed), (4, 100)[seed % 2]
            mode = "paper" if seed % 5 == 0 else "safe"
            with self.subTest(seed=seed, strategy=self.strategy):
                outcome = self.plan(cloud, mode=mode, max_migrations=budget, **self.spares(seed))
                self.assertLessEqual(len(outcome.moves), budget)
                resting = {move["server"] for move in cloud.migrations}
                for move in outcome.of("migrate"):
                    self.assertNotIn(move["server"], resting)
                    self.assertIsNotNone(cloud.servers[move["server"]]["cpu"][-1])
                    for end in (move["source"], move["destination"]):
                        self.assertTrue("cpu" not in cloud.hosts[end] or end in outcome.woken)
                    if move["code"] == "drains" and move["source"] not in outcome.parked:
                        self.assertIn("kept_as_spare", outcome.notes[move["source"]])
                for host in outcome.parked:
                    self.assertIsNone(cloud.hosts[host]["changed"])
                seen.update(step["action"] for step in outcome.steps)
        self.assertGreater(min(seen[action] for action in ("migrate", "park", "wake")), 30)

    def test_no_destination_ends_hot(self):
        for seed, self.strategy in itertools.product(range(60), ("balance", "consolidate")):
            cloud = random_cloud(seed, faults=False)
            outcome = self.plan(cloud, **self.spares(seed))
            carry_out(cloud, outcome)
            shares = cpu_shares(cloud)
            for host in outcome.moves.values():
                self.assertLessEqual(shares[host], 0.8 + 1e-9, seed)

    def test_parking_strands_no_server_whichever_hosts_are_lost(self):
        self.strategy, tried = "consolidate", 0
        for seed in range(180):
            cloud, spare_hosts = random_cloud(seed, faults=False), 1 + seed % 2
            before = checker.Nova(cloud.data())
            outcome = self.plan(cloud, spare_hosts=spare_hosts)
            carry_out(cloud, outcome)
            after = checker.Nova(cloud.data())
            if outcome.parked and before.survives_any(spare_hosts):
                tried += 1
                self.assertTrue(after.survives_any(spare_hosts), seed)
        self.assertGreater(tried, 15)

    def test_a_steady_cloud_settles_even_if_nothing_rests(self):
        self.strategy = "consolidate"
        for seed in range(80):
            cloud = random_cloud(seed, faults=False)
            for _ in range(8):
                outcome = self.plan(cloud, **self.spares(seed))
                carry_out(cloud, outcome)
            self.assertEqual([], outcome.steps, seed)
