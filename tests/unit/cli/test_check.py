import json
import tempfile
import unittest
from datetime import datetime, timezone
from pathlib import Path
from unittest import mock

from click.testing import CliRunner
from oslo_config import cfg

from dsm.cli import live
from dsm.cli.checks import scheduler_cloud
from dsm.cli.checks.config import check_precedence
from dsm.cli.checks.coverage import check_coverage
from dsm.cli.checks.scheduler import FILTERS, check_scheduler
from dsm.cli.checks.watcher import check_audits, check_scaling
from dsm.cli.main import main
from dsm.core.errors import InvalidInput
from tests.unit.openstack.documents import inventory, node

SAMPLE = (Path(__file__).parents[3] / "etc" / "nova" / "dsm.conf").read_text()
SAMPLE += f"[filter_scheduler]\nenabled_filters = ComputeFilter,{','.join(FILTERS)}\n"


class SchedulerTest(unittest.TestCase):
    def file(self, content):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        path = Path(folder.name, "nova.conf")
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def problems(self, text):
        findings = check_scheduler(live.read_config(self.file(text)))
        return [f"{f.text} {f.fix}" for f in findings if f.status != "ok"]

    def test_the_shipped_sample_passes(self):
        self.assertEqual(self.problems(SAMPLE), [])

    def test_each_mistake_is_found_alone(self):
        for old, new, message in (
            ("available_filters = dsm_nova", "#", "cannot find DSM's filters"),
            ("available_filters = nova", "#", "cannot find its own filters"),
            (",DsmLoadFilter\n", "\n", "Not enabled: DsmLoadFilter"),
            ("DsmLoadFilter", "DsmLoadFilter,NumInstancesFilter", "NumInstancesFilter comes after"),
            (",dsm_nova.weights.all_weighers", "", "weighers are not enabled"),
            (
                "dsm_nova.weights.all_weighers",
                "dsm_nova.weights.all_weighers,a.B",
                "a.B comes after",
            ),
            ("ram_weight_multiplier = 0", "", "cancel them. Set ram_weight_multiplier to 0"),
            ("hypervisor_version_weight_multiplier = 0", "", "Set hypervisor_version_weight_mul"),
            ("[dsm_scheduler]", "[scheduler]\nmax_attempts = 1\n[dsm_scheduler]", "no other host"),
            ("# One member", "build_failure_weight_multiplier = 0\n#", "fails every build"),
        ):
            with self.subTest(message):
                (problem,) = self.problems(SAMPLE.replace(old, new))
                self.assertIn(message, problem)

    def test_a_weigher_that_is_not_loaded_cancels_nothing(self):
        text = SAMPLE.replace("weights.all_weighers,", "weights.compute.BuildFailureWeigher,")
        self.assertEqual(self.problems(text.replace("ram_weight_multiplier = 0", "")), [])

    def test_the_advice_keeps_the_clouds_own_filters(self):
        own = "[filter_scheduler]\nenabled_filters = ComputeFilter,NUMATopologyFilter\n"
        (problem,) = self.problems(SAMPLE + own)
        self.assertIn(f"= ComputeFilter,NUMATopologyFilter,{','.join(FILTERS)},", problem)

    def test_a_list_that_a_later_file_replaces(self):
        for line in "enabled_filters = ComputeFilter,own.One", "weight_classes = own.One":
            conf = live.read_config(self.file(f"[filter_scheduler]\n{line}\n"), self.file(SAMPLE))
            (problem,) = (f for f in check_scheduler(conf) if f.status != "ok")
            self.assertRegex(problem.text, f"replaces {line.split()[0]} .* drops own.One.$")

    def test_folders_are_read_as_a_service_reads_them(self):
        path = self.file("[dsm]\nwake_s = 1\n")
        for name, text in {
            "nova.conf.d/a.conf": "wake_s = 2\nwake_timeout = 2\nsample_interval = 2",
            "nova.conf.d/b.conf": "wake_timeout = 3",
            "nova.conf.d/c.conf.old": "wake_timeout = 4",
            "nova-scheduler.conf.d/a.conf": "sample_interval = 5",
        }.items():
            (path.parent / name).parent.mkdir(exist_ok=True)
            (path.parent / name).write_text(f"[dsm]\n{text}\n")
        folders = [str(path.with_name(f"{name}.conf.d")) for name in ("nova", "nova-scheduler")]

        for given in [path], [path, Path(folders[0])], [Path(folders[1])]:
            service = cfg.ConfigOpts()
            arguments = [f"--config-{'dir' if one.is_dir() else 'file'}={one}" for one in given]
            service(arguments, default_config_files=[], default_config_dirs=folders)
            read = live.audit_options(live.read_config(*given))
            self.assertEqual(dict(live.audit_options(service)), dict(read))
        (finding,) = check_precedence([path])
        self.assertIn("disagree on [dsm] wake_s.", finding.text)

    def conf(self, text=""):
        conf = live.read_config(self.file(SAMPLE + text))
        scheduler_cloud.register(conf)
        return conf

    def test_aggregates_and_flavors_that_need_a_filter(self):
        for needed, metadata, specs in (
            ("AggregateMultiTenancyIsolation", {"filter_tenant_id2": "a"}, {}),
            ("AggregateImagePropertiesIsolation", {"os_distro": "windows"}, {}),
            ("AggregateInstanceExtraSpecsFilter", {"ssd": "true"}, {"ssd": "true"}),
            ("AggregateInstanceExtraSpecsFilter", {}, {"aggregate_instance_extra_specs:a": "b"}),
            ("NUMATopologyFilter", {}, {"hw:cpu_policy": "dedicated"}),
            ("NUMATopologyFilter", {}, {"resources:PCPU": "2"}),
            ("PciPassthroughFilter", {}, {"pci_passthrough:alias": "gpu:1"}),
        ):
            cloud = {"rack": metadata}, {"plain": {"hw:cpu_policy": "shared"}, "odd": specs}
            found = scheduler_cloud.needed_filters(self.conf(), *cloud)
            self.assertRegex(found.text, f"^{needed} is off, but needed by [a-z]+ (rack|odd).$")
            mended = self.conf(found.fix.removeprefix("Set ").partition(", under")[0])
            self.assertEqual("ok", scheduler_cloud.needed_filters(mended, *cloud).status)

    def test_tenants_may_be_kept_apart_by_placement(self):
        conf = self.conf("[scheduler]\nlimit_tenants_to_placement_aggregate = true")
        found = scheduler_cloud.needed_filters(conf, {"own": {"filter_tenant_id": "a"}}, {})
        self.assertEqual("ok", found.status)

    def test_an_aggregate_that_brings_a_rival_weigher_back(self):
        aggregates = {name: {"ram_weight_multiplier": name} for name in ("0.0", "2")}
        (found,) = scheduler_cloud.competing_aggregates(aggregates)
        self.assertIn("Aggregate 2 sets", found.text)

    def test_a_limit_above_an_audits_threshold(self):
        def texts(conf="", limit="0.5", **parameters):
            audit = {"strategy_name": "dsm_balance", "audit_type": "CONTINUOUS"}
            audit |= {"state": "ONGOING", "parameters": parameters}
            aggregates = {"rack": {"dsm:cpu_limit": limit}}
            found = scheduler_cloud.agreement(self.conf(conf), aggregates, [audit])
            return " ".join(finding.text for finding in found)

        self.assertEqual("", texts())
        self.assertIn("85% in nova.conf", texts("[dsm_scheduler]\ncpu_limit = 0.85"))
        self.assertIn("90% in aggregate rack", texts(limit="0.9"))
        self.assertIn("relieves hosts at 70%", texts(upper_threshold=0.7))
        self.assertIn("memory_limit is 90%", texts(memory_threshold=0.8))

    def test_a_broken_file_is_named_without_its_secrets(self):
        for content in ("[placement]\npassword secret\n", b"[DEFAULT]\n\xff secret"):
            with self.assertRaisesRegex(InvalidInput, r"nova.conf.*(:2|Line 2)") as raised:
                live.read_config(self.file(content))
            self.assertNotIn("secret", str(raised.exception))

    def test_a_file_can_be_checked_with_no_cloud(self):
        path = self.file(SAMPLE.replace("ram_weight_multiplier = 0", "ram_weight_multiplier = no"))
        with mock.patch.object(live, "connect", side_effect=InvalidInput("No credentials.")):
            result = CliRunner().invoke(main, ["check", "--nova-config", str(path), "--json"])
        (problem,) = (f for f in json.loads(result.output)["findings"] if f["status"] == "problem")
        self.assertIn("ram_weight_multiplier", problem["text"])
        self.assertEqual(result.exit_code, 1)


class AuditsTest(unittest.TestCase):
    def findings(self, *audits):
        common = {"uuid": "u", "strategy_name": "dsm_balance", "scope": [], "hostname": "ctl"}
        common["parameters"] = {}
        now = datetime(2026, 1, 1, 12, tzinfo=timezone.utc)
        found = check_audits([common | audit for audit in audits], now)
        return [f"{f.status}: {f.text} {f.fix}" for f in found]

    def test_audits_that_do_not_run(self):
        for audit, message in (
            ({"state": "FAILED", "status_message": "Bad seed."}, "is FAILED. Bad seed."),
            ({"state": "CANCELLED"}, "is CANCELLED. Create it again."),
            ({"state": "SUSPENDED"}, "audit update u replace state=ONGOING"),
            ({"state": "ONGOING", "next_run_time": "2026-01-01T11:00:00"}, "engine on ctl"),
            ({"state": "ONGOING", "status_message": "Nova is down."}, "Nova is down."),
        ):
            (finding,) = self.findings(audit)
            self.assertRegex(finding, f"^problem: .*{message}")

    def test_an_ended_audit_is_forgiven_only_if_another_does_its_work(self):
        def zone(name):
            return {"scope": [{"compute": [{"availability_zones": [{"name": name}]}]}]}

        def scale(*names):
            services = [{"name": name} for name in names]
            return {"strategy_name": "dsm_scale", "parameters": {"services": services}}

        def rightsize(method):
            return {"strategy_name": "dsm_rightsize", "parameters": {"method": method}}

        for status, ended, running in (
            ("ok", {}, zone("a")),
            ("ok", zone("a"), {"strategy_name": "dsm_consolidate"}),
            ("ok", scale("web"), scale("web", "api")),
            ("problem", zone("a"), zone("b")),
            ("problem", scale("web"), scale("api")),
            ("problem", rightsize("reclaim"), rightsize("resize")),
        ):
            (finding,) = self.findings(
                ended | {"state": "CANCELLED"}, running | {"state": "ONGOING"}
            )
            self.assertRegex(finding, f"^{status}", (ended, running))

    def test_scaling_must_not_wait_for_other_plans(self):
        audit = {"uuid": "u", "strategy_name": "dsm_scale", "state": "ONGOING", "force": False}
        unforced, applier = check_scaling([audit], live.read_config())
        self.assertIn("--force", unforced.fix)
        self.assertEqual(applier.status, "problem")
        (applier,) = check_scaling([], live.read_config())
        self.assertEqual(applier.status, "warning")


class CoverageTest(unittest.TestCase):
    def findings(self, *audits):
        parked = {"status": "disabled", "disabled_reason": "Parked by DSM at 2026-01-01T00:00:00Z"}
        cloud = inventory([node("a"), node("b", **parked)], [])
        return [(f.status, f.check) for f in check_coverage(list(audits), cloud)]

    def audit(self, strategy, host=None, **fields):
        scope = [{"compute": [{"compute_nodes": [{"name": host}]}]}] if host else []
        common = {"uuid": "u", "state": "ONGOING", "auto_trigger": True, "scope": scope}
        return common | {"strategy_name": f"dsm_{strategy}", **fields}

    def test_two_audits_on_one_host(self):
        everywhere, on_b = self.audit("consolidate"), self.audit("consolidate", "b")
        on_a, advising = self.audit("balance", "a"), self.audit("balance", auto_trigger=False)
        self.assertEqual([("problem", "overlap")], self.findings(everywhere, on_a))
        self.assertEqual([("warning", "overlap")], self.findings(everywhere, advising))
        self.assertEqual([], self.findings(on_a, on_b, self.audit("rightsize")))

    def test_a_parked_host_that_nothing_wakes(self):
        for status, audit in (
            ("problem", self.audit("balance")),
            ("problem", self.audit("consolidate", "a")),
            ("problem", self.audit("consolidate", state="SUSPENDED")),
            ("warning", self.audit("consolidate", auto_trigger=False)),
        ):
            self.assertEqual([(status, "parked hosts")], self.findings(audit))
