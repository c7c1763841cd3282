import copy
import unittest

import dsm
from dsm.core.state import CloudState
from tests.unit.migration import checker

HOT, WARM, COOL, IDLE = [9] * 10, [6] * 10, [4] * 5, [1] * 2


def codes(reason):
    """A reason's code, then those of the reasons in its details."""
    nested = (one for one in reason["details"].values() if isinstance(one, dict))
    return [reason["code"], *(code for one in nested for code in codes(one))]


class Outcome:
    def __init__(self, plan):
        self.steps = plan["steps"]
        self.moves = {s["server"]: s["destination"] for s in self.of("migrate")}
        self.parked = {step["host"] for step in self.of("park")}
        self.woken = {step["host"] for step in self.of("wake")}
        self.notes = {note["subject"]: codes(note) for note in plan["notes"]}

    def of(self, action):
        return [step for step in self.steps if step["action"] == action]


class PlanTestCase(unittest.TestCase):
    strategy = "balance"

    def plan(self, cloud, **parameters):
        snapshot = cloud.snapshot()
        plan = dsm.plan(snapshot, self.strategy, **parameters)
        checker.check(cloud.data(), plan.to_dict()["steps"])
        # What is checked before each action must agree with the planner.
        state = CloudState(snapshot)
        for step in plan.steps:
            self.assertEqual([], state.check(step), step)
            state.apply(copy.copy(step))
        return Outcome(plan.to_dict())

    def destinations(self, cloud, **parameters):
        plans = [self.plan(cloud, seed=seed, **parameters) for seed in range(12)]
        return {host for plan in plans for host in plan.moves.values()}
