"""Hosts that each run libvirtd, nova-compute and Ceilometer's agent, in namespaces of their own."""

import importlib.util
import os
import secrets
import select
import subprocess
import sys
import tty
from pathlib import Path

from dsm_sandbox.cloud import HOST, Cloud
from dsm_sandbox.libvirt import config, image
from dsm_sandbox.processes import Processes, SandboxError, program, wait_for
from dsm_sandbox.prometheus import Prometheus
from dsm_sandbox.settings import State

PACKAGES = {
    "busybox": "busybox-static",
    "libvirtd": "libvirt-daemon-system",
    "prometheus-node-exporter": "prometheus-node-exporter",
    "qemu-img": "qemu-utils",
    "qemu-system-x86_64": "qemu-system-x86",
    "rsync": "rsync",
    "sshd": "openssh-server",
    "virsh": "libvirt-clients",
}


def check_machine() -> None:
    if os.geteuid():
        raise SandboxError("A sandbox on libvirt needs root, to give each host its namespaces.")
    if not all(map(importlib.util.find_spec, ("libvirt", "ceilometer"))):
        raise SandboxError("A sandbox on libvirt needs DSM's `libvirt` extra. Install that.")
    for name, package in PACKAGES.items():
        program(name, package)
    image.find_kernel()


class LibvirtHosts:
    """A host is one of the sandbox's processes. Killing that is a power cut."""

    def __init__(self, folder: Path, cloud: Cloud) -> None:
        self._folder, self._cloud = folder, cloud
        self._processes = Processes(folder)

    def boot(self, host: str) -> None:
        config.write_host(self._folder, State.read(self._folder), host)
        unshare = ["unshare", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        script, home = Path(__file__).with_name("host.sh"), config.home(self._folder, host)
        first = [sys.executable, "-m", "dsm_sandbox.services.libvirt_host", host]
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        env = {"PATH": path, "OPENBLAS_NUM_THREADS": "1"}
        self._processes.start(host, [*unshare, "sh", str(script), str(home), *first], env)

    def set_targets(self, prometheus: Prometheus) -> None:
        hosts = config.addresses(State.read(self._folder)).items()
        for job in ("node", "ceilometer"):
            port = self._processes.port(job)
            prometheus.scrape(job, *((f"{at}:{port}", {"fqdn": host}) for host, at in hosts))

    def run(self, host: str, *command: str) -> str:
        """Run a command on a host, and return what it printed."""
        enter = ["nsenter", "--mount", "--uts", "--pid", f"--target={self._first_process(host)}"]
        done = subprocess.run([*enter, *command], capture_output=True, text=True)
        if done.returncode:
            raise SandboxError(f"{command[0]} failed on {host}: {done.stderr.strip()}")
        return done.stdout.strip()

    def virsh(self, host: str, *arguments: str) -> str:
        return self.run(host, "virsh", "--connect=qemu:///system", *arguments)

    def set_load(
        self,
        server_id: str,
        cpu: float = 0,
        memory: float = 0,
        cache: float = 0,
        dirty: bool = False,
    ) -> None:
        """Return once the guest has this load, in shares of its flavor.

        `cache` is written to its disk, and stays in its page cache. With `dirty`, it writes to its
        `memory` as fast as it can.
        """
        server, token = self._cloud.server(server_id), secrets.token_hex(4)
        host, vcpus, memory_mb = server[HOST], server["flavor"]["vcpus"], server["flavor"]["ram"]
        if server["status"] not in ("ACTIVE", "MIGRATING"):
            raise SandboxError(f"{server['name']} is {server['status']}, so it takes no load.")
        amounts = 100 * cpu * vcpus, memory * memory_mb, cache * memory_mb, dirty
        line = " ".join([*(str(round(amount)) for amount in amounts), token])
        path = f"/proc/{self._first_process(host)}/root{self.virsh(host, 'ttyconsole', server_id)}"
        heard = bytearray()
        with os.fdopen(os.open(path, os.O_RDWR | os.O_NOCTTY), "r+b", buffering=0) as console:
            tty.setraw(console.fileno())

            def is_done() -> bool:
                console.write(f"{line}\n".encode())  # Again, since a booting guest is deaf.
                while select.select([console], [], [], 1)[0] and (text := console.read(4096)):
                    heard.extend(text)
                return f"done {token}".encode() in heard

            wait_for(is_done, f"the guest of {server['name']} to take its load")

    def _first_process(self, host: str) -> int:
        if not (unshare := self._processes.find(host)):
            raise SandboxError(f"{host} is not running.")
        return unshare.children()[0].pid
