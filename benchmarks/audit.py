"""Time whole audits, from the request to the stored action plan, on a seeded sandbox.

python -m benchmarks.audit --hosts 100 1000
"""

import argparse
import re
import time

import numpy as np
import requests

from benchmarks.seed import seed
from benchmarks.telemetry import SERVERS_A_HOST, host_lines, server_id, server_lines
from dsm_sandbox.cloud import ENDED
from dsm_sandbox.processes import LOOPBACK, free_port
from dsm_sandbox.sandbox import Sandbox
from dsm_sandbox.settings import Host, Settings
from tests.integration.telemetry import services

MEMORY_MB = 131072
SERVERS_PAST_S, HOSTS_PAST_S = 170 * 3600, 4 * 3600  # All that an audit reads.
AHEAD_S = 3600  # The series run on while the audits do.
PATIENCE_S = 3600


def start_prometheus(hosts, cpus):
    """One host in ten is at 92% CPU, and the others between 10% and 55%."""
    shares = np.random.default_rng(1).uniform(0.1, 0.55, len(hosts))
    shares[::10] = 0.92
    now = time.time()
    polls = np.arange(now - SERVERS_PAST_S, now + AHEAD_S, 300)
    scrapes = np.arange(now - HOSTS_PAST_S, now + AHEAD_S, 60)

    def everything():
        for n, (host, share) in enumerate(zip(hosts, shares, strict=True)):
            yield from host_lines(host, scrapes, share, range(cpus), MEMORY_MB, 20000)
            for number in range(n * SERVERS_A_HOST, (n + 1) * SERVERS_A_HOST):
                yield from server_lines(number, polls, share * cpus / SERVERS_A_HOST)

    # Watcher's own datasource learns the hosts' names from the targets. Nothing listens there.
    nowhere = f"{LOOPBACK}:{free_port()}"
    prometheus = services.prometheus([])
    prometheus.scrape("node", *((nowhere, {"fqdn": host}) for host in hosts))
    prometheus.backfill(everything())
    return prometheus


def cpu_seconds(process):
    return sum(sum(each.cpu_times()[:2]) for each in (process, *process.children(recursive=True)))


class Meters:
    def __init__(self, sandbox, prometheus):
        self.sandbox, self.url = sandbox, prometheus.url
        find = sandbox.processes.find
        self.groups = [
            [find("watcher-decision-engine")],
            [find(name) for name in ("nova", "placement", "neutron", "glance", "keystone")],
            [prometheus.processes.find("prometheus")],
        ]

    def read(self):
        metrics = requests.get(f"{self.url}/metrics", timeout=60).text
        queries = re.findall(r'http_requests_total\{.*handler="/api/v1/query"\} (\S+)', metrics)
        logs = "".join(self.sandbox.processes.log(n).read_text() for n in ("nova", "placement"))
        cpu_s = [sum(map(cpu_seconds, group)) for group in self.groups]
        return np.array([*cpu_s, sum(map(float, queries)), logs.count('"GET /')])


def time_audit(sandbox, meters, strategy):
    cloud = sandbox.cloud
    before, start = meters.read(), time.monotonic()
    audit = cloud.start_audit(strategy, force=True)
    while (state := cloud.watcher.get(f"/audits/{audit}").json()["state"]) not in ENDED:
        waited_s = time.monotonic() - start
        if waited_s > PATIENCE_S:
            break
        time.sleep(0.1 + waited_s / 100)
    seconds = time.monotonic() - start
    engine_s, openstack_s, prometheus_s, queries, calls = meters.read() - before
    actions = [action for plan in cloud.plans(audit) for action in cloud.actions(plan)]
    moves = sum(action["action_type"].endswith("migrate") for action in actions)
    return (
        f"{seconds:.1f} | {engine_s:.1f} | {openstack_s:.1f} | {prometheus_s:.1f} | "
        f"{queries:,.0f} | {calls:,.0f} | {moves if state == 'SUCCEEDED' else state}"
    )


def run(count, strategies, cpus, pause_s):
    layout = {
        f"compute-{n:05}": [server_id(n * SERVERS_A_HOST + i) for i in range(SERVERS_A_HOST)]
        for n in range(count)
    }
    prometheus = start_prometheus(list(layout), cpus)
    settings = Settings(
        hosts=[Host("model-host", cpus, MEMORY_MB)],
        dsm=False,
        nova_conf={"DEFAULT": {"service_down_time": 86400}},  # The copies send no heartbeat.
        watcher_conf={
            "dsm_telemetry": {"driver": "prometheus", "timeout": 600},
            "watcher_datasources": {"datasources": "prometheus"},
            "prometheus_client": {"host": LOOPBACK, "port": prometheus.port},
            "collector": {"compute_resources_collector_timeout": PATIENCE_S},
            "watcher_cluster_data_model_collectors.compute": {"period": 86400},
        },
    )
    with Sandbox.up(settings) as sandbox:
        seed(sandbox, layout, sandbox.cloud.flavor("seeded", cpus // 8, 8192))
        meters = Meters(sandbox, prometheus)

        def report(turn, strategy):
            row = time_audit(sandbox, meters, strategy)
            print(f"| {count:,} | `{strategy}` | {turn} | {row} |", flush=True)

        report("first", strategies[0])
        due = time.monotonic() + pause_s
        for strategy in strategies[1:]:  # These pass in the pause.
            report("first", strategy)
        time.sleep(max(0, due - time.monotonic()))
        for strategy in strategies:
            report("second", strategy)
    prometheus.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, nargs="+", default=[100, 1000])
    parser.add_argument(
        "--strategies", nargs="+", default=["dsm_balance", "workload_stabilization"]
    )
    parser.add_argument("--cpus", type=int, default=64, help="of each host")
    parser.add_argument(
        "--pause", type=float, default=300, help="least seconds between the first strategy's audits"
    )
    arguments = parser.parse_args()
    print(
        "| Hosts | Strategy | Audit | Seconds | CPU s: Watcher | OpenStack | Prometheus | Queries "
        "| Nova and Placement calls | Moves |"
    )
    for count in arguments.hosts:
        run(count, arguments.strategies, arguments.cpus, arguments.pause)


if __name__ == "__main__":
    main()
