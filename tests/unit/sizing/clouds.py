"""Small clouds with a week of history."""

import dsm

WEEK = 2016


def series(level):
    return level if isinstance(level, list) else [level] * WEEK


def server(id="a", cpu=0.2, memory=1000, **fields):
    size = {"vcpus": 8, "memory_mb": 16384, "host": "h1"}
    return {"id": id, "cpu": series(cpu), "memory": series(memory), **size, **fields}


def host(name="h1", cpu=(), memory=(), **fields):
    use = {
        meter: [] if level == () else series(level)
        for meter, level in (("cpu", cpu), ("memory", memory))
    }
    return {"name": name, "cpus": 32, "memory_mb": 131072, **use, **fields}


def flavor(id, vcpus, memory_mb, **fields):
    return {"id": id, "name": id, "vcpus": vcpus, "memory_mb": memory_mb, "disk_gb": 20, **fields}


def cloud(*servers, **fields):
    outline = {"version": 1, "time": "2026-01-08T00:00:00Z", "interval": 300, "hosts": [host()]}
    return {**outline, "servers": list(servers), **fields}


def rightsize(data, **parameters):
    return dsm.plan(dsm.Snapshot.from_dict(data), "rightsize", **parameters)
