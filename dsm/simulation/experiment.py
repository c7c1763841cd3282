"""The experiment of Deng, Duan and Li (2016): no migration, either threshold, and both."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from dsm.core.figures import HotThresholds
from dsm.core.model.records import Host, Server, Settings
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Floats, Usage
from dsm.simulation import policies
from dsm.simulation.executor import Costs
from dsm.simulation.replay import Curves, Run, Summary, replay
from dsm.simulation.scenario import Scenario, from_snapshot
from dsm.simulation.traces.trace import START

HOSTS, SERVERS, TASKS = 100, 300, 500
INTERVAL_S, SAMPLES = 100, 13
MIPS_PER_CORE = 1000
# MIPS, GB and Mbit/s. These sizes are ours: about half full, with some hot and some low hosts.
HOST_KINDS = ((500, 6, 100), (750, 8, 100), (1000, 12, 100), (1500, 16, 100))
# As in CloudSim: half of a 1 Gbit/s link, and a tenth of a server's CPU.
SETTINGS = Settings(migration_mb_s=64, wake_s=0, parallel_migrations=HOSTS)
COSTS = Costs(copy_cores=0.015)

THRESHOLDS = HotThresholds(cpu=0.8, memory=0.8)

_PAPER = {"mode": "paper", "max_migrations": SERVERS}
POLICIES = {
    "no migration": policies.nothing,
    "upper threshold": policies.dsm_policy("balance", **_PAPER),
    "lower threshold": policies.dsm_policy("consolidate", upper_threshold=1, **_PAPER),
    "dual threshold": policies.dsm_policy("consolidate", **_PAPER),
}


def run(seeds: range, on_sample: Callable[[], object] = lambda: None) -> dict[str, list[Run]]:
    """Each policy's run on each random cloud."""
    clouds = [scenario(seed) for seed in seeds]
    return {
        name: [
            replay(
                cloud, policy, COSTS, audit_s=INTERVAL_S, thresholds=THRESHOLDS, on_sample=on_sample
            )
            for cloud in clouds
        ]
        for name, policy in POLICIES.items()
    }


def averages(runs: Mapping[str, Sequence[Run]]) -> tuple[dict[str, Summary], dict[str, Curves]]:
    summaries, curves = {}, {}
    for name, repeats in runs.items():
        summaries[name] = Summary._make(np.mean([one.summary for one in repeats], axis=0).tolist())
        curves[name] = Curves(*np.mean([one.curves for one in repeats], axis=0))
    return summaries, curves


def findings(summaries: Mapping[str, Summary]) -> str:
    """The paper found dual the best balanced, and lower and dual the most frugal."""
    evenest = min(summaries, key=lambda name: summaries[name].balance_degree)
    first, second, *_ = sorted(summaries, key=lambda name: summaries[name].kwh)
    return f"Best balance: {evenest}. Least energy: {first}, then {second}."


def scenario(seed: int) -> Scenario:
    random = np.random.default_rng(seed)
    kinds = np.resize(HOST_KINDS, (HOSTS, 3)).astype(float)
    mips = random.uniform(100, 200, SERVERS)
    memory_gb = random.uniform(1, 2, SERVERS)
    mbps = random.uniform(5, 10, SERVERS)

    # Tasks are dealt out in turn, and a server is fully busy until its own are done.
    work_mi = np.bincount(np.arange(TASKS) % SERVERS, random.uniform(150_000, 200_000, TASKS))
    busy = np.arange(SAMPLES) * INTERVAL_S < (work_mi / mips)[:, None]
    cores, memory_mb = mips / MIPS_PER_CORE, memory_gb * 1024
    placement = _place_at_random(np.array([mips, memory_gb, mbps]).T, kinds, random)
    snapshot = Snapshot(
        time=START,
        interval=INTERVAL_S,
        hosts=[
            Host(name=f"host-{n}", cpus=m / MIPS_PER_CORE, memory_mb=gb * 1024, network_mbps=link)
            for n, (m, gb, link) in enumerate(kinds.tolist())
        ],
        servers=[
            Server(id=f"vm-{n}", host=f"host-{host}", vcpus=cores[n], memory_mb=memory_mb[n])
            for n, host in enumerate(placement)
        ],
        host_use=Usage.unmeasured(HOSTS),
        server_use=Usage(
            cores[:, None] * busy, memory_mb[:, None] * np.ones(SAMPLES), mbps[:, None] * busy
        ),
        settings=SETTINGS,
    )
    return from_snapshot(snapshot, "The dual-threshold experiment")._replace(warm_up=1)


def _place_at_random(sizes: Floats, capacities: Floats, random: np.random.Generator) -> list[int]:
    free, placement = capacities.copy(), []
    for size in sizes:
        placement.append(int(random.choice(np.flatnonzero((free >= size).all(axis=1)))))
        free[placement[-1]] -= size
    return placement
