"""The nodes as they are now, and the same as a snapshot."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

from dsm.core.errors import DsmError, InvalidInput, Unavailable
from dsm.core.model.records import Host, Server
from dsm.core.model.snapshot import Snapshot
from dsm_docker import history
from dsm_docker.channel import AgentClient
from dsm_docker.records import ContainerRequest, ContainerStatus, NodeReport

REPORT_S = 60
LEAST_LIMIT_MB = 16  # Room for `docker exec`, and for CRIU as it restores.


class Cluster:
    """Only the nodes that answered. `silent` says what was wrong with the others."""

    def __init__(self, nodes: Sequence[AgentClient], history_s: float = 0) -> None:
        self.nodes: dict[str, AgentClient] = {}
        self.reports: dict[str, NodeReport] = {}
        self.silent: list[str] = []
        with ThreadPoolExecutor(len(nodes)) as pool:
            answers = [
                pool.submit(node.call, "report", history_s, returns=NodeReport, timeout_s=REPORT_S)
                for node in nodes
            ]
        for node, answer in zip(nodes, answers, strict=True):
            try:
                report = answer.result()
            except DsmError as error:
                named = isinstance(error, Unavailable)
                self.silent.append(str(error) if named else f"{node.address}: {error}")
                continue
            if other := self.nodes.get(report.name):
                raise InvalidInput(
                    f"{other.address} and {node.address} are both called {report.name}. List each "
                    "node once, and give each agent its own --name."
                )
            self.nodes[report.name], self.reports[report.name] = node, report
        if not self.nodes:
            raise Unavailable(" ".join(self.silent))

    def containers(self) -> Iterator[tuple[str, ContainerStatus]]:
        """With their nodes' names. One that is being moved may come twice."""
        for name, report in self.reports.items():
            for container in sorted(report.containers, key=lambda one: one.request.name):
                yield name, container

    def requests(self) -> dict[str, tuple[float, float]]:
        asked = (one.request for _, one in self.containers())
        return {request.id: (request.cpus, request.memory_mb) for request in asked}

    def capped(self) -> set[str]:
        """Those whose hard memory limit is under their request."""
        return {
            one.request.id
            for _, one in self.containers()
            if one.hard_memory_mb < one.request.memory_mb
        }

    def find(self, name_or_id: str) -> tuple[str, ContainerStatus]:
        found = [
            (node, container)
            for node, container in self.containers()
            if name_or_id in (container.request.name, container.request.id)
        ]
        if not found:
            raise InvalidInput(" ".join([f"DSM has no container {name_or_id}.", *self.silent]))
        if len(ids := {container.request.id for _, container in found}) > 1:
            raise InvalidInput(f"{name_or_id} may be {' or '.join(sorted(ids))}. Give its id.")
        return found[0]

    def snapshot(self) -> Snapshot:
        reports = list(self.reports.values())
        # By id, since one that moves while the nodes answer may be in two of their reports.
        settled = {
            one.request.id: (node, one)
            for node, one in self.containers()
            if one.state != "arriving"
        }.values()
        interval = max(report.interval for report in reports)
        return Snapshot(
            time=datetime.now(timezone.utc),
            interval=interval,
            hosts=[_host(report) for report in reports],
            servers=[as_server(one.request, node, one) for node, one in settled],
            host_use=history.line_up([(one.samples, one.time) for one in reports], interval),
            server_use=history.line_up(
                [(one.samples, self.reports[node].time) for node, one in settled], interval
            ),
            migrations=[one.last_move for _, one in settled if one.last_move],
        )


def as_server(
    request: ContainerRequest, node: str | None = None, now: ContainerStatus | None = None
) -> Server:
    state = now.state if now else "building"
    why_fixed = now.why_fixed if now else None
    return Server(
        id=request.id,
        name=request.name,
        host=node,
        vcpus=(now or request).cpus,
        memory_mb=(now or request).memory_mb,
        min_memory_mb=LEAST_LIMIT_MB,
        state="active" if state == "running" else state,
        movable=why_fixed is None,
        why_fixed=why_fixed,
        required_traits=_traits([request.network], request.privileged),
    )


def _host(report: NodeReport) -> Host:
    arriving = [one for one in report.containers if one.state == "arriving"]
    return Host(
        name=report.name,
        cpus=report.cpus,
        memory_mb=report.memory_mb,
        held_vcpus=sum(one.cpus for one in arriving),
        held_memory_mb=sum(one.memory_mb for one in arriving),
        traits=_traits(list(report.networks), report.allows_privileged),
        cpu_features=report.cpu_features,
    )


def _traits(networks: list[str], privileged: bool) -> frozenset[str]:
    return frozenset([f"network:{name}" for name in networks] + ["privileged"] * privileged)
