"""Moves that `evacuate` and `make_room` take, against the proven least.

The integer program needs scipy, from the `benchmark` group.
"""

from typing import Any

import numpy as np
from scipy import optimize, sparse

import dsm
from dsm.core.model.plan import Migrate
from dsm.core.reasons import Room
from dsm.core.strategies.evacuate import EvacuateParameters
from dsm.core.waves import plan_waves

SIZES_GB = np.array([2, 4, 8, 12, 16, 24, 32, 48, 64, 96])
SHARES = np.array([20, 24, 20, 8, 12, 5, 6, 2, 2, 1]) / 100
SEEDS, SAMPLES = range(10), 24


def cloud(count: int, sold: float, seed: int) -> dsm.Snapshot:
    """Hosts of 256 and 384 GB. Each server went to the emptiest of a few, and is nearly idle."""
    random = np.random.default_rng(seed)
    total = random.choice([256, 384], count)
    free, servers, left = total.copy(), [], sold * total.sum()
    while left > 0:
        gb, some = int(random.choice(SIZES_GB, p=SHARES)), random.integers(count, size=8)
        if free[host := some[free[some].argmax()]] >= gb:
            free[host], left = free[host] - gb, left - gb
            servers.append({"id": f"s{len(servers)}", "host": f"h{host}", **_sized(gb, gb)})
    hosts = [
        {"name": f"h{n}", "cpu_ratio": 4, **_sized(gb, gb - int(free[n]), "cpus")}
        for n, gb in enumerate(total.tolist())
    ]
    outline = {"version": 1, "time": "2026-01-01T00:00:00Z", "interval": 300}
    return dsm.Snapshot.from_dict({**outline, "hosts": hosts, "servers": servers})


def _sized(gb: int, running_gb: int, cpus: str = "vcpus") -> dict[str, Any]:
    use = {"cpu": [running_gb / 40] * SAMPLES, "memory": [512 * running_gb] * SAMPLES}
    return {cpus: gb / 4, "memory_mb": 1024 * gb, **use}


def least_moves(snapshot: dsm.Snapshot, emptied: int = 0, gb: int = 0, count: int = 0) -> int:
    """By memory alone and in no order, to empty the first hosts or to fit `count` of `gb`."""
    hosts, kinds = len(snapshot.hosts), len(SIZES_GB)
    held = np.zeros((hosts, kinds))
    np.add.at(held, (snapshot.placement, SIZES_GB.searchsorted(snapshot.server_sizes[1] / 1024)), 1)
    free = np.array([host.memory_mb / 1024 for host in snapshot.hosts]) - held @ SIZES_GB
    free[:emptied] = -(held @ SIZES_GB)[:emptied]
    # The unknowns: departures and arrivals by host and size, then each host's new servers.
    by_host = sparse.kron(sparse.eye(hosts), SIZES_GB[None])
    by_size = sparse.kron(np.ones((1, hosts)), sparse.eye(kinds))
    rules = [
        (sparse.hstack([-by_host, by_host, gb * sparse.eye(hosts)]), -np.inf, free),
        (sparse.hstack([by_size, -by_size, np.zeros((kinds, hosts))]), 0, 0),
        (np.r_[np.zeros(2 * held.size), np.ones(hosts)], count, count),
    ]
    moves = np.r_[np.ones(held.size), np.zeros(held.size + hosts)]
    bounds = optimize.Bounds(0, np.r_[held.ravel(), np.full(held.size + hosts, np.inf)])
    return round(optimize.milp(moves, constraints=rules, integrality=1, bounds=bounds).fun)


def compare_moves() -> None:
    for label, strategy, parameters, task in (
        ("empty 3 hosts", "evacuate", {"hosts": "h0,h1,h2"}, {"emptied": 3}),
        ("4 of 160 GB", "make_room", _room(160, 4), {"gb": 160, "count": 4}),
        ("10 of 64 GB", "make_room", _room(64, 10), {"gb": 64, "count": 10}),
    ):
        moves = least = failed = 0
        for seed in SEEDS:
            plan = dsm.plan(snapshot := cloud(30, 0.87, seed), strategy, **parameters)
            codes = {note.to_dict()["code"] for note in plan.notes}
            failed += bool(codes & {Room.LEFT_BEHIND.code, Room.NO_ROOM_MADE.code})
            moves, least = moves + len(plan.of(Migrate)), least + least_moves(snapshot, **task)
        print(f"{label}: {moves} moves, the least being {least}; {failed} tasks failed")

    rounds = []
    for seed in SEEDS:
        snapshot = cloud(30, 0.75, seed)
        waves = list(plan_waves(snapshot, EvacuateParameters(hosts=tuple(snapshot.host_index))))
        moves = sum(len(wave.plan.of(Migrate)) for wave in waves)
        rounds.append((len(waves), round(moves / len(snapshot.servers), 2), len(waves[-1].blocked)))
    print(f"waves, moves a server and hosts left, at worst: {np.max(rounds, axis=0)}")


def _room(gb: int, count: int) -> dict[str, Any]:
    return {"vcpus": gb / 4, "memory_mb": 1024 * gb, "count": count}


if __name__ == "__main__":
    compare_moves()
