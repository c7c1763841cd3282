import unittest

from benchmarks.scaling import paper_experiment

# Layout, Bs and whether W is within the deadline.
TABLE = {
    10: {
        "RU-2S": ([4], 0.08, True),
        "Round robin": ([1, 1, 1, 1], 1.6e-7, True),
        "Max-U": ([4], 0.08, True),
    },
    15: {
        "RU-2S": ([4, 1], 0.0016, True),
        "Round robin": ([2, 1, 1, 1], 3.2e-7, True),
        "Max-U": ([5], 0.1, False),
    },
    20: {
        "RU-2S": ([4, 3], 0.0048, True),
        "Round robin": ([2, 2, 2, 1], 1.28e-6, True),
        "Max-U": ([7], 0.14, False),
    },
}


class PaperTest(unittest.TestCase):
    def test_the_experiment(self):
        for rate, rows in TABLE.items():
            for name, (layout, figures) in paper_experiment(rate).items():
                with self.subTest(rate=rate, algorithm=name):
                    expected_layout, outage, in_time = rows[name]
                    self.assertEqual(layout, expected_layout)
                    self.assertAlmostEqual(figures.outage / outage, 1)
                    self.assertAlmostEqual(figures.density, sum(layout) / len(layout))
                    self.assertEqual(figures.response_time <= 0.5 + 1e-9, in_time)

    def test_five_members_on_four_cpus_take_a_second(self):
        _, figures = paper_experiment(15)["Max-U"]
        self.assertAlmostEqual(figures.response_time, 1)
