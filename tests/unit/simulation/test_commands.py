import base64
import io
import json
import re
import subprocess
import sys
from unittest import mock

import numpy as np
from matplotlib import image

import dsm
from dsm import reading
from dsm.cli.main import COMMANDS, main
from dsm.report.html import pictures
from tests.unit.simulation.base import Command, cloud, host, hot_cloud, server

HOSTILE = "<script>[red]$x$\x1b[2J"


class Help(Command):
    def test_every_command_has_an_example_and_each_that_reports_has_json(self):
        acting = "pause", "resume", "exporter", "drain", "undrain", "wake"
        for name in (name for name, command in COMMANDS.items() if not command.extra):
            json_option = "" if name in acting else "--json"
            expected = rf"(?s)Example:.*dsm {name}.*{json_option}"
            self.assertRegex(self.output(name, "--help"), expected)

    def test_every_command_of_a_group_has_an_example(self):
        for group in "sandbox", "container":
            for name in main.get_command(None, group).commands:
                text = self.output(group, name, "--help")
                self.assertRegex(text, rf"(?s)Example:.*dsm {group} {name}")

    def test_a_missing_extra_is_named(self):
        for module, *command in (
            ("dsm_sandbox.cli", "sandbox", "down"),
            ("dsm_docker.node.agent", "container", "agent", f"--key={__file__}"),
        ):
            with mock.patch.dict(sys.modules, {module: None}):
                self.assert_refused("Install DSM with its `(sandbox|docker)` extra", *command)

    def test_the_list_of_commands_needs_nothing_heavy(self):
        script = "from dsm.cli.main import main; main(['--help'])"
        command = [sys.executable, "-X", "importtime", "-c", script]
        result = subprocess.run(command, capture_output=True, text=True, check=True)
        self.assertNotRegex(result.stderr, "keystoneauth|oslo|matplotlib")

    def test_a_command_that_reads_a_file_needs_no_client_and_no_simulator(self):
        script = "import dsm.cli.capacity, dsm.cli.plan, dsm.cli.explain, dsm.cli.usage"
        command = [sys.executable, "-X", "importtime", "-c", script]
        result = subprocess.run(command, capture_output=True, text=True, check=True)
        self.assertNotRegex(result.stderr, "keystoneauth|oslo|matplotlib|dsm.simulation")


class Plan(Command):
    def test_json_is_the_librarys_plan_with_the_load(self):
        path = self.write("cloud.json", "\ufeff" + json.dumps(hot_cloud()))
        result = json.loads(self.output("plan", path, "--json", "-p", "seed=3"))
        before, after = result.pop("before"), result.pop("after")
        self.assertGreater(result.pop("seconds"), 0)
        plan = dsm.plan(dsm.Snapshot.from_dict(hot_cloud()), "balance", seed=3)
        self.assertEqual(result, plan.to_dict())
        self.assertEqual((before["hot_hosts"], after["hot_hosts"]), (1, 0))
        self.assertEqual(after["hosts"]["a"]["cpu_share"], 0.6)

    def test_text(self):
        text = self.output("plan", self.saved(hot_cloud()))
        self.assertRegex(text, r"migrate s\d from a to b +\S")
        self.assertRegex(text, r"a +90% +60%")

    def test_every_strategy_reports_on_an_empty_and_an_unmeasured_cloud(self):
        for data in cloud([], []), cloud([host("a")], [server("s", "a", cpu=[], memory=[])]):
            for strategy in "balance", "consolidate", "rightsize", "scale":
                report = self.folder / f"{strategy}.html"
                self.output("plan", self.saved(data), "-s", strategy, "--report", report)
                self.assertIn("Nothing to do.", report.read_text("utf-8"))

    def test_bad_input_gets_one_line(self):
        good = hot_cloud()
        for change, cause in (
            ({"version": 2}, "format version 2"),
            ({"servers": [server("s", "nowhere")]}, "unknown host"),
            ({"servers": [server("s", "a")] * 2}, "server s 2 times"),
            ({"hosts": [host("a", cpus=-1)]}, r"hosts\[0\].cpus"),
        ):
            self.assert_refused(f"cloud.json: .*{cause}", "plan", self.saved(good | change))
        self.assert_refused("line 2, at 'NaN", "plan", self.write("x.json", '{"a":\nNaN}'))
        path = self.saved(good)
        self.assert_refused("Try upper_threshold", "plan", path, "-p", "uper_threshold=1")
        self.assert_refused("must end in .html", "plan", path, "--report", path)
        self.assert_refused("no folder", "plan", path, "--report", self.folder / "no/x.html")

    def test_a_name_cannot_break_an_error_line(self):
        path = self.saved(cloud([host("a")], [server("s\n\x1b[2J", "a")] * 2))
        self.assert_refused(r"server s  \[2J 2 times", "plan", path)

    def test_a_file_with_no_end(self):
        self.assert_refused("/dev/zero: It is not UTF-8 text", "plan", "/dev/zero")
        with self.assertRaisesRegex(dsm.InvalidInput, "limit of 1 MiB"):
            reading.read_text(io.BytesIO(b" " * 2**22), 1)


class Explain(Command):
    def test_a_server(self):
        data = hot_cloud()
        data["hosts"].append(host("c", 0, enabled=False))
        data["servers"][0] |= {"movable": False, "why_fixed": "it is locked"}
        data["servers"][1] |= {"name": "web"}
        data["servers"][2] |= {"state": "stopped"}
        path = self.saved(data)
        self.assertIn("It stays: it is locked", self.output("explain", path, "--server=s0"))
        self.assertRegex(self.output("explain", path, "--server=web"), r"c +it is disabled")
        result = json.loads(self.output("explain", path, "--server=web", "--json"))
        self.assertIn("moves to b", result["why"])
        self.assertEqual(result["refusals"], {"b": [], "c": ["it is disabled"]})

    def test_a_flavor_or_a_size(self):
        specs = {"trait:CUSTOM_GPU": "required"}
        flavor = {"id": "1", "name": "gpu", "vcpus": 1, "memory_mb": 512, "extra_specs": specs}
        path = self.saved(hot_cloud() | {"flavors": [flavor]})
        text = self.output("explain", path, "--flavor=gpu")
        self.assertRegex(text, r"(?s)No host would take it.*refused: it lacks trait CUSTOM_GPU")
        result = json.loads(self.output("explain", path, "--size", 1, 512, 0, "--json"))
        self.assertEqual(result["host"], "b")
        self.assertIn("CPU use would be", result["verdicts"][1]["reasons"][0])

    def test_a_flavors_weights_override_the_parameters(self):
        def with_specs(specs):
            flavor = {"id": "1", "name": "db", "vcpus": 1, "memory_mb": 512, "extra_specs": specs}
            data = cloud([host("a", 1, memory_mb=16384), host("b", 5)], [], flavors=[flavor])
            return "explain", self.saved(data), "--flavor=db", "-ppolicy=spread", "-pcpu_weight=9"

        self.assertIn("go to a.", self.output(*with_specs({})))
        self.assertIn("go to b.", self.output(*with_specs({"dsm:cpu_weight": "0"})))
        self.assert_refused("Flavor 'db': .*cpu_weight", *with_specs({"dsm:cpu_weight": "high"}))

    def test_bad_input_gets_one_line(self):
        path = self.saved(cloud([host("a")], [server(n, "a", name="web") for n in "st"]))
        self.assert_refused("Give one of", "explain", path)
        self.assert_refused("Give an id: s, t", "explain", path, "--server=web")
        self.assert_refused("no flavor 'big'. Use --size", "explain", path, "--flavor=big")


class Simulate(Command):
    """Watcher cannot be loaded beside Nova, so its strategies are tested in tests/watcher."""

    def simulate(self, *arguments):
        return self.output("simulate", *arguments, "--no-watcher")

    def test_a_snapshots_own_history(self):
        text = self.simulate(self.saved(hot_cloud()), "-s", "balance", "--json")
        results = json.loads(text)["policies"]
        self.assertEqual(list(results), ["nothing", "safe"])
        self.assertEqual((results["nothing"]["overload"], results["safe"]["overload"]), (0.5, 0))

    def test_the_time_before_the_first_sample_is_not_replayed(self):
        data = cloud([host("a")], [server("s", "a", cpu=[None] * 240 + [1] * 48)])
        self.assertRegex(self.simulate(self.saved(data)), r"(?s), 3 h scored.*stays at 0.0%")

    def test_it_says_what_it_assumes(self):
        text = self.simulate(self.saved(hot_cloud()), "--wake-s=30", "--copy-s-per-gb=7")
        self.assertRegex(text, "Assumed: a parked host is powered off.* in 30 s.* 7 s for each GB")

    def test_every_form_of_its_energy_says_that_parked_hosts_are_powered_off(self):
        path, report = self.saved(hot_cloud()), self.folder / "report.html"
        for command in ["simulate", path, "--no-watcher"], ["experiment", "--runs=1"]:
            document = json.loads(self.output(*command, "--json", "--report", report))
            for text in self.output(*command), document["assumptions"], report.read_text():
                self.assertIn("Assumed: a parked host is powered off", text)
            report.unlink()

    def test_a_csv_cut_short(self):
        rows = "".join(f"{hour * 3600},a,1\n" for hour in range(100))
        text = self.simulate(self.write("x.csv", f"time,server,use\n{rows}"), "--days=1")
        self.assertIn("x.csv: 2 hosts, 1 server, 22 h scored", text)

    def test_generated_load_gives_a_snapshot_to_plan_on(self):
        path = self.folder / "new.json"
        self.simulate("--servers=30", "--days=0.1", "--save-snapshot", path)
        self.assertIn("30 servers", self.output("plan", path))
        self.assert_refused("new.json exists", "simulate", "--save-snapshot", path)

    def test_bad_input_gets_one_line(self):
        path = self.saved(cloud([host("a")], []))
        self.assert_refused("cloud.json: .* no CPU history", "simulate", path)
        self.assert_refused("--hosts does not apply", "simulate", path, "--hosts=3")
        self.assert_refused("Unknown policy `save`", "simulate", "--policy=save")
        self.assert_refused("compares the modes", "simulate", "-p", "mode=paper")
        self.assert_refused("pass the limit", "simulate", "--servers=2000000", "--days=100")


class Reports(Command):
    def test_names_stay_text_and_nothing_is_fetched(self):
        data = json.loads(json.dumps(hot_cloud()).replace('"a"', json.dumps(HOSTILE)))
        for command, *options in ["plan"], ["simulate", "--no-watcher"]:
            report = self.folder / f"{command}.html"
            text = self.output(command, self.saved(data), *options, "--report", report)
            self.assertNotIn("\x1b", text)
            page = report.read_text("utf-8")
            self.assertIn("&lt;script&gt;[red]$x$", page)
            self.assertNotIn("<script", page)
            self.assertNotIn("\x1b", page)
            self.assertEqual(set(re.findall(r'(?:src|href)="(\w*)', page)), {"data"})

    def test_a_plan_leads_with_its_result(self):
        data = cloud([host(name, 1) for name in "abc"], [server("s", "a", vcpus=8)])
        report = self.folder / "plan.html"
        for arguments, card in (
            (["consolidate", "-p", "spare_hosts=0"], "Hosts saved <strong>2<"),
            (["rightsize", "-p", "mode=paper"], "vCPUs saved <strong>7<"),
        ):
            self.output("plan", self.saved(data), "--report", report, "-s", *arguments)
            self.assertIn(card, report.read_text("utf-8"))

    def test_one_hot_sample_shows_among_a_thousand_hosts(self):
        shares = np.full((1000, 2000), 0.3)
        shares[617, 1234] = 1
        names = [f"h{n}.example.org" for n in range(1000)]
        drawn = pictures.heat_map("", shares, names, np.arange(2000.0), 0.8)
        pixels = image.imread(io.BytesIO(base64.b64decode(drawn.picture.split(",")[1])))
        self.assertEqual(pixels.shape[:2], (200, 500))
        self.assertEqual((pixels[..., 0] > pixels[..., 2]).sum(), 1)
        self.assertEqual((len(drawn.labels), drawn.labels[0][1]), (12, "h617"))

    def test_the_experiment_draws_two_figures(self):
        report = self.folder / "x.html"
        text = self.output("experiment", "--runs=1", "--json", "--report", report)
        self.assertEqual(len(json.loads(text)["policies"]), 4)
        self.assertEqual(report.read_text("utf-8").count("<figure>"), 2)
