"""What a sandbox is made of, and where its parts listen."""

from pathlib import Path
from typing import Any

import msgspec

from dsm.atomic import write_atomically
from dsm_sandbox.processes import LOOPBACK, SandboxError

#: Section, then option. A list repeats the option, and None removes it.
Conf = dict[str, dict[str, Any]]

#: Service type in the catalog, then the process that serves it and its path.
CATALOG = {
    "identity": ("keystone", "/v3"),
    "placement": ("placement", ""),
    "image": ("glance", ""),
    "network": ("neutron", ""),
    "compute": ("nova", "/v2.1"),
    "infra-optim": ("watcher-api", ""),
}
#: Between the polls of a real Ceilometer, and between the samples that audits take of them.
POLLING_INTERVAL_S, AUDIT_INTERVAL_S = 5, 15


class Host(msgspec.Struct, frozen=True):
    """A hypervisor. On libvirt, it has two of this machine's CPUs and all its memory."""

    name: str
    cpus: int = 16
    memory_mb: int = 65536
    disk_gb: int = 1000


def like_hosts(count: int, **size: int) -> list[Host]:
    """Return compute-1, compute-2 and so on, all of one size."""
    return [Host(f"compute-{number}", **size) for number in range(1, count + 1)]


class Settings(msgspec.Struct, kw_only=True):
    """The choices that a sandbox starts with."""

    hosts: list[Host] = msgspec.field(default_factory=lambda: like_hosts(4))
    dsm: bool = True  # False leaves Nova's scheduler as it comes.
    watcher: bool = True
    prometheus: bool = False
    sample_interval_s: int = 5  # Between Prometheus's samples, scraped or backfilled.
    rabbitmq: bool = False
    mariadb: bool = False
    libvirt: bool = False  # See `on_libvirt`.
    scheduler_workers: int = 1
    eventlet: bool = False  # For the scheduler.
    nova_conf: Conf = {}
    watcher_conf: Conf = {}

    @classmethod
    def on_libvirt(cls, hosts: int = 3, **choices: Any) -> "Settings":
        real: dict[str, Any] = {
            "libvirt": True,
            "prometheus": True,
            "rabbitmq": True,
            "sample_interval_s": 1,
        }
        return cls(hosts=like_hosts(hosts), **real | choices)


class State(msgspec.Struct):
    """All that another process needs in order to use a sandbox."""

    settings: Settings
    password: str
    ports: dict[str, int]
    transport_url: str = ""
    prometheus_url: str = ""
    history_start: float | None = None  # Of what Prometheus was last backfilled with.

    @classmethod
    def read(cls, folder: Path) -> "State":
        try:
            return msgspec.json.decode((folder / "sandbox.json").read_bytes(), type=cls)
        except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
            raise SandboxError(f"{folder} holds no sandbox. Run `dsm sandbox up`.") from None

    def write(self, folder: Path) -> None:
        write_atomically(folder / "sandbox.json", msgspec.json.encode(self))

    def url(self, service_type: str) -> str:
        process, path = CATALOG[service_type]
        return f"http://{LOOPBACK}:{self.ports[process]}{path}"

    def credentials(self, user: str = "admin", project: str = "admin") -> dict[str, Any]:
        return {
            "auth_url": self.url("identity"),
            "username": user,
            "password": self.password,
            "project_name": project,
            "user_domain_name": "Default",
            "project_domain_name": "Default",
        }
