import unittest

from dsm.telemetry.names import match_hosts, name_series


class MatchHostsTest(unittest.TestCase):
    def test_spellings_of_one_host(self):
        for ours, theirs in (
            ("c1", "c1.example.org"),
            ("c1.example.org", "c1"),
            ("c1.rack", "c1.rack.example.org"),
            ("C1.example.org.", "c1.Example.org:9100"),
            ("10.0.0.1", "10.0.0.1:9100"),
        ):
            self.assertEqual(match_hosts([ours], ["c10", theirs]), {ours: theirs})

    def test_what_could_be_another_host_is_left_out(self):
        for ours, theirs in (
            (["c1"], ["c1.a.org", "c1.b.org"]),
            (["c1.a.org", "c1.b.org"], ["c1"]),
            (["c1.a.org"], ["c1.b.org"]),
            (["10"], ["10.0.0.1"]),
        ):
            self.assertEqual(match_hosts(ours, theirs), {})

    def test_an_exact_name_wins(self):
        matches = match_hosts(["c1", "c1.a.org"], ["c1", "c1.a.org", "c1.b.org"])
        self.assertEqual(matches, {"c1": "c1", "c1.a.org": "c1.a.org"})

    def test_further_labels_add_only_names_that_are_new_and_of_one_machine(self):
        series = [
            {"fqdn": "a.example.org", "nodename": "a", "instance": "192.0.2.1:9100"},
            {"nodename": "a", "instance": "a-guest:9100"},
            {"nodename": "twin", "instance": "192.0.2.2:9100"},
            {"nodename": "twin", "instance": "192.0.2.3:9100"},
            {"nodename": "b", "instance": "192.0.2.4:9100"},
        ]
        expected = {"a.example.org": [0], "a-guest:9100": [1], "b": [4]}
        self.assertEqual(expected, name_series(series, "fqdn"))
