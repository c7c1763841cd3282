"""A second cell whose database does not answer, beside the sandbox's own."""

import contextlib
import sqlite3
import uuid

from dsm.core.errors import Unavailable
from dsm.core.reasons import Fixed, Unread
from dsm.openstack.compute import Compute
from tests.functional.audits import AuditTestCase

CELL = 99


class DownCellTest(AuditTestCase):
    def database(self, name):
        path = self.sandbox.folder / "db" / f"{name}.sqlite"
        return contextlib.closing(sqlite3.connect(path, timeout=60, isolation_level=None))

    def change_cells(self, script):
        with self.database("nova-api") as database:
            database.executescript(script)
        self.sandbox.restart("nova")  # It reads the list of cells once.

    def add_down_cell(self, group):
        """With a host, and a member of the group. Once Nova has started, it loses its tables."""
        with self.database("nova-cell0") as empty, self.database("far") as far:
            empty.backup(far)
        member, url = uuid.uuid4(), f"sqlite:///{self.sandbox.folder}/db/far.sqlite"
        self.addCleanup(
            self.change_cells,
            f"""DELETE FROM instance_group_member WHERE instance_uuid = '{member}';
            DELETE FROM host_mappings WHERE cell_id = {CELL};
            DELETE FROM instance_mappings WHERE cell_id = {CELL};
            DELETE FROM cell_mappings WHERE id = {CELL};""",
        )
        self.change_cells(
            f"""INSERT INTO cell_mappings
                (id, uuid, name, transport_url, database_connection, disabled)
                VALUES ({CELL}, '{uuid.uuid4()}', 'far', 'none:///', '{url}', 0);
            INSERT INTO host_mappings (cell_id, host) VALUES ({CELL}, 'far-1');
            INSERT INTO instance_mappings (created_at, instance_uuid, cell_id, project_id)
                VALUES (datetime(), '{member}', {CELL}, 'project');
            INSERT INTO instance_group_member (instance_uuid, group_id)
                SELECT '{member}', id FROM instance_groups WHERE uuid = '{group}';"""
        )
        with self.database("far") as far:
            for table in ("services", "compute_nodes", "instances", "migrations"):
                far.execute(f"DROP TABLE {table}")

    def test_the_other_cell_is_still_relieved(self):
        spanning, local = self.cloud.group("anti-affinity"), self.cloud.group("anti-affinity")
        self.heat("compute-1", "stuck", group=spanning)
        free = self.heat("compute-2", group=local)
        self.cloud.boot("peer", "small", host="compute-3", group=local, cpu=0.1)
        self.add_down_cell(spanning)
        nova = Compute(self.cloud.session)
        for listing in (nova.hypervisors, nova.server_groups):
            self.assertRaises(Unavailable, listing)

        plan = self.cloud.apply(self.cloud.audit("dsm_balance"))

        self.assertEqual({("migrate", free): "SUCCEEDED"}, self.states(plan))
        self.assertEqual("compute-4", self.cloud.host_of(free))
        for reason in (
            Unread.CELL_DOWN(hosts=["far-1"]),
            Unread.GROUP_SET_ASIDE(servers=["stuck"]),
            Fixed.GROUP_UNREAD(),
        ):
            self.assertIn(str(reason), self.notes(plan))
