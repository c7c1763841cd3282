"""The exporter, its alerts and dashboard, and the history, on a sandbox with Prometheus."""

import json
import re
import signal
import subprocess
import sys
import unittest
from datetime import datetime, timezone
from pathlib import Path
from unittest import mock

import requests
import yaml

from dsm.cli import live
from dsm.openstack import actions
from dsm.openstack.watcher import Watcher
from dsm_sandbox.processes import LOOPBACK, free_port, listens, wait_for
from dsm_sandbox.settings import Settings
from dsm_sandbox.world import Fault
from tests.functional.audits import AuditTestCase
from tests.functional.base import lasting_sandbox
from tests.functional.commands import CommandTestCase

ETC = Path(__file__).parents[3] / "etc"
RULES = yaml.safe_load((ETC / "prometheus" / "dsm.rules").read_text())["groups"][0]["rules"]
PANELS = json.loads((ETC / "grafana" / "dsm.json").read_text())["panels"]
ALERTS = Path(__file__).with_name("alerts.yml")


class AlertsTest(unittest.TestCase):
    def test_each_alert_fires_when_it_should(self):
        done = subprocess.run(["promtool", "test", "rules", ALERTS], capture_output=True, text=True)
        self.assertEqual(0, done.returncode, done.stdout + done.stderr)

    def test_each_alert_is_tested_and_has_a_remedy(self):
        manual = (ETC.parent / "docs" / "operations.md").read_text()
        for rule in RULES:
            self.assertIn(rule["alert"], ALERTS.read_text())
            self.assertIn(rule["alert"], manual)


class MonitoringTest(CommandTestCase, AuditTestCase):
    watcher_conf = {}

    @classmethod
    def setUpClass(cls):
        cls.own_sandbox = lasting_sandbox(Settings(prometheus=True, sample_interval_s=2))

    @classmethod
    def get_sandbox(cls):
        return cls.own_sandbox

    def setUp(self):
        super().setUp()
        quick = self.folder / "quick.conf"
        quick.write_text("[dsm]\nsample_interval = 8\n")
        self.files = "--config-file", self.watcher_file, "--config-file", quick

    def start_exporter(self):
        port = free_port()
        command = [Path(sys.executable).with_name("dsm"), "exporter", *self.files]
        process = subprocess.Popen([*command, f"--port={port}", "--interval=2"])
        self.addCleanup(process.wait)
        self.addCleanup(process.terminate)
        wait_for(lambda: listens(port), "the exporter")
        self.sandbox.prometheus.scrape("dsm", (f"{LOOPBACK}:{port}", {}))
        return port

    def await_values(self, query, label, expected):
        wait_for(lambda: self.sandbox.prometheus.query(query, label) == expected, query)

    def history(self, *arguments):
        return json.loads(self.run_dsm("history", *self.files, "--json", *arguments))["steps"]

    def test_a_move_and_a_failure_are_in_the_history_and_in_every_panel(self):
        began = datetime.now(timezone.utc)
        server = self.heat("compute-1", name="<b>payroll")
        self.heat("compute-2", name="fixed", metadata={"optimize": "false"})
        self.sandbox.publish_history(1800)
        self.world.inject(Fault.MIGRATION_FAILS)
        self.cloud.apply(self.cloud.audit("dsm_balance"))
        self.world.repair(Fault.MIGRATION_FAILS)
        plan = self.cloud.audit("dsm_balance", {"rest_minutes": 0})
        destination = self.moves(plan)[server]
        self.cloud.apply(plan)

        self.check_history(server, destination)
        with mock.patch.object(actions, "PAGE", 1):
            watcher = live.connect(None, live.read_config(self.watcher_file)).beside_nova(Watcher)
            ended = actions.ended_since(watcher, began)
        self.assertEqual(["FAILED", "SUCCEEDED"], [action.state for action in ended])
        self.check_exporter()

    def check_history(self, server, destination):
        def measured():
            steps = self.history("--server", server)
            return steps if steps[-1]["effect"]["verdict"] != "unmeasured" else None

        failed, moved = wait_for(measured, "samples after the move")
        self.assertEqual(("failed", "move_failed"), (failed["outcome"], failed["code"]))
        self.assertEqual(("relieves", destination), (moved["code"], moved["destination"]))
        effect = moved["effect"]
        self.assertEqual("relieved", effect["verdict"])
        for name, cpu in (
            ("source_before", 0.94),
            ("source_after", 0.7),
            ("destination_after", effect["destination_forecast"]["cpu"]),
        ):
            self.assertAlmostEqual(cpu, effect[name]["cpu"], delta=0.08, msg=effect)
        self.assertEqual([], self.history("--host", "compute-2"))
        self.assertEqual(2, len(self.history("--host", "compute-1", "--server", "<b>payroll")))
        printed = self.run_dsm("history", *self.files, "--since", "1h", "--report", "done.html")
        self.assertIn("1 relieved its host", printed)
        self.assertIn("migrate &lt;b&gt;payroll", (self.folder / "done.html").read_text())
        self.assertIn("not like 90m", self.run_dsm("history", "--since", "12", status=2))

    def check_exporter(self):
        port = self.start_exporter()
        audit = self.cloud.start_audit(
            "dsm_balance", audit_type="CONTINUOUS", interval="3", force=True
        )
        self.await_values("dsm_host_left_hot{host='compute-2'}", "reason", {"none_movable": 1})
        self.await_values("dsm_recent_steps", "reason", {"relieves": 1, "move_failed": 1})
        self.await_values("dsm_recent_moved_bytes > bool 1e9", "", {"": 1})
        self.await_values("dsm_pool_n_plus_one", "pool", {"compute-1": 1})
        # A run that decides the same again is a good run too.
        runs = "changes(dsm_audit_last_success_timestamp_seconds[5m]) >= bool 3"
        self.await_values(runs, "audit", {audit: 1})

        self.world.inject(Fault.NO_SAMPLES, "compute-4")
        self.await_values("dsm_host_stale", "host", {"compute-4": 1})
        self.run_dsm("pause", "--reason", "a test", "--os-cloud", "dsm-sandbox")
        self.await_values("dsm_paused", "automatic", {"false": 1})
        self.check_queries()

        # Nova hangs, and scrapes are answered all the same.
        self.sandbox.processes.send("nova", signal.SIGSTOP)
        self.addCleanup(self.sandbox.processes.send, "nova", signal.SIGCONT)
        waiting = "time() - dsm_exporter_last_success_timestamp_seconds{source='hosts'} > bool 10"
        self.await_values(waiting, "", {"": 1})
        with requests.Session() as session:
            session.trust_env = False
            text = session.get(f"http://{LOOPBACK}:{port}/metrics", timeout=60).text
        self.assertIn('dsm_hosts{state="in_service"} 4.0', text)
        refusal = self.run_dsm("exporter", *self.files, "--port", port, status=1)
        self.assertIn("Cannot listen", refusal)

    def check_queries(self):
        """Each panel has had data, and so has each metric that a panel or an alert names."""

        def query(expression):  # Not all at once: a paused audit names no hot host.
            return self.sandbox.prometheus.query(f"last_over_time(({expression})[20m:1s])")

        panels = [target["expr"] for panel in PANELS for target in panel["targets"]]
        names = set(re.findall(r"dsm_\w+", " ".join([*panels, *(r["expr"] for r in RULES)])))
        for expression in (*panels, *names):  # A subquery sees a new series up to a step late.
            wait_for(lambda expression=expression: query(expression), expression)
