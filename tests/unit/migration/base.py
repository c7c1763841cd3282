import unittest

import dsm
from tests.unit.migration import checker

HOT, WARM, COOL, IDLE = [9] * 10, [6] * 10, [4] * 5, [1] * 2


class Outcome:
    def __init__(self, plan):
        self.steps = plan["steps"]
        self.moves = {s["server"]: s["destination"] for s in self.of("migrate")}
        self.parked = {step["host"] for step in self.of("park")}
        self.woken = {step["host"] for step in self.of("wake")}
        self.notes = {note["subject"]: note["text"] for note in plan["notes"]}

    def of(self, action):
        return [step for step in self.steps if step["action"] == action]


class PlanTestCase(unittest.TestCase):
    strategy = "balance"

    def plan(self, cloud, **parameters):
        plan = dsm.plan(cloud.snapshot(), self.strategy, **parameters).to_dict()
        checker.check(cloud.data(), plan["steps"])
        return Outcome(plan)

    def destinations(self, cloud, **parameters):
        plans = [self.plan(cloud, seed=seed, **parameters) for seed in range(12)]
        return {host for plan in plans for host in plan.moves.values()}
