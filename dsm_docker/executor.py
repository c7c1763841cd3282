"""Carries out a plan's resizes and migrations on the nodes, one at a time."""

from collections.abc import Iterator

from dsm.core.errors import DsmError
from dsm.core.model.plan import Migrate, Plan, Resize, Step
from dsm_docker.cluster import Cluster


def execute(cluster: Cluster, plan: Plan, mode: str) -> Iterator[tuple[Step, str | None]]:
    """Each step as it ends, with why it was not done, if it was not."""
    where = {container.request.id: node for node, container in cluster.containers()}
    done: set[int] = set()
    for step in plan.steps:
        if not done.issuperset(step.after):
            yield step, "a step that it needs was not done"
            continue
        try:
            if isinstance(step, Resize):
                node = cluster.nodes[where[step.server]]
                node.call("resize", step.server, step.vcpus, int(step.memory_mb), mode == "paper")
            elif isinstance(step, Migrate):
                target = cluster.nodes[step.destination].address
                cluster.nodes[step.source].call("migrate", step.server, target, timeout_s=None)
                where[step.server] = step.destination
        except DsmError as error:
            yield step, str(error)
        else:
            done.add(step.id)
            yield step, None
