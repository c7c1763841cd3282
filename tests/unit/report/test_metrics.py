import unittest

import dsm
from dsm.cli.exporter import Readings
from dsm.core.errors import Unavailable
from dsm.openstack.audits import LastRun
from dsm.report import metrics


def values(families):
    return {(s.name, *s.labels.values()): s.value for one in families for s in one.samples}


class MetricsTest(unittest.TestCase):
    def test_n_plus_one_is_judged_for_each_pool_by_its_hosts_in_service(self):
        def host(name, **fields):
            return {"name": name, "cell": name[0], "cpus": 8, "memory_mb": 1000, **fields}

        hosts = [*map(host, ("a1", "a2", "b1", "b2", "c1", "d1", "e1"))]
        hosts += [host("c2", enabled=False, parked=True), host("e2", enabled=False, drained=True)]
        sizes = {"a1": 500, "a2": 500, "b1": 600, "b2": 600, "c1": 100, "d1": 100}
        servers = [{"id": h * 2, "host": h, "vcpus": 1, "memory_mb": mb} for h, mb in sizes.items()]
        document = {"version": 1, "time": "2026-01-01T00:00:00Z", "interval": 300}
        cloud = dsm.Snapshot.from_dict(document | {"hosts": hosts, "servers": servers})

        found = values(metrics.of_hosts(cloud))

        survives = {key[1]: value for key, value in found.items() if "n_plus_one" in key[0]}
        self.assertEqual({"a1": 1, "b1": 0, "c1": 0, "d1": 0, "e1": 1}, survives)
        self.assertEqual([1, 1, 0, 0, 7], [found["dsm_hosts", s] for s in metrics.HOST_STATES])

    def test_an_audit_on_a_cron_schedule_that_has_no_plan(self):
        audit = {"uuid": "u", "strategy_name": "s", "interval": "0 3 * * *"}
        audit |= {"updated_at": "2026-01-01T03:00:00", "next_run_time": "2026-01-02T03:00:00"}
        found = values(metrics.of_audits([LastRun(audit)], [audit | {"uuid": "old"}]))
        self.assertEqual(86400, found["dsm_audit_interval_seconds", "u", "s"])
        self.assertEqual(0, found["dsm_audit_last_success_timestamp_seconds", "u", "s"])
        self.assertEqual(0, found["dsm_audit_running", "old", "s"])

    def test_a_source_that_fails_keeps_its_metrics_and_stops_no_other(self):
        answers = iter([1])

        def failing():
            for answer in answers:
                return [metrics.gauge("a", "", "", {(): answer})]
            raise Unavailable("Nova is down.")

        readings = Readings({"failing": failing, "sound": list})
        readings.refresh()
        before = values(readings.collect())
        with self.assertLogs("dsm.cli.exporter"):
            readings.refresh()
        changed = {key for key, value in values(readings.collect()).items() if value != before[key]}
        self.assertEqual({("dsm_exporter_last_success_timestamp_seconds", "sound")}, changed)
        self.assertEqual(1, values(readings.collect())["dsm_a",])
