"""Small clouds, a folder for files, and the command."""

import json
import tempfile
import unittest
from pathlib import Path

from click.testing import CliRunner

from dsm.cli.main import main

SAMPLES = 48


def host(name, cores=None, **fields):
    use = {} if cores is None else {"cpu": [cores] * SAMPLES, "memory": [8192] * SAMPLES}
    return {"name": name, "cpus": 10, "memory_mb": 65536, "cpu_ratio": 4, **use, **fields}


def server(name, on, cores=1, /, **fields):
    use = {"cpu": [cores] * SAMPLES, "memory": [1024] * SAMPLES}
    return {"id": name, "host": on, "vcpus": 4, "memory_mb": 2048, **use, **fields}


def cloud(hosts, servers, **fields):
    start = {"version": 1, "time": "2026-01-02T00:00:00+00:00", "interval": 300}
    return {**start, "hosts": hosts, "servers": servers, **fields}


def hot_cloud():
    """Host a is at 90% and host b at 10%."""
    servers = [server(f"s{n}", "a", 3) for n in range(3)]
    return cloud([host("a", 9), host("b", 1)], [*servers, server("quiet", "b")])


class WithFiles(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def write(self, name, text, encoding="utf-8"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path


class Command(WithFiles):
    def invoke(self, *arguments):
        words = list(map(str, arguments))
        return CliRunner().invoke(main, words, env={"COLUMNS": "300"}, catch_exceptions=False)

    def output(self, *arguments):
        result = self.invoke(*arguments)
        self.assertEqual(result.exit_code, 0, result.output)
        return result.stdout

    def assert_refused(self, cause, *arguments):
        result = self.invoke(*arguments)
        self.assertEqual(result.exit_code, 1)
        self.assertRegex(result.stderr, f"^Error: .*{cause}.*\n$")

    def saved(self, data):
        return self.write("cloud.json", json.dumps(data))
