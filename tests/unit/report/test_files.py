from pathlib import Path

import dsm
from dsm.report import files
from tests.unit.simulation.base import Command, cloud, host, server


class SnapshotFileTest(Command):
    def test_what_is_written_is_read_back_with_its_gaps(self):
        servers = [server("s", "a", cpu=[0.5, None, 1], resident=[7]), server("t", "a", cpu=[2])]
        snapshot = dsm.Snapshot.from_dict(cloud([host("a", 1)], servers))
        files.write_snapshot(path := Path(self.folder, "cloud.json"), snapshot)
        self.assertEqual(snapshot.to_dict(), files.read_snapshot(path).to_dict())

    def test_a_bad_series_is_named(self):
        for series in (["x"], [[1], [2]], [-1], [10**400], {}, 5):
            path = self.saved(cloud([host("a", 1)], [server("s", "a", cpu=series)]))
            with self.assertRaisesRegex(dsm.InvalidInput, "s: `cpu` must be|out of range"):
                files.read_snapshot(Path(path))
