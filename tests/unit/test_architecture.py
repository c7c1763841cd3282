import re
import unittest
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta

from dsm import Plan, Snapshot
from dsm.core.model.usage import Floats, Indexes
from dsm.core.reasons import Rule
from dsm.core.search import choose_host
from dsm.core.strategies import Strategy
from dsm.core.strategies.migration.benefit import added_risk
from dsm.core.strategies.migration.parameters import BalanceParameters
from dsm.core.strategies.migration.planner import Planner
from tests.unit.clouds import Cloud

PAGE = Path(__file__).parents[2] / "docs/architecture.md"


class ExampleTest(unittest.TestCase):
    def test_the_new_strategy_works_as_shown(self):
        used = Meta, Plan, Snapshot, Rule, Planner, BalanceParameters, choose_host, added_risk
        names = {one.__name__: one for one in used}
        names |= {"np": np, "Annotated": Annotated, "Floats": Floats, "Indexes": Indexes}
        exec(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.S)[1], names)
        cloud = Cloud(a=[1], b=[1, 1], c=[1])
        for server in ("a0", "b0", "b1"):
            cloud.servers[server]["project"] = "ours"
        parameters = names["GatherParameters"]
        strategy = Strategy(names["gather"], parameters, 0)
        plan = strategy.decide(cloud.snapshot(), parameters(project="ours"))
        self.assertEqual([("a0", "b")], [(step.server, step.destination) for step in plan.steps])
