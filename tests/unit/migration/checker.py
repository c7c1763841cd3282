"""Play a plan as Nova would, in random orders and with failures. Imports nothing of DSM."""

import collections
import itertools
import random

SIZES = ("vcpus", "memory_mb", "disk_gb")


def check(data, steps, rounds=6):
    for seed in range(rounds):
        chance = random.Random(seed)
        nova = Nova(data)
        waiting, running, done = list(steps), [], set()
        while True:
            ready = [step for step in waiting if done.issuperset(step["after"])]
            if not ready and not running:
                break
            # In the first round, everything that may run at once does.
            if ready and (not running or seed == 0 or chance.random() < 0.6):
                step = chance.choice(ready)
                waiting.remove(step)
                nova.begin(step)
                running.append(step)
            else:
                step = running.pop(chance.randrange(len(running)))
                succeeded = seed < rounds // 2 or chance.random() < 0.8
                nova.end(step, succeeded)
                if succeeded:
                    done.add(step["id"])
        assert not waiting or seed >= rounds // 2, f"{waiting} can never run"


def capacity(host):
    return (
        (host["cpus"] - host.get("reserved_cpus", 0)) * host.get("cpu_ratio", 1),
        (host["memory_mb"] - host.get("reserved_memory_mb", 0)) * host.get("memory_ratio", 1),
        host.get("disk_gb", 0) * host.get("disk_ratio", 1),
    )


class Nova:
    def __init__(self, data):
        self.hosts = {host["name"]: host for host in data["hosts"]}
        self.servers = {server["id"]: server for server in data["servers"]}
        self.groups = data["groups"]
        self.enabled = {name for name, host in self.hosts.items() if host.get("enabled", True)}
        self.guests = collections.defaultdict(set)
        for server in data["servers"]:
            self.guests[server["host"]].add(server["id"])
        self.moved = set()
        for move in data["migrations"]:
            if move["status"] == "running":
                self.moved.add(move["server"])
                self.guests[move["destination"]].add(move["server"])

    def begin(self, step):
        assert step["reason"], step
        if step["action"] == "migrate":
            self._claim(self.servers[step["server"]], step)
        elif step["action"] == "park":
            assert step["host"] in self.enabled and not self.guests[step["host"]], step
            self.enabled.remove(step["host"])
        elif step["action"] == "disable":
            self.enabled.discard(step["host"])
        else:
            assert step["action"] == "wake" and self.hosts[step["host"]].get("parked"), step

    def end(self, step, succeeded):
        if step["action"] == "migrate":
            self.guests[step["source" if succeeded else "destination"]].remove(step["server"])
        elif step["action"] == "wake" and succeeded:
            self.enabled.add(step["host"])

    def survives_any(self, count):
        return all(map(self._survives, itertools.combinations(sorted(self.enabled), count)))

    def _survives(self, lost):
        """Whether there is any way at all to restart the lost hosts' servers."""
        guests, enabled = self.guests, self.enabled
        waiting = [self.servers[server] for host in lost for server in sorted(guests[host])]
        self.guests = collections.defaultdict(set, {h: set(guests[h]) for h in enabled - {*lost}})
        self.enabled = enabled - {*lost}
        try:
            return self._restart(sorted(waiting, key=lambda s: -s["memory_mb"]), iter(range(2000)))
        finally:
            self.guests, self.enabled = guests, enabled

    def _restart(self, waiting, attempts):
        if not waiting:
            return True
        server, *rest = waiting
        for host, _ in zip(sorted(self.enabled), attempts, strict=False):
            try:
                self._admit(server, self.hosts[server["host"]], self.hosts[host], None)
                if self._restart(rest, attempts):
                    return True
            except AssertionError:
                pass
            self.guests[host].discard(server["id"])
        return False

    def _claim(self, server, step):
        source, target = self.hosts[step["source"]], self.hosts[step["destination"]]
        assert server["host"] == source["name"] != target["name"], step
        states = ("stopped",) if step["cold"] else ("active", "paused")
        assert server.get("movable", True) and server.get("state", "active") in states, step
        assert server["id"] not in self.moved, step
        assert target["name"] in self.enabled and source.get("up", True), step
        assert target.get("up", True) or target.get("powered_off"), step
        assert not source.get("excluded") and not target.get("excluded"), step
        self._admit(server, source, target, step)
        self.moved.add(server["id"])

    def _admit(self, server, source, target, step):
        assert server.get("zone") in (None, target.get("zone")), step
        traits = set(target.get("traits", ()))
        assert traits.issuperset(server.get("required_traits", ())), step
        assert traits.isdisjoint(server.get("forbidden_traits", ())), step
        assert source.get("cell") == target.get("cell"), step
        assert set(source.get("aggregates", ())) == set(target.get("aggregates", ())), step
        assert set(source.get("cpu_features", ())) <= set(target.get("cpu_features", ())), step

        guests = self.guests[target["name"]]
        for group in self.groups:
            if server["id"] in group["members"]:
                others = set(group["members"]) - {server["id"]}
                if group["policy"] == "anti-affinity":
                    assert len(others & guests) < group.get("max_per_host", 1), step
                if group["policy"] == "affinity":
                    placed = others & set().union(*self.guests.values())
                    assert placed <= guests, step
        guests.add(server["id"])
        assert server["vcpus"] <= target["cpus"], step
        for size, limit in zip(SIZES, capacity(target), strict=True):
            allocated = sum(self.servers[guest].get(size, 0) for guest in guests)
            assert not server.get(size) or allocated <= limit + 1e-6, (size, step)
