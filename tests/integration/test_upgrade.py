"""A cloud that the last release has been running is handed over to this one."""

import configparser
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import msgspec

from dsm_sandbox.processes import wait_for
from dsm_sandbox.sandbox import WATCHER, Sandbox
from dsm_sandbox.settings import Settings
from tests.functional.audits import EAGER, AuditTestCase
from tests.functional.commands import CommandTestCase
from tests.functional.scaling import MEMBER_RATE, ScalingTestCase

RELEASE = "f25c14f"
# Unforced, an audit can fall in step with another whose plan runs at each of its turns.
CONTINUOUS = {"audit_type": "CONTINUOUS", "interval": "3", "force": True}


def unpack_release(folder):
    """With its own entry points, so that on PYTHONPATH it stands in for the installed DSM."""
    archive = ["git", "archive", "--output", folder / "release.tar", RELEASE]
    subprocess.run(archive, cwd=Path(__file__).parents[2], check=True)
    shutil.unpack_archive(folder / "release.tar", folder)
    project = msgspec.toml.decode((folder / "pyproject.toml").read_text())["project"]
    entry_points, text = configparser.ConfigParser(), io.StringIO()
    entry_points.read_dict(project["entry-points"])
    entry_points.write(text)
    (metadata := folder / "openstack_dsm-0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: openstack-dsm\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(text.getvalue())


class UpgradeTest(AuditTestCase, CommandTestCase, ScalingTestCase):
    @classmethod
    def setUpClass(cls):
        release = tempfile.TemporaryDirectory()
        cls.addClassCleanup(release.cleanup)
        unpack_release(Path(release.name))
        with mock.patch.dict(os.environ, PYTHONPATH=release.name):
            cls.own_sandbox = Sandbox.up(Settings(watcher_conf=cls.watcher_conf))
        cls.addClassCleanup(cls.own_sandbox.down)

    @classmethod
    def get_sandbox(cls):
        return cls.own_sandbox

    def test_audits_plans_marks_and_snapshots_go_on_working(self):
        self.use_the_release()
        self.upgrade()

        for audit in (self.balancing, self.scaling):
            self.assertEqual("ONGOING", self.cloud.watcher.get(f"/audits/{audit}").json()["state"])
        self.assert_the_recorded_snapshot_repeats()
        wait_for(self.has_advised_again, "the continuous audit to run on this release")
        for plan in (self.relief, self.resize):
            self.assertEqual({"SUCCEEDED"}, set(self.states(self.cloud.apply(plan)).values()))
        self.assertNotEqual("compute-2", self.cloud.host_of(self.busy))
        self.assertEqual("small", self.cloud.server(self.idle)["flavor"]["original_name"])

        self.cloud.compute.delete(f"/servers/{self.fillers[0]}")  # Room for the original ratio.
        self.scale_to(1)  # Only a member that bears DSM's marks is deleted.
        self.scale_to(2)
        self.cloud.apply(self.audit("dsm_rightsize", method="restore"))
        self.assertEqual((4, []), self.ratio_and_traits())
        self.cloud.apply(self.audit("dsm_consolidate", spare_hosts=3, max_migrations=0))
        self.assertEqual(set(), self.disabled_hosts())
        self.assertEqual("compute-4", self.cloud.host_of(self.cloud.boot(flavor="weighed")))

    def use_the_release(self):
        cloud, quiet = self.cloud, {"cpu": 0.02, "memory": 0.05}
        hosts = [host.name for host in self.hosts]
        cloud.aggregate("spread", hosts, metadata={"dsm:policy": "spread"})
        cloud.flavor("weighed", 3, 4096, extra_specs={"dsm:cpu_weight": "0.5"})
        cloud.flavor("wide", 16, 2048)
        self.fillers = [cloud.boot("filler", "wide", host="compute-1", cpu=0.02) for _ in range(4)]
        self.idle = cloud.boot(
            "idle", "large", host="compute-3", metadata={"dsm:resize": "true"}, **quiet
        )
        cloud.boot("anchor", "small", host="compute-2", metadata={"optimize": "false"}, **quiet)

        cloud.apply(self.audit("dsm_rightsize", method="reclaim"))
        self.assertGreater(self.ratio_and_traits(), (4, []))
        cloud.apply(self.audit("dsm_consolidate", max_migrations=0, **EAGER))
        self.assertEqual({"compute-4"}, self.disabled_hosts())

        services = [self.service(template=self.template(), rate_query="web")]
        parameters = {"services": services, "headroom": 0, "scale_in_delay": 0}
        self.scaling = cloud.start_audit("dsm_scale", parameters, auto_trigger=True, **CONTINUOUS)
        self.scale_to(2)
        self.resize = self.audit("dsm_rightsize")
        self.busy = self.heat("compute-2")
        self.relief = self.audit("dsm_balance")
        self.balancing = cloud.start_audit("dsm_balance", **CONTINUOUS)
        wait_for(lambda: cloud.plans(self.balancing), "the continuous audit to run")
        self.assertFalse(self.has_advised_again())

    def upgrade(self):
        services = "nova", "nova-scheduler", *WATCHER
        self.sandbox.stop(*services)
        sync = [Path(sys.executable).with_name("watcher-sync"), "--config-file", self.watcher_file]
        subprocess.run(sync, cwd=self.sandbox.folder, check=True, capture_output=True)
        self.sandbox.restart(*services)
        self.cloud.watcher.get("/strategies/dsm_evacuate")

    def audit(self, strategy, **parameters):
        return self.cloud.audit(strategy, parameters, force=True)

    def scale_to(self, members):
        self.world.set_series("web", MEMBER_RATE * members)

        def is_scaled():
            statuses = [one["status"] for one in self.cloud.servers() if "web" in one["tags"]]
            return statuses == ["ACTIVE"] * members

        wait_for(is_scaled, f"{members} members")

    def has_advised_again(self):
        """The last release put no code in an action."""
        plans = self.cloud.plans(self.balancing)
        return any("code" in a["input_parameters"] for p in plans for a in self.steps(p).values())

    def ratio_and_traits(self):
        placement, path = self.cloud.placement, self.provider_path("compute-1")
        ratio = placement.get(f"{path}/inventories/VCPU").json()["allocation_ratio"]
        traits = placement.get(f"{path}/traits").json()["traits"]
        return ratio, [trait for trait in traits if trait.startswith("CUSTOM_DSM")]

    def assert_the_recorded_snapshot_repeats(self):
        command = re.search("To repeat this decision: dsm (.*)", self.notes(self.relief))[1]
        steps = json.loads(self.run_dsm(*shlex.split(command), "--json"))["steps"]
        self.assertIn(self.busy, [step["server"] for step in steps])
