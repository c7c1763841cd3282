"""Stopping a container's time and starting it again, with Docker and CRIU."""

import contextlib
import re
import shutil
import subprocess
import uuid
from pathlib import Path
from typing import Any, Literal

from dsm.core.reasons import Container, Reason
from dsm_docker.node.engine import Engine, Managed
from dsm_docker.records import NodeRefusal

NAME = "dsm"
Part = Literal["files", "memory"]


def lacking(engine: Engine) -> str | None:
    """What this node lacks to send or receive a container."""
    checks = {
        "dockerd with --experimental": not engine.info["ExperimentalBuild"],
        "overlay2 storage driver": engine.info["Driver"] != "overlay2",
        "CRIU": not shutil.which("criu"),
        "arping": not shutil.which("arping"),
    }
    return next((need for need, missing in checks.items() if missing), None)


def why_fixed(engine: Engine, container: Managed) -> Reason | None:
    request, details = container
    if details["Mounts"]:
        return Container.LOCAL_VOLUME(path=details["Mounts"][0]["Destination"])
    if set(details["NetworkSettings"]["Networks"]) != {request.network}:
        return Container.NETWORKS_CHANGED()
    if request.network != "none" and request.address is None:
        return Container.LOCAL_ADDRESS(network=request.network)
    return Container.NODE_LACKS(need=need) if (need := lacking(engine)) else None


def location(engine: Engine, container: Managed, part: Part) -> Path:
    if part == "files":
        return Path(container.details["GraphDriver"]["Data"]["UpperDir"])
    return engine.docker_root / "containers" / container.docker_id / "checkpoints" / NAME


def take(engine: Engine, container: Managed) -> None:
    """Freeze it and write out its memory. It stays frozen, so going back needs no restore."""
    engine.api.pause(container.docker_id)
    # A frozen container's kernel would go on claiming the address.
    _in_its_network(engine, container, "ip", "link", "set", "eth0", "arp", "off")
    if failure := _post(engine, container, "checkpoints", json={"CheckpointID": NAME}):
        raise NodeRefusal(f"it cannot be checkpointed: {failure}")


def restore(engine: Engine, container: Managed) -> None:
    # Docker fails with "already exists" on a checkpoint that it has lately seen byte for byte.
    with contextlib.suppress(FileNotFoundError):
        (location(engine, container, "memory") / uuid.uuid4().hex).touch()
    if failure := _post(engine, container, "start", params={"checkpoint": NAME}):
        raise NodeRefusal(f"it could not be restored: {failure}")


def resume(engine: Engine, container: Managed) -> None:
    """Undo `take`, from wherever it had come to."""
    if container.status == "paused":
        engine.api.unpause(container.docker_id)
    elif container.status == "exited" and location(engine, container, "memory").exists():
        # It did not end by itself: the node or its daemon went down while it was frozen.
        try:
            restore(engine, container)
        except NodeRefusal:
            engine.api.start(container.docker_id)
    _in_its_network(engine, container, "ip", "link", "set", "eth0", "arp", "on")
    announce(engine, container)


def announce(engine: Engine, container: Managed) -> None:
    """Tell switches and neighbours that the address is here."""
    _in_its_network(engine, container, "arping", "-Uqc1", "-Ieth0", str(container.request.address))


def discard(engine: Engine, container: Managed) -> None:
    shutil.rmtree(location(engine, container, "memory"), ignore_errors=True)


def _in_its_network(engine: Engine, container: Managed, *command: str) -> None:
    # Asked for afresh, since an old process id may be another's by now.
    pid = engine.api.inspect_container(container.docker_id)["State"]["Pid"]
    if pid and container.request.address:
        # A failure goes to the agent's log, and must not keep a move from being settled.
        subprocess.run(["nsenter", f"--net=/proc/{pid}/ns/net", *command], check=False)


def _post(engine: Engine, container: Managed, path: str, **request: Any) -> str | None:
    """Docker's client library has no checkpoint calls. Returns why it failed, if it did."""
    url = f"{engine.api.base_url}/v{engine.api.api_version}/containers/{container.docker_id}/{path}"
    response = engine.api.post(url, timeout=engine.api.timeout, **request)
    if response.ok:
        return None
    message = response.json()["message"]
    # Docker says only where CRIU's log is.
    with contextlib.suppress(OSError, IndexError):
        log = Path(re.findall(r"(/\S+\.log)\b", message)[-1])
        error = re.findall(r"Error \(\S+\): (?!.*RLIMIT_NOFILE)(.*)", log.read_text("latin-1"))[0]
        return re.sub(".*(TCP socket|In-flight).*", "it has an open TCP connection", error)
    return message
