import tempfile
import unittest
from pathlib import Path

import numpy as np

from dsm_docker import history

NOW = 1_800_000_000


class HistoryTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.path = Path(scratch.name) / "samples"

    def test_samples_line_up_by_each_nodes_own_clock(self):
        for age, cpu in ((30, 1), (10, 2), (0, 3)):
            history.record(self.path, 10, NOW - age, cpu, 100 * cpu)
        samples = history.read(self.path, NOW - 3600)
        use = history.line_up([(samples, NOW + 4), (samples, NOW + 14), (b"", 0)], 10)
        nan = np.nan
        np.testing.assert_equal([[nan, 1, nan, 2, 3], [1, nan, 2, 3, nan], [nan] * 5], use.cpu)
        np.testing.assert_equal(100 * use.cpu, use.memory)

    def test_a_longer_interval_keeps_the_peaks(self):
        for age, cpu in enumerate((1, 5, 2, 1)):
            history.record(self.path, 1, NOW - age, cpu, 1)
        use = history.line_up([(history.read(self.path, 0), NOW)], 2)
        np.testing.assert_equal([[2, 5]], use.cpu)

    def test_the_newest_sample_takes_the_oldests_place(self):
        for turn in range(3):
            history.record(self.path, 10, NOW + turn * 10 * history.SLOTS, turn, 1)
        self.assertEqual(
            [2], list(np.frombuffer(history.read(self.path, 0), history.SAMPLE)["cpu"])
        )

    def test_a_torn_or_missing_file_is_read_for_what_it_has(self):
        self.assertEqual(b"", history.read(self.path, 0))
        history.record(self.path, 10, NOW, 1, 1)
        with self.path.open("ab") as ring:
            ring.write(b"torn")
        self.assertEqual(history.SAMPLE.itemsize, len(history.read(self.path, 0)))
