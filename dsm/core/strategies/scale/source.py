"""Where a new member comes from: the pool, or the template as far as the quota goes."""

import dataclasses
from collections.abc import Iterator, Mapping

import msgspec
import numpy as np

from dsm.core.model.records import Server
from dsm.core.model.resources import ROUNDING
from dsm.core.model.service import Service
from dsm.core.model.snapshot import Snapshot
from dsm.core.strategies.scale.members import Members


class MemberSource:
    """Keeps the claims of all a plan's services on pools and quotas."""

    def __init__(self, snapshot: Snapshot, members: Mapping[str, Members]) -> None:
        self._pools = {name: [s for s in own.pool if s.movable] for name, own in members.items()}
        self._new = {s.name: _new_member(s, members[s.name]) for s in snapshot.services}
        self._quotas = {
            quota.project: np.array([quota.servers, quota.vcpus, quota.memory_mb], float)
            for quota in (service.quota for service in snapshot.services)
            if quota
        }

    def candidates(self, service: Service) -> Iterator[Server]:
        yield from self._pools[service.name]
        if service.can_create and not self.lacking_quota(service):
            yield self._new[service.name]

    def lacking_quota(self, service: Service) -> str | None:
        if service.quota is None:
            return None
        short = self._quotas[service.quota.project] + ROUNDING < _cost(service)
        return ("servers", "vCPUs", "memory")[short.argmax()] if short.any() else None

    def take(self, service: Service, server: Server) -> None:
        if server.id != service.new_member_id:
            self._pools[service.name].remove(server)
        elif service.quota:
            self._quotas[service.quota.project] -= _cost(service)


def with_new_members_in_groups(snapshot: Snapshot, members: Mapping[str, Members]) -> Snapshot:
    """A new member joins each server group that holds all the running ones."""
    if not snapshot.groups:
        return snapshot
    groups = list(snapshot.groups)
    for service in snapshot.services:
        running = {server.id for server in members[service.name].running}
        for n, group in enumerate(groups):
            if running and not group.carrier and running <= set(group.members):
                joined = (*group.members, service.new_member_id)
                groups[n] = msgspec.structs.replace(group, members=joined)
    return dataclasses.replace(snapshot, groups=groups)


def _cost(service: Service) -> tuple[float, float, float]:
    return 1, service.vcpus, service.memory_mb


def _new_member(service: Service, members: Members) -> Server:
    """It is bound by what its service says, and by whatever binds all the running members."""
    own, running = service.new_member, members.running or [service.new_member]
    zones = {server.zone for server in running}
    shared = {
        field: getattr(own, field) | frozenset.intersection(*(getattr(s, field) for s in running))
        for field in ("required_traits", "forbidden_traits", "forbidden_aggregates")
    }
    zone = own.zone or (zones.pop() if len(zones) == 1 else None)
    return msgspec.structs.replace(own, zone=zone, **shared)
