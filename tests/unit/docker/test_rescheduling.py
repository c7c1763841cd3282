import random
import unittest

import dsm
from dsm.core.model.plan import Migrate, Resize
from dsm.core.reasons import Container, Placing, Rule
from dsm.core.strategies.containers.parameters import ReschedulingParameters
from dsm.core.strategies.containers.strategy import reschedule

TIME = "2026-01-01T12:00:00Z"
HOUR = 360


class Nodes:
    """Containers with steady loads on nodes of 12 CPUs, to which plans can be applied."""

    def __init__(self, names="abc", memory_mb=12288):
        self.hosts = [{"name": name, "cpus": 12, "memory_mb": memory_mb} for name in names]
        self.servers, self.requests, self.migrations, self.other_cpus = {}, {}, [], {}

    def add(self, id, host, use, request=(4, 4096), limits=None, samples=HOUR, **fields):
        vcpus, memory_mb = limits or request
        self.requests[id] = request
        self.servers[id] = {
            "id": id,
            "host": host,
            "vcpus": vcpus,
            "memory_mb": memory_mb,
            **fields,
            "cpu": [use[0]] * samples,
            "memory": [use[1]] * samples,
        }

    def on(self, host):
        return [server for server in self.servers.values() if server["host"] == host["name"]]

    def plan(self, capped=(), **parameters):
        for host in self.hosts:
            for meter in ("cpu", "memory"):
                host[meter] = [sum(server[meter][-1] or 0 for server in self.on(host))]
            host["cpu"][0] += self.other_cpus.get(host["name"], 0)
        data = {"version": 1, "time": TIME, "interval": 10, "migrations": self.migrations}
        data |= {"hosts": self.hosts, "servers": list(self.servers.values())}
        settings = ReschedulingParameters.parse({"history_hours": 1} | parameters)
        return reschedule(dsm.Snapshot.from_dict(data), self.requests, settings, capped)

    def do(self, step):
        if isinstance(step, Resize):
            self.servers[step.server] |= {"vcpus": step.vcpus, "memory_mb": step.memory_mb}
        else:
            self.servers[step.server]["host"] = step.destination

    def round(self, **parameters):
        plan = self.plan(**parameters)
        for step in plan.steps:
            self.do(step)
        return plan

    def state(self, id):
        return tuple(self.servers[id][key] for key in ("host", "vcpus", "memory_mb"))


def notes(plan):
    return [note.reason for note in plan.notes]


class LimitsTest(unittest.TestCase):
    def setUp(self):
        self.nodes = Nodes("a")

    def test_the_papers_peaks_become_the_papers_sizes(self):
        for id, peaks in {"one": (1.04, 2053), "two": (3.04, 119)}.items():
            self.nodes.add(id, "a", (0.5, 90))
            self.nodes.servers[id]["cpu"][9], self.nodes.servers[id]["memory"][9] = peaks
        self.nodes.round(mode="paper")
        self.assertEqual([("a", 1, 2053), ("a", 3, 119)], [*map(self.nodes.state, ("one", "two"))])

    def test_a_limit_stays_clear_of_present_use(self):
        self.nodes.add("web", "a", (1.04, 2000))
        self.nodes.round(mode="paper")
        _, cpus, memory_mb = self.nodes.state("web")
        self.assertAlmostEqual(1.3, cpus, delta=0.011)
        self.assertEqual(2500, memory_mb)
        self.assertEqual([], self.nodes.plan(mode="paper").steps)

    def test_the_default_waits_for_a_week_of_history(self):
        self.nodes.add("web", "a", (0.1, 100))
        plan = self.nodes.plan(history_hours=None)
        self.assertEqual([], plan.steps)
        self.assertEqual([Container.CONTAINER_NOT_SHRUNK.code], [why.code for why in notes(plan)])

    def test_pressing_needs_no_history_and_gets_the_request_back(self):
        self.nodes.add("busy", "a", (0.99, 100), limits=(1, 500), samples=2)
        self.nodes.add("full", "a", (0.1, 460), limits=(1, 500), samples=2)
        self.nodes.add("capped", "a", (4, 4090))
        self.nodes.round()
        self.assertEqual(
            [("a", 4, 500), ("a", 1, 4096), ("a", 4, 4096)],
            [*map(self.nodes.state, self.nodes.servers)],
        )

    def test_on_a_full_node_it_gets_what_is_left(self):
        self.nodes.add("big", "a", (10, 3000), request=(10.5, 4096))
        self.nodes.add("web", "a", (1, 300), limits=(1, 500))
        self.assertIn(Container.NO_NODE_HAS_ROOM(cpus=4, memory_mb=500), notes(self.nodes.round()))
        self.assertEqual(("a", 1.5, 500), self.nodes.state("web"))

    def test_what_is_stopped_or_stale_is_left_alone(self):
        self.nodes.add("stopped", "a", (0.1, 100), state="exited")
        self.nodes.add("stale", "a", (0.1, 100))
        self.nodes.servers["stale"]["cpu"] += [None] * 3
        plan = self.nodes.plan()
        self.assertEqual([], plan.steps)
        self.assertEqual(
            [Container.CONTAINER_NOT_RUNNING(state="exited"), Container.CONTAINER_UNMEASURED()],
            notes(plan),
        )

    def test_only_safe_mode_gives_a_lowered_hard_limit_back(self):
        self.nodes.add("web", "a", (0.1, 100), limits=(1, 500), samples=2)
        (step,) = self.nodes.plan(capped={"web"}).steps
        self.assertEqual((500, Container.HARD_LIMIT_LOWERED()), (step.memory_mb, step.reason))
        self.assertEqual([], self.nodes.plan(capped={"web"}, mode="paper").steps)

    def test_no_containers(self):
        self.assertEqual({"steps": [], "notes": []}, self.nodes.plan().to_dict())


class MovesTest(unittest.TestCase):
    def setUp(self):
        self.nodes = Nodes()

    def test_nine_oversized_containers_end_on_one_node(self):
        for mode in ("safe", "paper"):
            nodes = Nodes()
            for n in range(9):
                nodes.add(f"c{n}", "abc"[n % 3], (0.5, 400))
            self.assertEqual(6, len(nodes.round(mode=mode).of(Migrate)))
            self.assertEqual(1, len({server["host"] for server in nodes.servers.values()}))
            self.assertEqual([], nodes.plan(mode=mode).steps)

    def test_a_cramped_container_moves_and_then_grows(self):
        self.nodes.add("big", "a", (9, 3000), request=(11, 4096), movable=False)
        self.nodes.add("web", "a", (1, 300), limits=(1, 500))
        move, grow = self.nodes.round().steps
        self.assertEqual([move.id], grow.after)
        self.assertEqual(("b", 4, 500), self.nodes.state("web"))

    def test_a_node_that_something_else_keeps_busy_is_left(self):
        self.nodes.add("web", "a", (0.5, 300), limits=(1, 500))
        self.nodes.other_cpus = {"a": 11, "b": 10}
        (move,) = self.nodes.plan().steps
        self.assertEqual("c", move.destination)
        self.assertEqual(Placing.PAST_CPU_LIMIT.code, move.reason.details["why"].code)

    def test_each_obstacle_is_named(self):
        failed = {"server": "web", "source": None, "destination": None, "status": "failed"}
        for why, fields, migrations, parameters in (
            (
                Rule.STATED(text="it has a volume"),
                {"movable": False, "why_fixed": "it has a volume"},
                [],
                {},
            ),
            (Container.CONTAINER_COOLDOWN(), {}, [failed | {"time": TIME}], {}),
            (Container.ROUND_FULL(), {}, [], {"max_migrations": 0}),
        ):
            nodes = Nodes()
            nodes.add("big", "a", (2, 3000))
            nodes.add("web", "b", (0.1, 100), **fields)
            nodes.migrations = migrations
            plan = nodes.plan(**parameters)
            self.assertIn(Container.CONTAINER_NOT_MOVED(why=why), notes(plan))
            self.assertEqual([Resize], list({type(step) for step in plan.steps}))

    def test_random_clusters_are_never_oversold_and_come_to_rest(self):
        for seed in range(60):
            with self.subTest(seed=seed):
                draw, mode = random.Random(seed), ("safe", "paper")[seed % 2]
                nodes = self.random_nodes(draw)
                for _ in range(10):
                    if not (plan := nodes.plan(mode=mode)).steps:
                        break
                    self.do_in_any_order(nodes, plan, draw)
                self.assertEqual([], plan.steps)

    def random_nodes(self, draw):
        nodes = Nodes("abcd", memory_mb=6000)
        for host in "abcd":
            for n in range(draw.randint(0, 6)):
                limits = draw.choice([0.5, 1, 2]), draw.choice([200, 1000])
                request = limits[0] * draw.choice([1, 4]), limits[1] * draw.choice([1, 4])
                use = [
                    limit * draw.choice([0.05, 0.3, 0.85, 1]) * draw.uniform(0.9, 1)
                    for limit in limits
                ]
                nodes.add(f"{host}{n}", host, use, request, limits, samples=draw.choice([3, HOUR]))
        return nodes

    def do_in_any_order(self, nodes, plan, draw):
        done, waiting = set(), list(plan.steps)
        while waiting:
            step = draw.choice([step for step in waiting if done.issuperset(step.after)])
            waiting.remove(step)
            done.add(step.id)
            nodes.do(step)
            server = nodes.servers[step.server]
            sizes = zip(
                ("cpu", "memory"), ("vcpus", "memory_mb"), nodes.requests[step.server], strict=True
            )
            for meter, limit, request in sizes:
                self.assertTrue(server[meter][-1] <= server[limit] <= request, step)
            for host in nodes.hosts:
                self.assertLessEqual(sum(s["vcpus"] for s in nodes.on(host)), 12 + 1e-6)
                self.assertLessEqual(sum(s["memory_mb"] for s in nodes.on(host)), 6000)
