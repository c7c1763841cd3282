"""Real Docker daemons on one machine, each in its own network and mount namespaces.

Their uplinks meet on a bridge in one more namespace, from which tests talk to containers.
Nothing here touches the machine's own network, or a daemon that it may be running.
"""

import contextlib
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
import unittest
from pathlib import Path

import docker
import tenacity

SUBNET, GATEWAY = "10.77.0.0/24", "10.77.0.1"
NETWORK, IMAGE = "fabric", "lab:1"
PROGRAMS = ("dockerd", "busybox", "stress-ng", "ip", "arping", "openssl")

patiently = tenacity.retry(
    stop=tenacity.stop_after_delay(180), wait=tenacity.wait_fixed(0.2), reraise=True
)


def sh(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def stop(process):
    process.terminate()
    try:
        process.wait(60)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


class Fabric(contextlib.ExitStack):
    """Closing it undoes everything."""

    def open(self):
        if os.geteuid() != 0:
            raise unittest.SkipTest("Docker daemons and namespaces need root.")
        if missing := [program for program in PROGRAMS if not shutil.which(program)]:
            raise unittest.SkipTest(f"Not installed: {', '.join(missing)}.")
        # A socket's path is limited to 108 bytes.
        self.folder = Path(tempfile.mkdtemp(prefix="dsm", dir="/var/tmp"))
        self.callback(shutil.rmtree, self.folder)
        try:
            self.namespace = self.add_namespace("fabric")
        except subprocess.CalledProcessError as error:
            raise unittest.SkipTest(f"No network namespaces here: {error.stderr}") from None
        self.ip("link add switch up type bridge")
        self.ip(f"address add {GATEWAY}/24 dev switch")

    def add_namespace(self, name):
        namespace = f"{self.folder.name}-{name}"
        sh("ip", "netns", "add", namespace)
        self.callback(sh, "ip", "netns", "delete", namespace)
        sh("ip", "-n", namespace, "link", "set", "lo", "up")
        return namespace

    def ip(self, command):
        sh("ip", "-n", self.namespace, *command.split())

    def inside(self, *command):
        return ("nsenter", f"--net=/run/netns/{self.namespace}", *command)

    def start_daemons(self, names):
        daemons = [Daemon(self, name) for name in names]
        files = root_filesystem()
        for daemon in daemons:
            daemon.furnish(files)
        return daemons


class Daemon:
    def __init__(self, fabric, name):
        self.name, self._fabric = name, fabric
        self.folder = fabric.folder / name
        self.folder.mkdir()
        self.url = f"unix://{self.folder}/docker.sock"
        namespace = fabric.add_namespace(name)
        fabric.ip(f"link add {name} up master switch type veth peer name uplink netns {namespace}")
        sh("ip", "-n", namespace, "link", "set", "uplink", "up")

        config = self.folder / "daemon.json"
        config.write_text(json.dumps(self._settings(cgroup=namespace)))
        fabric.callback(remove_cgroups, namespace)
        # Docker and containerd write under /run and /opt whatever they are told.
        script = 'mount -t tmpfs - /run && mount -t tmpfs - /opt && exec dockerd --config-file "$0"'
        isolate = ["nsenter", f"--net=/run/netns/{namespace}", "unshare", "--mount"]
        with (self.folder / "dockerd.log").open("w") as log:
            process = subprocess.Popen(
                [*isolate, "sh", "-c", script, config], stdout=log, stderr=log
            )
        fabric.callback(stop, process)
        self._process = process

    def _settings(self, cgroup):
        return {
            "hosts": [self.url],
            "data-root": f"{self.folder}/data",
            "exec-root": f"{self.folder}/run",
            "deprecated-key-path": f"{self.folder}/key.json",
            "cgroup-parent": f"/{cgroup}",
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
            "experimental": True,
            "bridge": "none",
            "iptables": False,
            "ip-forward": False,
            "ip-masq": False,
            "shutdown-timeout": 1,
        }

    def furnish(self, files):
        self.client = patiently(self._connect)()
        if self.client is None:
            log = (self.folder / "dockerd.log").read_text()
            raise RuntimeError(f"dockerd did not start: {log[-2000:]}")
        self._fabric.callback(self.client.close)
        self._fabric.callback(self.clear)
        self.client.api.import_image_from_data(files, *IMAGE.split(":"))
        self.add_network(NETWORK)

    def _connect(self):
        if self._process.poll() is None:
            return docker.DockerClient(self.url, timeout=180)
        return None

    def add_network(self, name, labels=None):
        pool = docker.types.IPAMPool(SUBNET, gateway=GATEWAY)
        return self.client.networks.create(
            name,
            "macvlan",
            options={"parent": "uplink"},
            ipam=docker.types.IPAMConfig(pool_configs=[pool]),
            labels=labels,
        )

    def containers(self):
        return self.client.containers.list(all=True, ignore_removed=True)

    def clear(self):
        for container in self.containers():
            container.remove(force=True, v=True)


def root_filesystem():
    """A tar of busybox, and of stress-ng with its libraries."""
    stress, busybox = shutil.which("stress-ng"), shutil.which("busybox")
    libraries = re.findall(r"(/\S+) \(0x", sh("ldd", stress))
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        tar.add(busybox, "bin/busybox")
        tar.add(stress, "bin/stress-ng")
        for library in libraries:
            tar.add(library)
        for applet in set(sh(busybox, "--list").split()) - {"busybox"}:
            link = tarfile.TarInfo(f"bin/{applet}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            tar.addfile(link)
    return archive.getvalue()


@patiently
def remove_cgroups(name):
    root = Path("/sys/fs/cgroup")
    for top in (*root.glob(name), *root.glob(f"*/{name}")):
        for folder, _, _ in os.walk(top, topdown=False):
            Path(folder).rmdir()
