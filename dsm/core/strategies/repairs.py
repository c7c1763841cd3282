"""What an audit puts right besides load: broken groups, and boots that found no host."""

import collections
import functools
from collections.abc import Iterator

import numpy as np

from dsm.core.load.forecast import NOW
from dsm.core.model.snapshot import NO_HOST
from dsm.core.model.usage import Floats, Indexes, Mask
from dsm.core.reasons import Move, Room
from dsm.core.search import choose_host, why_no_host
from dsm.core.strategies.migration.planner import Planner

RETRY_S = 1800  # So long after a failed boot, its owner may be expected to try again.


def mend_groups(cloud: Planner) -> Mask:
    """Part anti-affinity groups, as an evacuation can leave them. Returns who received a member."""
    crowded = sorted(set(_crowded(cloud)), key=lambda server: (cloud.effort[server], server))
    held = cloud.keep_to_budget("routine") if crowded else None
    causes, received = {}, np.zeros_like(cloud.accepts)
    for server in crowded:
        if not _breaks_group(cloud, server):  # Another member has left.
            continue
        record, hosts = cloud.snapshot.servers[server], np.flatnonzero(cloud.accepts)
        cause = (
            held or cloud.why_stays(server) or (None if cloud.moves_left else Move.OUT_OF_MOVES())
        )
        host = (
            None
            if cause
            else choose_host(cloud, record, hosts, functools.partial(_heat, cloud, server))
        )
        if host is None:
            cause = cause or why_no_host(cloud, record, hosts)
            causes[server] = cause or Move.NO_SAFE_HOST(server=record.label)
        else:
            cloud.migrate(server, host, Room.MENDS_GROUP(host=record.host), [])
            received[host] = True
    for server, cause in causes.items():
        if _breaks_group(cloud, server):
            record = cloud.snapshot.servers[server]
            cloud.plan.note(record.id, Room.GROUP_BROKEN(host=record.host, cause=cause))
    return received


def wake_for_failed_boots(cloud: Planner) -> None:
    """Wake a host that would have taken the server, if none that is awake would now.

    Once one is awake, further failures of the kind wake no other until it is full. So a tenant
    who fails on purpose keeps no more awake than it could by booting one server.
    """
    snapshot, projects = cloud.snapshot, set()
    for boot in snapshot.failed_boots:
        row, age_s = snapshot.server_index.get(boot.server), snapshot.age(boot.time)
        if row is None or age_s > RETRY_S or (server := snapshot.servers[row]).project in projects:
            continue
        willing = np.flatnonzero(cloud.allowed(server, cloud.all_hosts))
        awake = willing[cloud.in_service[willing]]
        if (cloud.relative(awake)[:, :NOW] <= 1).all(axis=1).any():
            continue
        for host in cloud.parked(willing):
            # One that was still awake at the time has refused the server too.
            if not (parked := snapshot.hosts[host].changed) or parked < boot.time:
                cloud.wake(host, Room.WOKEN_FOR_BOOT(server=server.label))
                projects.add(server.project)
                break


def _crowded(cloud: Planner) -> Iterator[int]:
    index, watched = cloud.snapshot.server_index, cloud.in_service & cloud.samples.host_is_measured
    for group in cloud.snapshot.groups:
        if group.policy == "anti-affinity":
            members = [index[member] for member in set(group.members) if member in index]
            hosts = cloud.placement[members].tolist()
            counts = collections.Counter(hosts)
            for server, host in zip(members, hosts, strict=True):
                if counts[host] > group.max_per_host and host != NO_HOST and watched[host]:
                    yield server


def _breaks_group(cloud: Planner, server: int) -> bool:
    record, host = cloud.snapshot.servers[server], int(cloud.placement[server])
    groups = [group for group in cloud.groups(record) if group.policy == "anti-affinity"]
    # A member that is being migrated may be about to mend it.
    return any(
        cloud.others(record, set(group.members) - cloud.migrating)[host] >= group.max_per_host
        for group in groups
    )


def _heat(cloud: Planner, server: int, hosts: Indexes) -> Floats:
    after = cloud.load[hosts] + cloud.forecast.servers[server]
    relative = cloud.thresholds.relative(after, hosts)
    return np.where(cloud.thresholds.admits(after, relative, hosts), relative.max(axis=1), np.inf)
