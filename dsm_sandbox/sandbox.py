"""A local OpenStack: the real control plane on loopback, with simulated hypervisors."""

import contextlib
import importlib.util
import secrets
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from dsm_sandbox import cleanup, config
from dsm_sandbox.cloud import Cloud
from dsm_sandbox.processes import LOOPBACK, Processes, SandboxError, free_port
from dsm_sandbox.settings import CATALOG, Host, Settings, State
from dsm_sandbox.world import Fault, World

OPENSTACK = ("placement", "glance", "neutron", "keystone", "nova", "nova-scheduler")
WATCHER = ("watcher-api", "watcher-decision-engine", "watcher-applier")
RPC_SERVICES = ("nova-scheduler", "watcher-decision-engine", "watcher-applier")


class Sandbox:
    """A running sandbox. `Sandbox(folder)` attaches to one, and `Sandbox.up()` starts one."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder).resolve()
        self.processes = Processes(self.folder)
        self.world = World(self.folder)
        self.cloud = Cloud(self.state)

    @property
    def state(self) -> State:
        return State.read(self.folder)

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point `dsm sandbox` and OpenStack's clients at this sandbox."""
        return {
            "DSM_SANDBOX": str(self.folder),
            "OS_CLIENT_CONFIG_FILE": str(self.folder / "clouds.yaml"),
            "OS_CLOUD": "dsm-sandbox",
        }

    @classmethod
    def up(
        cls,
        settings: Settings | None = None,
        folder: Path | None = None,
        progress: Callable[[str], object] = lambda name: None,
    ) -> "Sandbox":
        """Start a sandbox that ends with the calling process, unless `processes.detach()` is called.

        `progress` is given the name of each service as it becomes ready.
        """
        for package in ("cheroot", "glance", "keystone", "neutron", "nova", "placement", "watcher"):
            if not importlib.util.find_spec(package):
                raise SandboxError(
                    f"The sandbox needs {package}. Install 'openstack-dsm[sandbox]'."
                )
        folder = _claim(folder) if folder else Path(tempfile.mkdtemp(prefix="dsm-sandbox-"))
        ports = {name: free_port() for name in ("bus", *(name for name, _ in CATALOG.values()))}
        State(settings or Settings(), secrets.token_hex(16), ports).write(folder)
        sandbox = cls(folder)
        try:
            sandbox._start_all(progress)
        except BaseException:
            sandbox.down()
            raise
        return sandbox

    def down(self) -> None:
        """Stop every process and delete the state folder."""
        self.processes.stop_all()
        shutil.rmtree(self.folder)

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *_: object) -> None:
        self.down()

    def stop(self, *names: str) -> None:
        """Kill services, as a crash would."""
        for name in names:
            self.processes.stop(name)

    def start(self, *names: str, progress: Callable[[str], object] = lambda name: None) -> None:
        """Start those of the services that are not running, and wait until all are ready."""
        eventlet = self.state.settings.eventlet
        for name in names:
            if not self.processes.find(name):
                module = ["rpc", name] if name in RPC_SERVICES else [name.replace("-", "_")]
                threads = str(not (eventlet and name == "nova-scheduler"))
                env = {
                    "OS_NOVA_DISABLE_EVENTLET_PATCHING": threads,
                    "OS_WATCHER_DISABLE_EVENTLET_PATCHING": threads,
                    "OPENBLAS_NUM_THREADS": "1",
                }
                command = [sys.executable, "-m", f"dsm_sandbox.services.{module[0]}", *module[1:]]
                self.processes.start(name, command, env)
        self.processes.wait_ready(names, progress)

    def restart(self, *names: str) -> None:
        """Kill services and start them again, with the code and settings of this moment."""
        self.stop(*names)
        config.write_all(self.folder, self.state)
        self.start(*names)

    def configure(self, **changes: Any) -> None:
        """Replace `dsm`, `scheduler_workers`, `eventlet`, `nova_conf` or `watcher_conf`.

        This restarts the scheduler, or Watcher's decision engine and applier, if it concerns them.
        For an option of Nova's API or computes, restart `nova` as well.
        """
        before = self.state.settings
        self._update(**changes)
        changed = {name for name, value in changes.items() if getattr(before, name) != value}
        names = ["nova-scheduler"] if changed - {"watcher_conf"} else []
        self.restart(*names, *(WATCHER[1:] if "watcher_conf" in changed else ()))

    def set_hosts(self, hosts: Sequence[Host]) -> None:
        """Add, remove and resize hosts. Those that go or change must be empty."""
        before = self.state.settings.hosts
        if list(hosts) == before:
            return
        self._sync_hosts([host for host in before if host in hosts])
        services = self.cloud.services()
        for host in set(before) - set(hosts):
            self.cloud.compute.delete(f"/os-services/{services[host.name]['id']}")
        self._sync_hosts(hosts)

    def fail_host(self, name: str) -> None:
        """Take a host down: Nova reports it down, its samples stop and its migrations fail."""
        self.world.inject(Fault.HOST_DOWN, name)
        self.cloud.set_service(name, forced_down=True)

    def recover_host(self, name: str) -> None:
        self.world.repair(Fault.HOST_DOWN, name)
        self.cloud.set_service(name, forced_down=False)

    def publish_history(self) -> None:
        pass

    def reset(self) -> None:
        """Start what was stopped, and remove all servers, audits, loads, faults and the like."""
        self.start(*self._services())
        for fault in Fault:
            self.world.repair(fault)
        if self.state.settings.watcher:
            cleanup.clear_watcher(self.cloud)
        cleanup.restore_services(self.cloud)
        cleanup.clear_servers(self.cloud)
        cleanup.clear_nova(self.cloud)
        cleanup.restore_providers(self.cloud)
        self.world.reset()

    def _services(self) -> list[str]:
        return [*OPENSTACK, *(WATCHER if self.state.settings.watcher else ())]

    def _start_all(self, progress: Callable[[str], object]) -> None:
        self.processes.guard()
        self.world.create()
        (self.folder / "db").mkdir()
        for name in config.DATABASES:
            with contextlib.closing(sqlite3.connect(self.folder / "db" / f"{name}.sqlite")) as file:
                file.execute("PRAGMA journal_mode = WAL")
        state = self.state
        self.start("bus")
        state.transport_url = f"dsmsandbox://bus:{state.password}@{LOOPBACK}:{state.ports['bus']}/"
        state.write(self.folder)
        config.write_all(self.folder, state)
        self.start(*self._services(), progress=progress)
        self.cloud.furnish()

    def _update(self, **changes: Any) -> None:
        state = self.state
        state.settings = msgspec.structs.replace(state.settings, **changes)
        state.write(self.folder)

    def _sync_hosts(self, hosts: Sequence[Host]) -> None:
        self._update(hosts=list(hosts))
        self.cloud.session.post(f"http://{LOOPBACK}:{self.state.ports['nova']}/sandbox/sync-hosts")


def _claim(folder: Path) -> Path:
    """Return an empty folder that only its owner can read. `down` deletes it, so it must be ours."""
    if (folder / "sandbox.json").exists():
        old = Sandbox(folder)
        if any(map(old.processes.find, old.processes.names())):
            raise SandboxError(
                f"A sandbox is running in {folder}. Stop it with `dsm sandbox down`."
            )
        old.down()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise SandboxError(f"{folder} holds other files. Name an empty or new folder.")
        folder.chmod(0o700)
    except OSError as error:
        raise SandboxError(f"Cannot keep a sandbox in {folder}: {error.strerror}.") from None
    return folder
