"""The configuration files of each real host."""

import json
import os
import subprocess
import uuid
from pathlib import Path

from dsm_sandbox import config
from dsm_sandbox.processes import Processes
from dsm_sandbox.settings import POLLING_INTERVAL_S, Conf, State

# Every host has these same CPUs, so that a few guests can make it busy on any machine.
CPUS = sorted(os.sched_getaffinity(0))[:2]
NICENESS = -20  # Of the guests.
HOOK = "etc/libvirt/hooks/qemu"
METERS = ["cpu", "memory.usage", "memory.available", "memory.resident"]


def addresses(state: State) -> dict[str, str]:
    """All of 127/8 is loopback, so each host has an address of its own and needs no bridge."""
    return {host.name: f"127.0.0.{n}" for n, host in enumerate(state.settings.hosts, start=11)}


def home(folder: Path, host: str) -> Path:
    return folder / "hosts" / host


def write_host(folder: Path, state: State, host: str) -> None:
    own, everyone, port = home(folder, host), addresses(state), Processes(folder).port
    address, key = everyone[host], folder / "etc" / "ssh-key"
    if not key.exists():
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    public_key = key.with_suffix(".pub").read_text()
    names = "".join(f"{each} {name}\n" for name, each in everyone.items())
    files = {
        "hosts": f"127.0.0.1 localhost controller\n{names}",
        "nova.conf": _nova(folder, state, host),
        "ceilometer.conf": _ceilometer(folder, state, host),
        "polling.yaml": json.dumps(
            {"sources": [{"name": "guests", "interval": POLLING_INTERVAL_S, "meters": METERS}]}
        ),
        "etc/libvirt/libvirtd.conf": f"""
            host_uuid = "{uuid.uuid5(uuid.NAMESPACE_DNS, host)}"
            auth_unix_ro = "none"
            auth_unix_rw = "none"
            unix_sock_rw_perms = "0700"
            unix_sock_ro_perms = "0700"
            keepalive_interval = -1
        """,
        "etc/libvirt/qemu.conf": f"""
            user = "root"
            group = "root"
            security_driver = "none"
            dynamic_ownership = 0
            remember_owner = 0
            namespaces = []
            cgroup_controllers = []
            migration_address = "{address}"
        """,
        # Linux may share the CPUs out by session, and each QEMU has its own.
        HOOK: f"""
            #!/bin/sh
            group=/proc/$(cat "/run/libvirt/qemu/$1.pid" 2>/dev/null)/autogroup
            if [ "$2" = started ] && [ -e "$group" ]; then echo {NICENESS} >"$group"; fi
        """,
        # Both kinds of migration go through ssh, so libvirtd needs no port of its own.
        "etc/ssh/sshd_config": f"""
            ListenAddress {address}:{port("ssh")}
            HostKey "{key}"
            AuthorizedKeysFile /etc/ssh/authorized_keys
            AuthenticationMethods publickey
            StrictModes no
            PidFile none
        """,
        "etc/ssh/ssh_config": f"""
            Port {port("ssh")}
            IdentityFile "{key}"
            UserKnownHostsFile /etc/ssh/known_hosts
        """,
        "etc/ssh/authorized_keys": public_key,
        "etc/ssh/known_hosts": f"* {public_key}",
    }
    for name, text in files.items():
        (own / name).parent.mkdir(parents=True, exist_ok=True)
        (own / name).write_text("".join(f"{line.strip()}\n" for line in text.strip().splitlines()))
    (own / HOOK).chmod(0o700)


def _nova(folder: Path, state: State, host: str) -> str:
    address = addresses(state)[host]
    compute: Conf = {
        "DEFAULT": {
            "host": host,
            "my_ip": address,
            "state_path": "/run/nova",
            "compute_driver": "libvirt.LibvirtDriver",
        },
        "compute": {"cpu_shared_set": ",".join(map(str, CPUS))},
        "database": {"connection": None},
        "api_database": {"connection": None},
        "oslo_concurrency": {"lock_path": "/run/nova/lock"},
        "libvirt": {
            "virt_type": "qemu",
            "cpu_mode": "none",
            "live_migration_scheme": "ssh",
            "live_migration_inbound_addr": address,
            "live_migration_permit_auto_converge": None,  # So that a move can fail to.
            "live_migration_monitor_interval": 1,
            "remote_filesystem_transport": "rsync",
            "mem_stats_period_seconds": POLLING_INTERVAL_S,
        },
        "nova_sys_admin": {
            "helper_command": f"privsep-helper --config-file '{home(folder, host)}/nova.conf'"
        },
        # It takes the guests' kernel for a disk with a bad partition table.
        "workarounds": {"disable_deep_image_inspection": True},
    }
    shared = config.common(folder, state), config.nova(folder, state)
    return config.render(*shared, compute, state.settings.nova_conf)


def _ceilometer(folder: Path, state: State, host: str) -> str:
    port = Processes(folder).port("ceilometer")
    agent: Conf = {
        "DEFAULT": {"host": host, "libvirt_type": "qemu"},
        "polling": {
            "cfg_file": home(folder, host) / "polling.yaml",
            "enable_notifications": False,
            "enable_prometheus_exporter": True,
            "prometheus_listen_addresses": f"{addresses(state)[host]}:{port}",
        },
        "service_credentials": config.account(state, "nova"),
    }
    return config.render(config.common(folder, state), agent)
