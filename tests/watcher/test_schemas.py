"""Any change to a schema or a goal, even to its help, makes Watcher cancel operators' audits."""

import json
import unittest
from pathlib import Path
from typing import Annotated

import jsonschema
import msgspec
from watcher import objects
from watcher.applier.loading.default import DefaultActionLoader
from watcher.decision_engine import sync

from dsm_watcher.schema import draft4_schema
from dsm_watcher.strategies.migration import Balance, Consolidate
from dsm_watcher.strategies.rightsize import Rightsize
from dsm_watcher.strategies.room import Evacuate, MakeRoom
from dsm_watcher.strategies.scale import Scale
from tests.watcher.engine import EngineTestCase

PINNED = Path(__file__).with_name("schemas.json")


def published():
    return {
        strategy.get_name(): {
            "display_name": strategy.get_display_name(),
            "parameters": strategy.get_schema(),
            "indicators": strategy.GOAL.get_efficacy_specification().get_indicators_specs_dicts(),
        }
        for strategy in (Balance, Consolidate, Rightsize, Scale, Evacuate, MakeRoom)
    }


class Part(msgspec.Struct):
    size: Annotated[float, msgspec.Meta(gt=0)]


class Whole(msgspec.Struct):
    parts: list[Part] | None = None


class SchemaTest(unittest.TestCase):
    maxDiff = None

    def test_the_schemas_are_as_released(self):
        """If a change is meant, say so in a release note, and run this module to pin it."""
        self.assertEqual(json.loads(PINNED.read_text()), published())

    def test_nested_types_and_open_bounds_are_draft_4(self):
        jsonschema.Draft4Validator.check_schema(draft4_schema(Whole))
        validator = jsonschema.Draft4Validator(draft4_schema(Whole))
        self.assertTrue(validator.is_valid({"parts": [{"size": 0.1}]}))
        self.assertFalse(validator.is_valid({"parts": [{"size": 0}]}))


class SyncTest(EngineTestCase):
    def test_a_restart_cancels_no_audit(self):
        audits = []
        for name in published():
            self.create_audit(name)
            audits.append(self.audit.uuid)
        sync.Syncer().sync()
        states = {objects.Audit.get_by_uuid(self.context, uuid).state for uuid in audits}
        self.assertEqual({"PENDING"}, states)

    def test_every_action_describes_itself_within_its_column(self):
        loader = DefaultActionLoader()
        names = [name for name in loader.list_available() if name.startswith("dsm_")]
        self.assertIn("dsm_migrate", names)
        for name in names:
            self.assertIn(len(loader.load(name).get_description()), range(20, 256))


if __name__ == "__main__":
    PINNED.write_text(json.dumps(published(), indent=2) + "\n")
