"""Where a new member comes from: the pool, or the template as far as the quota goes."""

import dataclasses
from collections.abc import Iterator, Mapping

import msgspec
import numpy as np

from dsm.core.model.records import Server
from dsm.core.model.service import Service
from dsm.core.model.snapshot import Snapshot
from dsm.core.rules import ROUNDING, Rules
from dsm.core.strategies.scale.members import Members


class Recruits:
    """Keeps the claims of all a plan's services on hosts, pools and quotas."""

    def __init__(self, snapshot: Snapshot, members: Mapping[str, Members]) -> None:
        self._pools = {name: [s for s in own.pool if s.movable] for name, own in members.items()}
        self._newcomers = {s.name: _newcomer(s, members[s.name]) for s in snapshot.services}
        self._quotas = {
            quota.project: np.array([quota.servers, quota.vcpus, quota.memory_mb], float)
            for quota in (service.quota for service in snapshot.services)
            if quota
        }
        self.rules = Rules(_with_newcomers_in_groups(snapshot, members))

    def candidates(self, service: Service) -> Iterator[Server]:
        yield from self._pools[service.name]
        if service.can_create and not self.lacking_quota(service):
            yield self._newcomers[service.name]

    def lacking_quota(self, service: Service) -> str | None:
        if service.quota is None:
            return None
        short = self._quotas[service.quota.project] + ROUNDING < _cost(service)
        return ("servers", "vCPUs", "memory")[short.argmax()] if short.any() else None

    def enlist(self, service: Service, server: Server, host: int) -> None:
        if server.id != service.newcomer_id:
            self._pools[service.name].remove(server)
            self.rules.claim(server, host)
            return
        # Under another id, or the next newcomer would not see this one in its groups.
        self.rules.claim(msgspec.structs.replace(server, id=_planned_id(service)), host)
        if service.quota:
            self._quotas[service.quota.project] -= _cost(service)


def _cost(service: Service) -> tuple[float, float, float]:
    return 1, service.vcpus, service.memory_mb


def _planned_id(service: Service) -> str:
    return f"planned members of {service.name}"


def _newcomer(service: Service, members: Members) -> Server:
    kinds = {(s.zone, s.required_traits, s.forbidden_traits) for s in members.running}
    zones, required, forbidden = zip(*kinds or [(None, frozenset(), frozenset())], strict=True)
    return Server(
        id=service.newcomer_id,
        host=None,
        vcpus=service.vcpus,
        memory_mb=service.memory_mb,
        disk_gb=service.disk_gb,
        zone=service.zone or (zones[0] if len(set(zones)) == 1 else None),
        required_traits=service.required_traits | frozenset.intersection(*required),
        forbidden_traits=service.forbidden_traits | frozenset.intersection(*forbidden),
    )


def _with_newcomers_in_groups(snapshot: Snapshot, members: Mapping[str, Members]) -> Snapshot:
    """A new member joins each group that names it or that holds all the running ones."""
    if not snapshot.groups:
        return snapshot
    groups = list(snapshot.groups)
    for service in snapshot.services:
        running = {server.id for server in members[service.name].running}
        for n, group in enumerate(groups):
            if service.newcomer_id in group.members or (running and running <= set(group.members)):
                joined = (*group.members, service.newcomer_id, _planned_id(service))
                groups[n] = msgspec.structs.replace(group, members=joined)
    return dataclasses.replace(snapshot, groups=groups)
