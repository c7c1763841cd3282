import unittest
from datetime import datetime, timezone

import numpy as np
from numpy.testing import assert_allclose

from dsm.core.errors import Unavailable
from dsm.core.model.usage import Usage
from dsm.telemetry.base import Window
from dsm.telemetry.cache import Cache
from dsm.telemetry.grid import moments
from tests.unit.telemetry.base import servers

WEEK = 2016


def window(end_s, samples=WEEK, interval=300):
    return Window(datetime.fromtimestamp(end_s + 30 * 86400, timezone.utc), interval, samples)


class Clock:
    """A source whose CPU samples tell their moments, and whose memory samples their servers."""

    conf, averaged, down = None, True, False

    def __init__(self):
        self.born, self.delay_s, self.calls = {}, 0, []

    def server_use(self, servers, window):
        if self.down:
            raise Unavailable("It is down.")
        self.calls.append((len(servers), window.samples))
        times = moments(window) - 30 * 86400
        born = np.array([[self.born.get(server.id, -np.inf)] for server in servers])
        taken = (times > born) & (times <= times[-1] - self.delay_s)
        ids = [[int(server.id)] for server in servers]
        return Usage(*(np.where(taken, v, np.nan) for v in (times, ids)), np.empty((len(ids), 0)))

    host_use = server_use


class CacheTest(unittest.TestCase):
    def setUp(self):
        self.source = Clock()
        self.cache = Cache(self.source, 300)
        self.cache.server_use(servers("1", "2"), window(0))
        self.source.calls.clear()

    def test_it_gives_what_the_source_would_as_servers_come_and_go(self):
        random, now, ids = np.random.default_rng(1), 0, ["1", "2"]
        self.source.delay_s = 400
        for number in range(3, 60):
            step_s = int(random.choice([0, 7, 300, 1234, 3600, 9 * 86400], p=[*[0.19] * 5, 0.05]))
            ids = [*random.permutation(ids).tolist()[: random.integers(1, 9)], str(number)]
            if random.random() < 0.7:
                self.source.born[str(number)] = now
            now += step_s
            asked = servers(*ids), window(now, int(random.choice([144, WEEK, WEEK + 12])))
            cached, true = self.cache.server_use(*asked), self.source.server_use(*asked)
            assert_allclose(cached.cpu[:, -4:], true.cpu[:, -4:], atol=1)
            both = np.isfinite(cached.cpu + true.cpu)
            assert_allclose(cached.cpu[both], true.cpu[both], atol=300)
            assert_allclose(cached.memory[both], true.memory[both])
            # Only a server's first sample can fall on the other side of its birth.
            self.assertLessEqual((np.isnan(cached.cpu) != np.isnan(true.cpu)).sum(axis=1).max(), 1)
            self.assertEqual((len(ids), 0), cached.network.shape)

    def test_only_what_is_new_or_may_be_late_is_fetched(self):
        self.source.born["3"] = 100
        self.cache.server_use(servers("2", "3"), window(600))
        self.assertEqual([(2, 6)], self.source.calls)

    def test_the_few_samples_that_an_audit_reads_of_hosts_are_kept_at_a_short_interval_too(self):
        cache = Cache(self.source, 60)
        for end_s in (0, 60):
            cache.server_use(servers("1"), window(end_s, 48, interval=60))
        self.assertEqual([(1, 48), (1, 17)], self.source.calls)

    def test_what_it_gave_one_audit_is_not_changed_by_the_next(self):
        first = self.cache.server_use(servers("1", "2"), window(300)).cpu
        before = first.copy()
        self.cache.server_use(servers("1", "2"), window(1000))
        assert_allclose(first, before)

    def test_a_server_with_a_past_is_fetched_whole(self):
        use = self.cache.server_use(servers("1", "3"), window(0))
        self.assertEqual([(2, 4), (1, WEEK)], self.source.calls)
        assert_allclose(use.memory[1], 3)

    def test_a_past_that_turns_up_later_is_fetched(self):
        self.source.born["3"] = np.inf
        self.cache.server_use(servers("3"), window(0))
        del self.source.born["3"]
        assert_allclose(self.cache.server_use(servers("3"), window(300)).memory, 3)

    def test_it_outlasts_the_sources_retention(self):
        self.source.born["1"] = 0
        assert_allclose(self.cache.server_use(servers("1"), window(3600)).memory[0, :2000], 1)

    def test_other_windows_an_outage_and_a_callers_changes_leave_it_alone(self):
        for other in (window(0, 3), window(0, interval=60), window(0, 5 * WEEK)):
            self.cache.server_use(servers("9"), other)
        self.source.down = True
        self.assertRaises(Unavailable, self.cache.server_use, servers("1"), window(300))
        self.source.down = False
        with self.assertRaisesRegex(ValueError, "read-only"):
            self.cache.server_use(servers("1"), window(300)).memory[:] = 0
        assert_allclose(self.cache.server_use(servers("1"), window(300)).memory, 1)
        self.assertEqual([(1, 5), (1, 4)], self.source.calls[3:])
