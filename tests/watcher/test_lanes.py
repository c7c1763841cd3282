import collections
import random
import unittest

from dsm_watcher.lanes import waits


def rounds(parents):
    depth = []
    for waited in parents:
        depth.append(1 + max((depth[step] for step in waited), default=0))
    return max(depth)


class LanesTest(unittest.TestCase):
    def test_the_limits_hold_in_any_order_that_the_graph_allows(self):
        for seed in range(200):
            chance = random.Random(seed)
            per_host, per_cloud = chance.randint(1, 2), chance.randint(1, 5)
            hosts = [chance.sample("abcdefg", chance.choice((0, 2, 2))) for _ in range(25)]
            after = [chance.sample(range(n), min(n, chance.randint(0, 1))) for n in range(25)]
            parents = waits(after, hosts, per_host, per_cloud)
            for needs, waited in zip(after, parents, strict=True):
                self.assertLessEqual(set(needs), set(waited))

            done = set()
            while running := [n for n in range(25) if n not in done and done >= set(parents[n])]:
                busy = collections.Counter(host for step in running for host in hosts[step])
                self.assertLessEqual(max(busy.values(), default=0), per_host)
                self.assertLessEqual(sum(bool(hosts[step]) for step in running), per_cloud)
                done.add(chance.choice(running))
            self.assertEqual(25, len(done))

    def test_hosts_drain_side_by_side_although_the_plan_lists_them_in_turn(self):
        hosts = [(f"from-{h}", f"to-{h}") for h in range(4) for _ in range(10)]
        self.assertEqual(10, rounds(waits([[]] * 40, hosts, per_host=1, per_cloud=4)))

    def test_a_step_that_copies_nothing_does_not_queue(self):
        self.assertEqual([[], [0], []], waits([[]] * 3, ["ab", "cd", ""], 1, 1))
