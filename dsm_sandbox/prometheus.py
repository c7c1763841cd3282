"""A real Prometheus on loopback, run from a scratch folder."""

import json
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import requests

from dsm.atomic import write_atomically
from dsm_sandbox.daemon import Daemon
from dsm_sandbox.processes import LOOPBACK, SandboxError, program


class Prometheus(Daemon):
    name = "prometheus"

    def __init__(
        self, folder: Path, flags: Sequence[str] = (), scrape_interval_s: float = 1
    ) -> None:
        super().__init__(folder)
        self.url = f"http://{LOOPBACK}:{self.port}"
        self._flags = flags
        self._scrape_interval_s = scrape_interval_s
        (self._home / "targets").mkdir(parents=True, exist_ok=True)

    def _launch(self) -> None:
        job = {"job_name": "files", "file_sd_configs": [{"files": ["targets/*.json"]}]}
        interval = {"scrape_interval": f"{self._scrape_interval_s * 1000:.0f}ms"}
        config = self._home / "prometheus.yml"
        config.write_text(json.dumps({"global": interval, "scrape_configs": [job]}))
        log = self.processes.log(self.name)
        start = log.stat().st_size if log.exists() else 0
        command = [
            program(self.name, package="prometheus"),
            f"--config.file={config}",
            f"--storage.tsdb.path={self._home / 'data'}",
            "--storage.tsdb.retention.time=100y",
            f"--web.listen-address={LOOPBACK}:{self.port}",
        ]
        self.processes.start(self.name, [*command, *self._flags])
        # The log tells this even when the flags ask for TLS or a password.
        self.processes.wait_until(self.name, lambda: b"Server is ready" in log.read_bytes()[start:])

    def scrape(self, job: str, *targets: tuple[str, Mapping[str, str]]) -> None:
        """Set a job's targets: each a `host:port` and its labels, such as `__metrics_path__`."""
        groups = [{"targets": [at], "labels": {"job": job, **labels}} for at, labels in targets]
        write_atomically(self._home / "targets" / f"{job}.json", json.dumps(groups).encode())

    def query(self, promql: str, label: str = "") -> dict[str, float]:
        """The present values, by one of their labels."""
        with requests.Session() as session:
            session.trust_env = False
            reply = session.get(f"{self.url}/api/v1/query", params={"query": promql}, timeout=60)
        found = reply.json()["data"]["result"]
        return {series["metric"].get(label, ""): float(series["value"][1]) for series in found}

    def backfill(self, lines: Iterable[str]) -> None:
        """Replace all that is stored, and (re)start. A line is `name{labels} value seconds`."""
        self.stop()
        data, text = self._home / "data", self._home / "backfill.txt"
        shutil.rmtree(data, ignore_errors=True)
        with text.open("w") as file:
            file.writelines(f"{line}\n" for line in lines)
            file.write("# EOF\n")
        # promtool reads the whole text again for each block, so the blocks are long.
        create = ["tsdb", "create-blocks-from", "--max-block-duration=5000h", "openmetrics"]
        promtool = program("promtool", package="prometheus")
        done = subprocess.run([promtool, *create, text, data], capture_output=True, text=True)
        text.unlink()
        if done.returncode:
            raise SandboxError(f"promtool refused the history: {done.stderr.strip()}")
        self.start()
