"""The node's Docker daemon, seen as the containers that DSM made and the room that is left."""

import collections
import contextlib
import functools
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import docker
import msgspec
from docker.errors import DockerException, NotFound
from docker.utils import version_gte

from dsm.core.errors import Unavailable
from dsm.core.model.resources import ROUNDING
from dsm_docker.channel import ANSWER_S, Body
from dsm_docker.node.folder import Folder
from dsm_docker.records import ContainerRequest, Id, NodeRefusal, NoRoom

LABEL = "dsm.request"
MB = 2**20
# Docker cannot change a limit given as `--cpus` into a quota, so it is a quota from the start.
CPU_PERIOD_US = 100_000


class Managed(NamedTuple):
    """A container that DSM created, as `docker inspect` last showed it."""

    request: ContainerRequest
    details: dict[str, Any]

    @property
    def docker_id(self) -> str:
        return self.details["Id"]

    @property
    def status(self) -> str:
        return self.details["State"]["Status"]

    @property
    def size(self) -> tuple[float, int]:
        return _size(self.details["HostConfig"])

    @property
    def hard_memory_mb(self) -> int:
        return self.details["HostConfig"]["Memory"] // MB


class Engine:
    def __init__(self, url: str, share: tuple[float, int] | None, allows_privileged: bool) -> None:
        """`share` is the node's CPUs and MB, if it is less than the whole machine."""
        try:
            self.api = docker.APIClient(url, timeout=ANSWER_S, max_pool_size=1000)
            self.info = self.api.info()
        except DockerException as error:
            raise Unavailable(f"Docker did not answer at {url}: {error}") from None
        machine: tuple[float, int] = self.info["NCPU"], self.info["MemTotal"] // MB
        self.cpus, self.memory_mb = share or machine
        self.is_whole_machine, self.allows_privileged = share is None, allows_privileged
        self.docker_root = Path(self.info["DockerRootDir"])
        # On Docker's own file system, so that what arrives can be renamed into place.
        self.home = self.docker_root / "dsm"
        self.locks: dict[str, threading.RLock] = collections.defaultdict(threading.RLock)
        self._accounts = threading.Lock()
        self._image_label = functools.lru_cache(1024)(self._read_image_label)

    def folder(self, id: str) -> Folder:
        return Folder(self.home / id)

    def managed(self) -> dict[str, Managed]:
        listed = self.api.containers(all=True, filters={"label": LABEL})
        found = (self.inspect(entry["Id"]) for entry in listed)
        return {container.request.id: container for container in found if container}

    def inspect(self, docker_id: str) -> Managed | None:
        try:
            details = self.api.inspect_container(docker_id)
            label = details["Config"]["Labels"].get(LABEL, "")
            request = msgspec.json.decode(label, type=ContainerRequest)
        except (NotFound, msgspec.DecodeError):
            return None
        # `docker commit` copies labels to the image, and so to containers that are not DSM's.
        return None if label == self._image_label(details["Image"]) else Managed(request, details)

    @contextlib.contextmanager
    def holding(self, id: str) -> Iterator[Managed]:
        """The container, for one operation at a time, and none while a move is unsettled."""
        if self.folder(id).moving():
            raise NodeRefusal("it is being moved; try again when the agents of both nodes are done")
        with self.locks[id]:
            if self.folder(id).moving() or (container := self.managed().get(id)) is None:
                raise NodeRefusal("it has just been moved or removed")
            yield container

    def create(self, request: ContainerRequest, config: dict[str, Any]) -> str:
        if config["HostConfig"]["Privileged"] and not self.allows_privileged:
            raise NodeRefusal("the node's agent was started without --allow-privileged")
        config = with_addresses(config, request, self.api.api_version)
        with self._room_for(request.id, *_size(config["HostConfig"])):
            return self.api.create_container_from_config(config, request.name)["Id"]

    def resize(self, container: Managed, cpus: float, memory_mb: int, hard: bool) -> None:
        """Unless it is `hard`, only the reservation falls, and the container may outgrow that."""
        limit_mb = memory_mb if hard else max(container.request.memory_mb, container.hard_memory_mb)
        with self._room_for(container.request.id, cpus, memory_mb):
            self.api.update_container(
                container.docker_id,
                cpu_quota=_quota_us(cpus),
                mem_limit=limit_mb * MB,
                mem_reservation=memory_mb * MB,
            )

    def remove(self, id: Id) -> None:
        with self.holding(id) as container:
            self.api.remove_container(container.docker_id, force=True, v=True)
            self.folder(id).remove()

    def has_image(self, image: str) -> bool:
        try:
            return bool(self.api.inspect_image(image))
        except NotFound:
            return False

    def load_image(self, tag: str | None, body: Body) -> None:
        lines = list(self.api.load_image(body, quiet=True))
        loaded = [line["stream"] for line in lines if "Loaded image" in line.get("stream", "")]
        if not loaded or "error" in lines[-1]:
            cause = lines[-1].get("error") if lines else "it is empty"
            raise NodeRefusal(f"the image is not an archive from `docker save`: {cause}")
        if tag:
            self.api.tag(loaded[0].split()[-1], tag)

    @contextlib.contextmanager
    def _room_for(self, id: str, cpus: float, memory_mb: int) -> Iterator[None]:
        with self._accounts:
            sizes = {other: container.size for other, container in self.managed().items()}
            own_cpus, own_mb = sizes.pop(id, (0, 0))
            free_cpus = self.cpus - sum(cpus for cpus, _ in sizes.values())
            free_mb = self.memory_mb - sum(mb for _, mb in sizes.values())
            if cpus > max(free_cpus, own_cpus) + ROUNDING or memory_mb > max(free_mb, own_mb):
                raise NoRoom(f"the node has only {free_cpus:g} CPUs and {free_mb:.0f} MB left")
            yield

    def _read_image_label(self, image: str) -> str | None:
        with contextlib.suppress(NotFound):
            config = self.api.inspect_image(image).get("Config") or {}
            return (config.get("Labels") or {}).get(LABEL)
        return None


def new_config(request: ContainerRequest) -> dict[str, Any]:
    return {
        "Image": request.image,
        "Cmd": list(request.command) or None,
        "Hostname": request.name,
        "Labels": {LABEL: msgspec.json.encode(request).decode()},
        "HostConfig": {
            "NetworkMode": request.network,
            "Privileged": request.privileged,
            "CpuPeriod": CPU_PERIOD_US,
            "CpuQuota": _quota_us(request.cpus),
            "Memory": request.memory_mb * MB,
            "MemoryReservation": 0,
            # Memory and swap together, so swap can catch a rise past a lowered hard limit.
            "MemorySwap": request.memory_mb * MB,
        },
    }


def same_config(container: Managed) -> dict[str, Any]:
    details = container.details
    return {
        **details["Config"],
        "Image": details["Image"],  # By id, since a tag may mean another image on another node.
        "HostConfig": details["HostConfig"],
    }


def with_addresses(
    config: dict[str, Any], request: ContainerRequest, api_version: str
) -> dict[str, Any]:
    """As this daemon takes them, which for a moved container may not be as its last one did."""
    config = {key: value for key, value in config.items() if key != "MacAddress"}
    if request.address:
        endpoint: dict[str, Any] = {"IPAMConfig": {"IPv4Address": request.address}}
        # An older daemon ignores an endpoint's MAC, and Docker 29 refuses the container's.
        (endpoint if version_gte(api_version, "1.44") else config)["MacAddress"] = request.mac
        config["NetworkingConfig"] = {"EndpointsConfig": {request.network: endpoint}}
    return config


def _quota_us(cpus: float) -> int:
    return round(cpus * CPU_PERIOD_US)


def _size(host_config: dict[str, Any]) -> tuple[float, int]:
    """The CPUs and MB that a container counts for."""
    period_us = host_config["CpuPeriod"] or CPU_PERIOD_US
    memory = host_config["MemoryReservation"] or host_config["Memory"]
    return max(host_config["CpuQuota"], 0) / period_us, memory // MB
