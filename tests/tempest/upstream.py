"""Run OpenStack's own scheduling, migration and balancing tests on a sandbox with DSM enabled.

    python -m tests.tempest.upstream

It needs Prometheus and watcher-tempest-plugin, and takes too long for every change.
"""

import re
import shlex
import subprocess
import sys

from dsm_sandbox import config
from dsm_sandbox.processes import wait_for
from dsm_sandbox.sandbox import Sandbox
from dsm_sandbox.settings import Settings

TESTS = (
    r"tempest\.api\.compute\.admin\.test_(servers_on_multinodes|live_migration|migrations)\.",
    r"tempest\.scenario\.test_server_multinode\.",
    r"watcher_tempest_plugin\..*\.TestExecuteWorkloadBalanceStrategy\.",
)


def run():
    with Sandbox.up(Settings(prometheus=True)) as sandbox:
        sandbox.stop("exporter")  # Watcher's scenario brings its own samples.
        promtool = sandbox.folder / "promtool"
        command = shlex.join([sys.executable, __file__, str(sandbox.folder)])
        promtool.write_text(f"#!/bin/sh\nexec {command}\n")
        promtool.chmod(0o700)
        more = {
            "compute-feature-enabled": {"block_migration_for_live_migration": True},
            "network": {"public_network_id": sandbox.cloud.network_id},
            "optimize": {
                "datasource": "prometheus",
                "prometheus_port": sandbox.prometheus.port,
                "prometheus_promtool": promtool,
                "max_microversion": "latest",
            },
        }
        conf = sandbox.folder / "etc" / "tempest.conf"
        conf.write_text(conf.read_text() + config.render(more))
        tempest = [sys.executable, "-m", "tempest.cmd.main", "run", "--serial"]
        arguments = ["--config-file", conf, "--regex", "|".join(TESTS)]
        return subprocess.run([*tempest, *arguments], cwd=sandbox.folder).returncode


def push_metrics(sandbox):
    """Stand in for `promtool push metrics`, which Debian's Prometheus is too old to have."""
    pushed = sandbox.folder / "pushed.txt"
    with pushed.open("a") as file:
        for selector, value, ms in re.findall(r"^(\w+{.*}) (\S+) (\d+)$", sys.stdin.read(), re.M):
            unquoted = re.sub(r'"(\w+)"=', r"\1=", selector)
            file.write(f"{unquoted} {value} {int(ms) / 1000}\n")
    prometheus = sandbox.prometheus
    prometheus.backfill(pushed.read_text().splitlines())

    def targets():
        reply = sandbox.cloud.session.get(f"{prometheus.url}/api/v1/targets", authenticated=False)
        return reply.json()["data"]["activeTargets"]

    wait_for(targets, "the targets, from which Watcher learns the hosts' names")
    print("SUCCESS")


if __name__ == "__main__":
    sys.exit(push_metrics(Sandbox(sys.argv[1])) if sys.argv[1:] else run())
