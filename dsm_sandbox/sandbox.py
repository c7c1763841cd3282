"""A local OpenStack: the real control plane on loopback, with simulated or real hypervisors."""

import importlib.util
import re
import secrets
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from dsm_sandbox import cleanup, config, metrics
from dsm_sandbox.cloud import IMAGE, Cloud
from dsm_sandbox.libvirt import image
from dsm_sandbox.libvirt.hosts import LibvirtHosts, check_machine
from dsm_sandbox.mariadb import MariaDB
from dsm_sandbox.processes import LOOPBACK, Processes, SandboxError, free_port
from dsm_sandbox.prometheus import Prometheus
from dsm_sandbox.rabbitmq import RabbitMQ
from dsm_sandbox.settings import AUDIT_INTERVAL_S, CATALOG, Host, Settings, State
from dsm_sandbox.world import Fault, World

OPENSTACK = ("placement", "glance", "neutron", "keystone", "nova", "nova-scheduler")
WATCHER = ("watcher-api", "watcher-decision-engine", "watcher-applier")
RPC_SERVICES = ("nova-scheduler", "watcher-decision-engine", "watcher-applier")
EXTERNAL = ("rabbitmq", "prometheus", "mariadb")


class Sandbox:
    """A running sandbox. `Sandbox(folder)` attaches to one, and `Sandbox.up()` starts one."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder).resolve()
        self.processes = Processes(self.folder)
        self.world = World(self.folder)
        self.cloud = Cloud(self.state)
        self.libvirt = LibvirtHosts(self.folder, self.cloud)

    @property
    def state(self) -> State:
        return State.read(self.folder)

    @property
    def prometheus(self) -> Prometheus:
        return Prometheus(self.folder, scrape_interval_s=self.state.settings.sample_interval_s)

    @property
    def rabbitmq(self) -> RabbitMQ:
        return RabbitMQ(self.folder)

    @property
    def mariadb(self) -> MariaDB:
        return MariaDB(self.folder, self.state.password, config.DATABASES)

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
        """Start a sandbox that ends with the calling process, or `processes.detach()` it.

        `progress` is given the name of each service as it becomes ready.
        """
        settings = settings or Settings()
        for package in ("cheroot", "glance", "keystone", "neutron", "nova", "placement", "watcher"):
            if not importlib.util.find_spec(package):
                raise SandboxError(
                    f"The sandbox needs {package}. Install DSM with its `sandbox` extra."
                )
        if settings.libvirt:
            check_machine()
        if re.search(r"[$%?#\n]", path := str((folder or Path(tempfile.gettempdir())).resolve())):
            raise SandboxError(f"OpenStack's settings cannot name {path}. Avoid $, %, ? and #.")
        folder = _claim(folder) if folder else Path(tempfile.mkdtemp(prefix="dsm-sandbox-"))
        ports = {name: free_port() for name in ("bus", *(name for name, _ in CATALOG.values()))}
        State(settings, secrets.token_hex(16), ports).write(folder)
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
        self.processes.detach()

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
        self._check_names(names)
        for name in names:
            if name in EXTERNAL:
                getattr(self, name).start()
                progress(name)
            elif not self.processes.find(name):
                (self.libvirt.boot if name in self._real_hosts() else self._launch)(name)
        self.processes.wait_ready([name for name in names if name not in EXTERNAL], progress)

    def restart(self, *names: str) -> None:
        """Kill services and start them again, with the code and settings of this moment."""
        self._check_names(names)
        if "bus" in names:  # Its clients do not reconnect.
            names = (*self._servers(), *self._services())
        self.stop(*names)
        config.write_all(self.folder, self.state)
        self.start(*names)

    def configure(self, **changes: Any) -> None:
        """Replace `dsm`, `scheduler_workers`, `eventlet`, `nova_conf` or `watcher_conf`.

        This restarts the scheduler, or Watcher's decision engine and applier, if it concerns them.
        For an option of Nova's API or computes, restart `nova` as well.
        """
        before = self.state.settings
        changed = {name for name, value in changes.items() if getattr(before, name) != value}
        if not changed:
            return
        names = ["nova-scheduler"] if changed - {"watcher_conf"} else []
        self._update(**changes)
        try:
            self.restart(*names, *(WATCHER[1:] if "watcher_conf" in changed else ()))
        except SandboxError:
            # So that the next start can succeed.
            self._update(**{name: getattr(before, name) for name in changed})
            config.write_all(self.folder, self.state)
            raise

    def set_hosts(self, hosts: Sequence[Host]) -> None:
        """Add, remove and resize hosts. Those that go or change must be empty."""
        before = self.state.settings.hosts
        if list(hosts) == before:
            return
        if self.state.settings.libvirt:
            raise SandboxError("A sandbox on libvirt keeps the hosts that it started with.")
        self._sync_hosts([host for host in before if host in hosts])
        services = self.cloud.services()
        for host in set(before) - set(hosts):
            self.cloud.compute.delete(f"/os-services/{services[host.name]['id']}")
        self._sync_hosts(hosts)
        self._set_targets()

    def fail_host(self, name: str) -> None:
        """Take a host down: Nova reports it down, its samples stop and its migrations fail."""
        self.world.inject(Fault.HOST_DOWN, name)
        self.stop(*{name}.intersection(self._real_hosts()))
        self.cloud.set_service(name, forced_down=True)

    def recover_host(self, name: str) -> None:
        self.world.repair(Fault.HOST_DOWN, name)
        self.start(*{name}.intersection(self._real_hosts()))
        self.cloud.set_service(name, forced_down=False)

    def set_load(self, subject: str, cpu: float, memory: float, cache: float = 0) -> None:
        """Give a server a steady load, whether its guest is real or simulated."""
        machine = self.libvirt if self.state.settings.libvirt else self.world
        machine.set_load(subject, cpu, memory, cache)

    def cpu_shares(self, seconds: int = 2 * AUDIT_INTERVAL_S) -> dict[str, float]:
        """How busy each host is. For real ones, that takes a measurement over the next seconds."""
        if not self.state.settings.libvirt:
            use = self.world.usage(np.array([time.time()])).hosts
            return {
                host.name: float(use[host.name][0, 0]) / host.cpus for host in self.world.hosts()
            }
        time.sleep(seconds)
        idle = f"rate(node_cpu_seconds_total{{mode='idle'}}[{seconds}s])"
        return self.prometheus.query(f"clamp_min(1 - avg by (fqdn) ({idle}), 0)", "fqdn")

    def publish_history(self, seconds: float = 3 * 3600) -> None:
        """Make a real Prometheus hold the loads' history, and return once it scrapes again."""
        state = self.state
        if not state.settings.prometheus or state.settings.libvirt:
            return
        now, interval_s = time.time(), state.settings.sample_interval_s
        state.history_start = now - seconds
        state.write(self.folder)
        self.stop("exporter")
        times = np.arange(state.history_start, now, interval_s)
        self.prometheus.backfill(metrics.history(self.world, times))
        self.start("exporter")
        is_scraping = "min(sum_over_time(up{job=~'node|ceilometer'}[1h])) >= 3"
        self.processes.wait_until("prometheus", lambda: self.prometheus.query(is_scraping))

    def reset(self) -> None:
        """Start what was stopped, and remove all servers, audits, loads, faults and the like."""
        self.start(*self._servers(), *self._services())
        for fault in Fault:
            self.world.repair(fault)
        if self.state.settings.watcher:
            if cleanup.live_audits(self.cloud):
                # Cancelling an audit would not keep a run that is under way from starting a plan.
                self.stop("watcher-decision-engine")
            cleanup.clear_watcher(self.cloud)
            self.start("watcher-decision-engine")
        cleanup.restore_services(self.cloud)
        cleanup.clear_servers(self.cloud)
        cleanup.clear_nova(self.cloud)
        cleanup.restore_providers(self.cloud, self.state.settings.libvirt)
        self.world.reset()

    def _check_names(self, names: Sequence[str]) -> None:
        known = [*self._servers(), *self._services()]
        if unknown := set(names) - set(known):
            raise SandboxError(f"{min(unknown)} is not one of the services: {', '.join(known)}.")

    def _servers(self) -> list[str]:
        """What OpenStack runs on."""
        settings = self.state.settings
        wanted = {
            "bus": not settings.rabbitmq,
            "exporter": settings.prometheus and not settings.libvirt,
            **{name: getattr(settings, name) for name in EXTERNAL},
        }
        return [name for name in wanted if wanted[name]]

    def _services(self) -> list[str]:
        return [*OPENSTACK, *(WATCHER if self.state.settings.watcher else ()), *self._real_hosts()]

    def _real_hosts(self) -> list[str]:
        settings = self.state.settings
        return [host.name for host in settings.hosts if settings.libvirt]

    def _start_all(self, progress: Callable[[str], object]) -> None:
        self.processes.guard(remove_folder=True)
        self.world.create()
        config.create_databases(self.folder)
        state = self.state
        bus = f"dsmsandbox://bus:{state.password}@{LOOPBACK}:{state.ports['bus']}/"
        state.transport_url = self.rabbitmq.url if state.settings.rabbitmq else bus
        state.prometheus_url = self.prometheus.url if state.settings.prometheus else ""
        state.write(self.folder)
        config.write_all(self.folder, state)
        self._set_targets()
        self.start(*self._servers(), progress=progress)
        self.start(*self._services(), progress=progress)
        self.cloud.furnish()
        if state.settings.libvirt:
            image.upload(self.cloud)
        else:
            self.cloud.upload(IMAGE, bytes(1024))
        config.write_tempest(self.folder, state, self.cloud.image_id)

    def _launch(self, name: str) -> None:
        module, *arguments = ["rpc", name] if name in RPC_SERVICES else [name.replace("-", "_")]
        threads = str(not (name == "nova-scheduler" and self.state.settings.eventlet))
        env = {
            "OS_NOVA_DISABLE_EVENTLET_PATCHING": threads,
            "OS_WATCHER_DISABLE_EVENTLET_PATCHING": threads,
            "OPENBLAS_NUM_THREADS": "1",
        }
        command = [sys.executable, "-m", f"dsm_sandbox.services.{module}", *arguments]
        self.processes.start(name, command, env)

    def _set_targets(self) -> None:
        if self.state.settings.libvirt:
            self.libvirt.set_targets(self.prometheus)
        elif self.state.settings.prometheus:
            exporter = f"{LOOPBACK}:{self.processes.port('exporter')}"
            names = [metrics.CEILOMETER, *(host.name for host in self.world.hosts())]
            labels = [{"__metrics_path__": f"/{n}", **metrics.target_labels(n)} for n in names]
            self.prometheus.scrape("sandbox", *((exporter, each) for each in labels))

    def _update(self, **changes: Any) -> None:
        state = self.state
        state.settings = msgspec.structs.replace(state.settings, **changes)
        state.write(self.folder)

    def _sync_hosts(self, hosts: Sequence[Host]) -> None:
        self._update(hosts=list(hosts))
        self.cloud.discover_hosts()


def _claim(folder: Path) -> Path:
    """Return an empty folder that only its owner can read. `down` will delete it."""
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
