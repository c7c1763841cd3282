import dataclasses
import unittest
from datetime import datetime, timedelta, timezone

import numpy as np

from dsm.core.load.samples import Samples
from dsm.core.model.records import Migration
from dsm.core.model.usage import Usage
from dsm.openstack.blends import correct_for_migrations
from dsm.telemetry.base import Window
from tests.unit.openstack.documents import inventory, node, server

NOW = datetime(2026, 5, 1, 12, tzinfo=timezone.utc)


class BlendTest(unittest.TestCase):
    def test_a_moved_servers_load_ends_up_on_its_new_host_whenever_it_moved(self):
        cloud = inventory([node("a"), node("b")], [server(host="b")])
        ends = np.array([-600, -300, 0])
        for seconds_ago in (0, 3, 150, 300, 420, 899, 900, 5000):
            with self.subTest(seconds_ago):
                time = NOW - timedelta(seconds=seconds_ago)
                move = Migration(
                    server="s", source="a", destination="b", status="completed", time=time
                )
                on_b = ((ends + seconds_ago) / 300).clip(0, 1)
                cpu = np.array([10 + 4 * (1 - on_b), 1 + 4 * on_b])
                snapshot = dataclasses.replace(cloud, migrations=[move]).snapshot(
                    Window(NOW, 300, 3),
                    Usage.unmeasured(2)._replace(cpu=cpu),
                    Usage.unmeasured(1)._replace(cpu=np.full((1, 3), 4.0)),
                )
                np.testing.assert_allclose(
                    [[10] * 3, [5] * 3], Samples(correct_for_migrations(snapshot)).hosts.cpu
                )
