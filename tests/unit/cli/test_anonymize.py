import json
import unittest

import numpy as np

import dsm
from dsm.cli.anonymize import anonymized

TIME = "2026-01-01T12:00:00Z"


def cloud(seed):
    """Every name holds the word `secret`."""
    random = np.random.default_rng(seed)
    loads = random.uniform(0.5, 4, 40).round(2).tolist()
    places = random.integers(0, 8, 40).tolist()
    servers = [
        {
            "id": f"{random.integers(1e9)}-secret",
            "name": "secret database",
            "project": f"secret{n % 3}",
            "flavor": "secret-4",
            "host": f"secret-{place}",
            "vcpus": 4,
            "memory_mb": 4096,
            "zone": "secret zone",
            "required_traits": ["CUSTOM_SECRET", "HW_CPU_X86_AVX"] * (place % 2),
            "movable": n > 0,
            "why_fixed": None if n else "its metadata says optimize=secret",
            "cpu": [load] * 60,
            "memory": [500] * 60,
        }
        for n, (load, place) in enumerate(zip(loads, places, strict=True))
    ]
    hosts = [
        {
            "name": f"secret-{n}",
            "cpus": 16,
            "cpu_ratio": 4,
            "memory_mb": 65536,
            "zone": "secret zone",
            "cell": "secret cell",
            "aggregates": ["secret rack"],
            "cpu_features": ["vendor secret"],
            "traits": ["CUSTOM_SECRET", "HW_CPU_X86_AVX"] * (n % 2),
            "cpu": [min(16, float(np.bincount(places, loads, 12)[n]))] * 60,
            "memory": [8000] * 60,
        }
        for n in range(12)
    ]
    ids = [server["id"] for server in servers]
    size = {"vcpus": 4, "memory_mb": 4096}
    service = {"name": "secret shop", "members": ids[4:6], "min": 1, "max": 5, "rate": [30] * 60}
    service |= {"service_rate": 10, "deadline": 1, "task_mb": 4, "boot_time": 60, **size}
    moved = {"server": ids[1], "source": "secret-gone", "destination": servers[1]["host"]}
    flavor = {"name": "secret", "extra_specs": {"secret": "secret"}, "memory_mb": 4096}
    document = {
        "version": 1,
        "time": TIME,
        "interval": 300,
        "hosts": hosts,
        "servers": servers,
        "groups": [{"policy": "anti-affinity", "members": [*ids[2:6], "secret-deleted"]}],
        "migrations": [moved | {"status": "completed", "time": TIME}],
        "services": [service | {"quota": {"project": "secret1"}}],
        "flavors": [
            flavor | {"id": f"secret-{n}", "vcpus": n, "projects": ["secret1"]} for n in (2, 4)
        ],
    }
    return dsm.Snapshot.from_dict(document).to_dict()


def decisions(document, strategy, **parameters):
    """The steps, with rows in place of names."""
    snapshot = dsm.Snapshot.from_dict(document)
    rows = snapshot.host_index | snapshot.server_index
    return [
        [step["action"], step["after"]]
        + [rows.get(step.get(field)) for field in ("server", "host", "destination")]
        for step in dsm.plan(snapshot, strategy, seed=1, **parameters).to_dict()["steps"]
    ]


class AnonymizeTest(unittest.TestCase):
    def test_no_name_is_left(self):
        text = json.dumps(anonymized(cloud(0)))
        self.assertNotIn("secret", text.lower())
        self.assertIn("HW_CPU_X86_AVX", text)

    def test_a_field_that_it_does_not_know_is_private(self):
        self.assertEqual(anonymized({"hosts": [{"rack": "r7"}]}), {"hosts": [{"rack": "rack-1"}]})

    def test_every_strategy_decides_as_before(self):
        strategies = {"balance": {}, "consolidate": {}, "scale": {}}
        for strategy, parameters in (strategies | {"rightsize": {"history_hours": 4}}).items():
            with self.subTest(strategy):
                before = [decisions(cloud(n), strategy, **parameters) for n in range(4)]
                after = [decisions(anonymized(cloud(n)), strategy, **parameters) for n in range(4)]
                self.assertEqual(before, after)
                self.assertTrue(any(before))
