"""The node's agent: it measures, answers calls and settles interrupted moves."""

import asyncio
import fcntl
import re
import threading
import time
from collections.abc import Callable
from pathlib import Path

from oslo_log import log

from dsm.core.errors import InvalidInput
from dsm.core.model.records import Migration
from dsm_docker import history
from dsm_docker.channel import Key, in_words
from dsm_docker.node import checkpoint, networks, server
from dsm_docker.node.arrival import Arrivals
from dsm_docker.node.departure import Departures
from dsm_docker.node.engine import LABEL, Engine, Managed, new_config
from dsm_docker.node.folder import load
from dsm_docker.node.meter import Meter
from dsm_docker.records import ContainerRequest, ContainerStatus, Id, NodeRefusal, NodeReport

LOG = log.getLogger(__name__)


class Agent:
    def __init__(self, name: str, engine: Engine, interval: float, key: Key) -> None:
        self._name, self._engine, self._key = name, engine, key
        self._meter = Meter(engine, interval)
        self._departures, self._arrivals = Departures(engine, key), Arrivals(engine)
        flags = re.search(r"^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.M)
        self._cpu_features = frozenset(flags[1].split() if flags else ())

    def serve(self, address: str) -> None:
        engine, arrivals = self._engine, self._arrivals
        calls: list[Callable[..., object]] = [
            *(self.report, self.create, self.start, self.resize),
            *(self._departures.migrate, self._departures.send_image),
            *(engine.remove, engine.has_image, engine.load_image),
            *(arrivals.prepare, arrivals.receive, arrivals.restore),
            *(arrivals.settle, arrivals.release),
        ]
        try:
            engine.home.mkdir(0o700, exist_ok=True)
            lock = (engine.home / "lock").open("w")
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            raise InvalidInput(
                f"Cannot take {engine.home} ({error.strerror}). Run one agent for each Docker "
                "daemon, on its machine, as root."
            ) from None
        with lock, server.listen(address) as listener:
            _repeat("sample", self._meter.sample, self._meter.interval)
            _repeat("tidy up", self._tidy_up, self._meter.interval)
            LOG.info("%s listens on %s.", self._name, address)
            asyncio.run(server.serve(listener, self._key, calls))

    def report(self, history_s: float) -> NodeReport:
        engine, now = self._engine, time.time()
        since = now - max(history_s, 10 * self._meter.interval)
        return NodeReport(
            name=self._name,
            time=now,
            interval=self._meter.interval,
            cpus=engine.cpus,
            memory_mb=engine.memory_mb,
            allows_privileged=engine.allows_privileged,
            cpu_features=self._cpu_features,
            networks=networks.describe(engine),
            containers=[self._describe(one, since) for one in engine.managed().values()],
            samples=history.read(self._meter.samples, since),
        )

    def create(self, request: ContainerRequest, image: str) -> None:
        self._engine.create(request, new_config(request) | {"Image": image})

    def start(self, id: Id) -> None:
        with self._engine.holding(id) as container:
            self._engine.api.start(container.docker_id)

    def resize(self, id: Id, cpus: float, memory_mb: int, hard: bool) -> None:
        with self._engine.holding(id) as container:
            # The plan is a few seconds old, and cgroup v2 kills what no longer fits.
            if memory_mb < container.size[1]:
                counters = self._meter.read(container)
                if counters and counters.memory_mb >= memory_mb:
                    raise NodeRefusal(f"it now uses {counters.memory_mb:.0f} MB")
            self._engine.resize(container, cpus, memory_mb, hard)

    def _describe(self, container: Managed, since: float) -> ContainerStatus:
        request, details = container
        folder = self._engine.folder(request.id)
        endpoint = details["NetworkSettings"]["Networks"].get(request.network, {})
        return ContainerStatus(
            request=request,
            state=folder.moving() or container.status,
            cpus=container.size[0],
            memory_mb=container.size[1],
            hard_memory_mb=container.hard_memory_mb,
            address=request.address or endpoint.get("IPAddress") or None,
            why_fixed=checkpoint.why_fixed(self._engine, container),
            last_move=load(folder.last_move, Migration),
            samples=history.read(folder.samples, since),
        )

    def _tidy_up(self, _time: float) -> None:
        """Settle interrupted moves, and forget containers that were removed with Docker."""
        engine = self._engine
        listed = engine.api.containers(all=True, filters={"label": LABEL})
        labels = " ".join(entry["Labels"][LABEL] for entry in listed)
        for id in [path.name for path in engine.home.iterdir() if path.is_dir()]:
            folder = engine.folder(id)
            if (id in labels and not folder.moving()) or not engine.locks[id].acquire(False):
                continue  # All is well, or a call is at work on it.
            try:
                self._departures.settle_interrupted(id)
                self._arrivals.drop_abandoned(id)
                if not folder.moving() and id not in engine.managed():
                    folder.remove()
            except Exception as error:
                LOG.warning("The move of %s is not settled yet: %s", id, in_words(error))
            finally:
                engine.locks[id].release()


def _repeat(what: str, task: Callable[[float], None], every_s: float) -> None:
    def loop() -> None:
        while True:
            try:
                task(time.time() // every_s * every_s)
            except Exception as error:
                LOG.warning("Could not %s: %s", what, in_words(error))
            time.sleep(every_s - time.time() % every_s)

    threading.Thread(target=loop, daemon=True).start()
