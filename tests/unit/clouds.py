"""Small snapshots, written as plain data."""

from datetime import datetime, timedelta, timezone

import dsm

NOW = datetime(2026, 3, 1, 12, tzinfo=timezone.utc)
SAMPLES = 36


def ago(minutes):
    return (NOW - timedelta(minutes=minutes)).isoformat()


class Cloud:
    """Hosts of 100 cores, so that cores read as percent. A host shows the sum of its servers."""

    def __init__(self, **cores_by_host):
        self.hosts, self.servers, self.groups, self.migrations = {}, {}, [], []
        for host, cores in cores_by_host.items():
            self.hosts[host] = {"name": host, "cpus": 100, "memory_mb": 400_000, "cpu_ratio": 4}
            for number, used in enumerate(cores):
                self.servers[f"{host}{number}"] = {
                    "id": f"{host}{number}",
                    "host": host,
                    "vcpus": 16,
                    "memory_mb": 20_000,
                    "cpu": used if isinstance(used, list) else [used] * SAMPLES,
                    "memory": [5_000] * SAMPLES,
                }

    def on(self, host):
        return [server for server in self.servers.values() if server["host"] == host]

    def park(self, host):
        self.hosts[host].update(enabled=False, parked=True, changed=ago(120))

    def moved(self, server, source, destination, status, minutes_ago):
        move = {"server": server, "source": source, "destination": destination, "status": status}
        self.migrations.append(move | {"time": ago(minutes_ago)})

    def data(self):
        hosts = [
            {meter: self._total(name, meter) for meter in ("cpu", "memory")} | host
            for name, host in self.hosts.items()
        ]
        return {
            "version": 1,
            "time": ago(0),
            "interval": 300,
            "hosts": hosts,
            "servers": list(self.servers.values()),
            "groups": self.groups,
            "migrations": self.migrations,
        }

    def snapshot(self):
        return dsm.Snapshot.from_dict(self.data())

    def _total(self, host, meter):
        series = [server[meter] for server in self.on(host) if len(server[meter]) == SAMPLES]
        return [sum(one[t] or 0 for one in series) for t in range(SAMPLES)]
