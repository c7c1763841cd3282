"""A sandbox with RabbitMQ and a dsm-agent for each host."""

import re
import sys
from pathlib import Path

from dsm_sandbox.processes import wait_for
from dsm_sandbox.settings import Settings, like_hosts
from dsm_sandbox.world import ANY

HOSTS = like_hosts(4, cpus=32, memory_mb=262144)
NAMES = [host.name for host in HOSTS]
CLOCK_SKEWS_S = (0, 86400, -86400, 90)
CPU_LIMIT = 0.8
SERVER_CPU = 0.5  # So a host holds 51 small servers within its limit, and Placement allows 128.
NOVA_CONF = {
    "dsm_telemetry": {"driver": "agent"},
    "dsm_scheduler": {"warm_up": None, "max_sample_age": None},
    "dsm_agent": {"interval": 2},
}
SETTINGS = Settings(hosts=HOSTS, watcher=False, rabbitmq=True, nova_conf=NOVA_CONF)


def start_agents(sandbox):
    folder, script = sandbox.folder, Path(__file__).with_name("simulated_node.py")
    for name, skew_s in zip(NAMES, CLOCK_SKEWS_S, strict=True):
        own = folder / "etc" / f"{name}.conf"
        own.write_text(f"[DEFAULT]\nhost = {name}\n")
        files = [f"--config-file={path}" for path in (folder / "etc" / "nova.conf", own)]
        if not sandbox.processes.find(f"agent-{name}"):
            command = [sys.executable, script, folder, name, skew_s, *files]
            sandbox.processes.start(f"agent-{name}", list(map(str, command)))


def start_scheduler(sandbox, nova_conf=None, **settings):
    """Return once it has a reading of every host."""
    log = sandbox.processes.log("nova-scheduler")
    sandbox.stop("nova-scheduler")
    log.write_text("")
    sandbox.configure(nova_conf={**NOVA_CONF, **(nova_conf or {})}, **settings)
    sandbox.start("nova-scheduler")
    # The sandbox takes DSM's listener, which comes first, for the scheduler's own.
    workers = sandbox.state.settings.scheduler_workers
    wait_for(lambda: log.read_text().count("Starting scheduler node") >= workers, "the workers")
    if workers > 1:
        # Nova's workers inherit one open connection to Placement, and garble it in a burst.
        sandbox.restart("placement")
    wait_for_readings(sandbox, len(HOSTS))


def wait_for_readings(sandbox, count):
    def latest_count():
        counts = re.findall(r"Read the load of (\d+) hosts", scheduler_log(sandbox))
        return counts and int(counts[-1]) == count

    wait_for(latest_count, f"the scheduler to read {count} hosts")


def scheduler_log(sandbox):
    return sandbox.processes.log("nova-scheduler").read_text()


def empty(sandbox):
    sandbox.reset()
    sandbox.world.set_load(ANY, cpu=SERVER_CPU)
