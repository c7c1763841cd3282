import json
import unittest

import numpy as np

import dsm
from dsm.core.reasons import Fixed
from dsm.report.anonymize import anonymized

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
            "why_fixed": None if n else "a secret",
            "why_kept": None if n else {"code": "opted_out", "details": {"value": "secret"}},
            "resources": {"CUSTOM_SECRET": 1, "PCPU": 0},
            "member_of": [["secret tier"]],
            "forbidden_aggregates": ["secret 3"],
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
            "open_aggregates": ["secret tier", f"secret {n}"],
            "resources": {"CUSTOM_SECRET": 9, "PCPU": 4},
            "held_resources": {"CUSTOM_SECRET": 1},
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
    specs = {"secret": "secret", "resources_secret:CUSTOM_SECRET": "1", "hw:cpu_policy": "shared"}
    flavor = {"name": "secret", "extra_specs": specs, "memory_mb": 4096}
    hint = {"policy": "anti-affinity", "members": ids[6:9], "carrier": ids[6]}
    note = {"code": "unknown_aggregate_key", "details": {"key": "secret"}}
    document = {
        "version": 1,
        "time": TIME,
        "interval": 300,
        "hosts": hosts,
        "servers": servers,
        "groups": [{"policy": "anti-affinity", "members": [*ids[2:6], "secret-deleted"]}, hint],
        "notes": [{"subject": "secret rack", "reason": note}],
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

    def test_reasons_and_requests_keep_their_meaning(self):
        snapshot = dsm.Snapshot.from_dict(anonymized(cloud(0)))
        self.assertEqual(Fixed.OPTED_OUT(value="value-1"), snapshot.servers[0].why_kept)
        self.assertEqual({snapshot.notes[0].subject}, snapshot.hosts[0].aggregates)
        self.assertEqual({"CUSTOM_CLASS_1": 9, "PCPU": 4}, snapshot.hosts[0].resources)
        self.assertEqual({"CUSTOM_CLASS_1": 1}, snapshot.flavors[0].as_server().resources)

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
