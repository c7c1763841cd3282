"""etc/kolla through Kolla's templates and Kolla-Ansible's tasks. No container is built or run."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import yaml

from dsm import telemetry
from dsm.cli import live
from dsm.cli.checks.scheduler import FILTERS, check_scheduler
from dsm.cli.checks.watcher import check_scaling

ETC = Path(__file__).parents[2] / "etc"
SHARED = Path(sys.prefix, "share", "kolla-ansible")
FACTS = {
    "lo": {"ipv4": {"address": "127.0.0.1"}},
    "hostname": "node",
    "nodename": "node",
    "architecture": "x86_64",
    "distribution": "Debian",
    "os_family": "Debian",
    "processor_vcpus": 2,
}
ANSWERS_FACTS = f"""#!/usr/bin/python
from ansible.module_utils.basic import AnsibleModule
AnsibleModule({{}}).exit_json(ansible_facts={FACTS})
"""
# The module's own parsing of its arguments, and then a file in place of a container.
RECORDS_CONTAINER = """
import json
module = generate_module()
with open("{folder}/" + module.params["name"] + ".json", "w") as file:
    json.dump(module.params, file)
module.exit_json()
"""


class KollaTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def run_tool(self, name, *arguments):
        done = subprocess.run(
            [Path(sys.executable).with_name(name), *arguments],
            env=os.environ | {"HOME": str(self.folder), "LC_ALL": "C.UTF-8"},
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        self.assertEqual(0, done.returncode, done.stdout[-3000:] + done.stderr[-3000:])

    def test_the_base_images_of_nova_and_watcher_install_dsm(self):
        self.run_tool(
            "kolla-build",
            f"--config-file={ETC}/kolla/kolla-build.conf",
            f"--template-override={ETC}/kolla/template-overrides.j2",
            f"--work-dir={self.folder}",
            "--template-only",
        )
        files = {path.parent.name: path.read_text() for path in self.folder.rglob("Dockerfile")}
        changed = {name: text for name, text in files.items() if "openstack_dsm" in text}
        self.assertEqual({"nova-base", "watcher-base"}, changed.keys())
        for text in changed.values():
            self.assertRegex(text, r"additions-archive /\nRUN .*install .*-c /req.*_dsm-\*.whl\n")

    def configure(self):
        """One host with every service, whose files land in `out`."""
        ansible = shutil.copytree(SHARED / "ansible", self.folder / "ansible")
        shutil.copy(ETC / "kolla" / "dsm.yml", ansible)
        config = shutil.copytree(ETC / "kolla" / "config", self.folder / "config")
        own_filters = f"ComputeFilter,{','.join(FILTERS)}"
        (config / "nova.conf").write_text(f"[filter_scheduler]\nenabled_filters = {own_filters}\n")
        (ansible / "library" / "known_facts.py").write_text(ANSWERS_FACTS)
        module = ansible / "library" / "kolla_container.py"
        parsing = module.read_text().partition("def main():")[0]
        parsing = re.sub(r"from .* import ContainerWorker", "", parsing)  # It needs D-Bus.
        module.write_text(parsing + RECORDS_CONTAINER.format(folder=self.folder))

        roles = "nova", "watcher", "prometheus"
        tasks = [{"import_role": {"name": role, "tasks_from": "config"}} for role in roles]
        plays = [{"hosts": "all", "gather_facts": False, "tasks": [{"known_facts": {}}, *tasks]}]
        (ansible / "test.yml").write_text(json.dumps([*plays, {"import_playbook": "dsm.yml"}]))
        secrets = yaml.safe_load((SHARED / "etc_examples/kolla/passwords.yml").read_text())
        enabled = "watcher", "blazar", "prometheus"
        unused = "cadvisor", "blackbox_exporter", "openstack_exporter", "mysqld_exporter"
        variables = {
            **{name: "secret" for name, value in secrets.items() if not value},
            **{f"enable_{name}": True for name in enabled},
            **{f"enable_prometheus_{name}": False for name in unused},
            "prometheus_password": "p@ss",
            "prometheus_bcrypt_salt": "." * 22,
            "network_interface": "lo",
            "kolla_internal_vip_address": "127.0.0.1",
            "kolla_same_external_internal_vip": True,  # Its default needs a Galaxy collection.
            "kolla_action": "config",
            "node_custom_config": str(config),
            "node_config_directory": str(self.folder / "out"),
            "config_owner_user": str(os.getuid()),
            "config_owner_group": str(os.getgid()),
            "ansible_become": False,
            "ansible_pipelining": True,
            "ansible_python_interpreter": sys.executable,
        }
        inventory = ansible / "inventory" / "all-in-one"
        arguments = "-i", inventory, "-c", "local", "-e", json.dumps(variables)
        self.run_tool("ansible-playbook", *arguments, ansible / "test.yml")
        return self.folder / "out"

    def test_the_merged_configuration_and_the_containers(self):
        out = self.configure()

        nova = live.read_config(out / "nova-scheduler" / "nova.conf")
        self.assertEqual({"ok"}, {finding.status for finding in check_scheduler(nova)})
        self.assertIn("BlazarFilter", " ".join(nova.filter_scheduler.available_filters))

        watcher = live.read_config(out / "watcher-engine" / "watcher.conf")
        self.assertEqual(["ok"], [finding.status for finding in check_scaling([], watcher)])
        self.assertEqual("http://admin:p%40ss@127.0.0.1:9091", watcher.dsm_telemetry.url)
        telemetry.load_with_history(watcher)
        self.assertIsNotNone(live.connect(None, watcher).compute.session.auth)

        prometheus = yaml.safe_load((out / "prometheus-server" / "prometheus.yml").read_text())
        jobs = {job["job_name"]: job for job in prometheus["scrape_configs"]}
        self.assertEqual([{"targets": ["127.0.0.1:9788"]}], jobs["dsm"]["static_configs"])
        self.assertIn("node", jobs)
        self.assertEqual(["/etc/prometheus/dsm.rules"], prometheus["rule_files"])

        for name, beside in ("agent", "nova-compute"), ("exporter", "watcher-engine"):
            container = json.loads((self.folder / f"dsm_{name}.json").read_text())
            start = json.loads((out / f"dsm-{name}" / "config.json").read_text())
            self.assertIn(f"/{beside}:", container["image"])
            self.assertIn(f"{out}/{beside}/:/var/lib/kolla/beside/:ro", container["volumes"])
            self.assertIn(f"--config-file {start['config_files'][0]['dest']}", start["command"])
        self.assertIn("--address 127.0.0.1", start["command"])
