"""Keystone, Aetos, PostgreSQL and Gnocchi on loopback, each started once for a test process."""

import atexit
import functools
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import requests

from dsm_sandbox import config
from dsm_sandbox.processes import LOOPBACK, Processes, free_port
from dsm_sandbox.prometheus import Prometheus
from dsm_sandbox.sandbox import Sandbox
from dsm_sandbox.settings import Settings, State


def scratch():
    """A folder, with processes that end when the tests do."""
    processes = Processes(Path(tempfile.mkdtemp(prefix="dsm-telemetry-")))
    processes.guard()
    atexit.register(shutil.rmtree, processes.folder)
    atexit.register(processes.stop_all)
    return processes


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@functools.cache
def keystone():
    """A sandbox in which nothing but Keystone runs."""
    folder = scratch().folder
    ports = ("keystone", "placement", "glance", "neutron", "nova", "watcher-api")
    state = State(Settings(), secrets.token_hex(16), {name: free_port() for name in ports})
    state.write(folder)
    (folder / "db").mkdir()
    config.write_all(folder, state)
    sandbox = Sandbox(folder)
    sandbox.start("keystone")
    return sandbox


def behind_keystone(project, service_type, conf):
    """Serve a project's API, enter it in the catalog, and return its address."""
    sandbox, port = keystone(), free_port()
    path = sandbox.folder / f"{project}.conf"
    path.write_text(config.render(config.common(sandbox.folder, sandbox.state), conf))
    # Keystone's middleware looks for the file by itself, in the home folder among others.
    command = [sys.executable, __file__, project, path, str(port)]
    sandbox.processes.stop(project)
    sandbox.processes.start(project, command, {"HOME": str(sandbox.folder)})
    identity, url = sandbox.cloud.identity, f"http://{LOOPBACK}:{port}"
    service = identity.post("/services", json={"service": {"type": service_type, "name": project}})
    endpoint = {"service_id": service.json()["service"]["id"], "interface": "internal", "url": url}
    identity.post("/endpoints", json={"endpoint": endpoint | {"region_id": "RegionOne"}})
    sandbox.processes.wait_until(project, lambda: listens(port))
    return url


def prometheus(lines, *flags):
    server = Prometheus(scratch().folder, flags, scrape_interval_s=86400)
    server.backfill(lines)
    return server


class VictoriaMetrics:
    def __init__(self, lines):
        self.processes, self.port = scratch(), free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"
        flags = [f"-httpListenAddr={LOOPBACK}:{self.port}", "-storageDataPath=data"]
        self.processes.start("prometheus", ["victoria-metrics", *flags])
        self.processes.wait_until("prometheus", lambda: listens(self.port))
        last = f"written 1 {time.time() - 3600:.3f}"
        text = "".join(f"{line}\n" for line in (*lines, last))
        requests.post(f"{self.url}/api/v1/import/prometheus", text.encode(), timeout=60)
        self.processes.wait_until("prometheus", self._has_all)

    def _has_all(self):
        requests.get(f"{self.url}/internal/force_flush", timeout=60)
        query = {"query": "written[1d]"}
        return requests.get(f"{self.url}/api/v1/query", query, timeout=60).json()["data"]["result"]


def aetos(port):
    conf = {"DEFAULT": {"auth_mode": "keystone"}, "prometheus": {"host": LOOPBACK, "port": port}}
    return behind_keystone("aetos", "metric-storage", conf)


def gnocchi():
    folder = keystone().folder
    conf = {
        "DEFAULT": {"coordination_url": f"file://{folder}/locks"},
        "api": {"auth_mode": "keystone"},
        "indexer": {"url": postgresql()},
        "storage": {"file_basepath": folder / "measures"},
    }
    return behind_keystone("gnocchi", "metric", conf)


def postgresql():
    processes, port, password = scratch(), free_port(), secrets.token_hex(16)
    folder = processes.folder
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    (folder / "password").write_text(password)
    user = []
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
        user = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
        shutil.chown(folder, "postgres")
    initdb = "-D data -U gnocchi -A md5 --pwfile password -E UTF8 --no-sync"
    subprocess.run(
        [*user, programs / "initdb", *initdb.split()], cwd=folder, check=True, capture_output=True
    )
    server = f"-D data -h {LOOPBACK} -p {port} -k {folder} -F"
    processes.start("postgresql", [*user, programs / "postgres", *server.split()])
    ready = [programs / "pg_isready", "-q", "-h", LOOPBACK, "-p", str(port)]
    processes.wait_until("postgresql", lambda: subprocess.call(ready) == 0)
    return f"postgresql+psycopg2://gnocchi:{password}@{LOOPBACK}:{port}/postgres"


def serve(project, path, port):
    from cheroot import wsgi

    if project == "aetos":
        from aetos import app

        application = app.build_wsgi_app(["--config-file", path])
    else:
        from gnocchi import service
        from gnocchi.rest import app

        upgrade = Path(sys.executable).with_name("gnocchi-upgrade")
        subprocess.run([upgrade, "--config-file", path, "--sacks-number", "4"], check=True)
        application = app.load_app(service.prepare_service(["--config-file", path]))
    wsgi.Server((LOOPBACK, int(port)), application).start()


if __name__ == "__main__":
    serve(*sys.argv[1:])
