"""What the last release wrote opens whole. `snapshot.json` is that release's own output."""

import json
import unittest
from datetime import datetime, timezone
from pathlib import Path

import dsm
from dsm.core.model.plan import Migrate, SetRatio, Wake
from dsm.core.strategies.rightsize.trait import RatioTrait
from dsm.openstack.parking import Parking
from dsm.openstack.scaling import membership

RECORDED = json.loads(Path(__file__).with_name("snapshot.json").read_text())


def only_released_fields(value, released):
    if isinstance(released, dict):
        return {key: only_released_fields(value[key], released[key]) for key in released}
    if isinstance(released, list):
        return [only_released_fields(*pair) for pair in zip(value, released, strict=True)]
    return value


class SnapshotTest(unittest.TestCase):
    def test_no_field_is_lost(self):
        opened = dsm.Snapshot.from_dict(RECORDED).to_dict()
        self.assertEqual(RECORDED, only_released_fields(opened, RECORDED))

    def test_it_gives_the_steps_that_it_gave(self):
        snapshot = dsm.Snapshot.from_dict(RECORDED)
        plan = dsm.plan(snapshot, "consolidate")
        self.assertEqual(["b"], [wake.host for wake in plan.of(Wake)])
        self.assertEqual([("free", "b")], [(m.server, m.destination) for m in plan.of(Migrate)])
        (restore,) = dsm.plan(snapshot, "rightsize", method="restore").of(SetRatio)
        self.assertEqual(("a", 4), (restore.host, restore.ratio))


class MarksTest(unittest.TestCase):
    def test_parked_hosts(self):
        since = datetime(2026, 3, 1, 2, tzinfo=timezone.utc)
        for ending, powered_off in (("", False), (", powered off", True)):
            reason = f"Parked by DSM at 2026-03-01T02:00:00Z{ending}"
            service = {"status": "disabled", "disabled_reason": reason}
            self.assertEqual(Parking(since, powered_off), Parking.of(service))

    def test_ratio_traits(self):
        traits = ["CUSTOM_DSM_CPU_RATIO_FROM_4_TO_5", "CUSTOM_DSM_MEMORY_RATIO_FROM_1_TO_1_25"]
        found = [RatioTrait.find(traits, resource) for resource in ("cpu", "memory")]
        self.assertEqual([("cpu", 4, 5), ("memory", 1, 1.25)], found)

    def test_members_of_services(self):
        marks = membership.SERVICE_MARK, membership.TOKEN_MARK, membership.STOP_TAG
        self.assertEqual(("dsm:service", "dsm:token", "dsm:stopping"), marks)
