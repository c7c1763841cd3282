import unittest
from types import SimpleNamespace

from dsm.core.model.records import Host
from dsm.openstack.actions import remember
from dsm.openstack.inventory import Inventory
from tests.unit.openstack.documents import NOW


class RoomMadeTest(unittest.TestCase):
    def test_only_a_move_that_made_room_marks_its_source(self):
        ends = {"a": "SUCCEEDED frees_room", "b": "SKIPPED frees_room", "c": "SUCCEEDED drains"}
        inventory = Inventory([Host(name=n, cpus=1, memory_mb=1) for n in ends], [], [], [], {}, {})
        actions = [
            SimpleNamespace(
                action_type="dsm_migrate",
                state=end.split()[0],
                status_message=None,
                updated_at=NOW,
                input_parameters={"server": "s", "source": host, "code": end.split()[1]},
            )
            for host, end in ends.items()
        ]
        remember(inventory, actions, NOW)
        self.assertEqual([NOW, None, None], [host.room_made for host in inventory.hosts])
