"""Take hosts out of service, and empty them."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from dsm.core.errors import InvalidInput
from dsm.core.load.forecast import NOW
from dsm.core.load.samples import CPU
from dsm.core.model.plan import Disable, Plan
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Move, Reason, Room, Rule
from dsm.core.search import why_no_host
from dsm.core.state import COLD
from dsm.core.strategies.migration.draft import Draft
from dsm.core.strategies.migration.packing import Packer, send
from dsm.core.strategies.migration.parameters import BalanceParameters
from dsm.core.strategies.migration.planner import Planner

UNKNOWN_USE = 0.25  # Of its vCPUs, for a server in a cloud where none has samples.


class EvacuateParameters(BalanceParameters, frozen=True, kw_only=True):
    hosts: Annotated[tuple[str, ...], Meta(description="The hosts to disable and empty.")] = ()
    prefer: Annotated[
        tuple[str, ...], Meta(description="Hosts to fill first, such as those that are patched.")
    ] = ()
    cold: Annotated[bool, Meta(description="Move stopped servers too. They stay stopped.")] = True
    max_migrations: Annotated[int, Meta(ge=0, description="The most moves in one plan.")] = 1000


def evacuate(snapshot: Snapshot, parameters: EvacuateParameters) -> Plan:
    """Move what can be moved, and name each server that stays."""
    if not parameters.hosts:
        raise InvalidInput("Name the hosts to empty, as in `hosts=compute-1,compute-2`.")
    cloud = Planner(snapshot, parameters, parameters.cold)
    hosts, preferred = map(snapshot.find_hosts, (parameters.hosts, parameters.prefer))
    staying, hot = empty_hosts(cloud, hosts, preferred)
    for host in hot:
        cloud.plan.note(cloud.name(host), Room.RUNS_HOT(load=cloud.describe(host)))
    left = [(server, snapshot.placement[server], cause) for server, cause in staying.items()]
    left += [(server, host, Rule.MIGRATING()) for server, host in cloud.arrivals if host in hosts]
    for server, host, cause in left:
        reason = Room.LEFT_BEHIND(host=cloud.name(host), cause=cause)
        cloud.plan.note(snapshot.servers[server].id, reason)
    return cloud.plan


def empty_hosts(
    cloud: Planner, hosts: list[int], preferred: list[int]
) -> tuple[dict[int, Reason], list[int]]:
    """Plan the steps. Returns why each server stays that does, and the hosts that were heated."""
    # The same hosts get the same steps, whatever a search for waves has tried before.
    hosts, cloud.random = sorted(hosts), np.random.default_rng(cloud.parameters.seed)
    cooldowns = cloud.cooldowns.servers  # Having just moved is no reason not to make way.
    cloud.cooldowns.servers = {one: how for one, how in cooldowns.items() if how == "failed"}
    disabled = {host: _disable(cloud, host) for host in hosts}
    obstacles = {s: why_server_stays(cloud, s) for host in hosts for s in cloud.residents[host]}
    leaving = [server for server, obstacle in obstacles.items() if not obstacle]
    _assume_load(cloud, leaving)

    with cloud.trial():
        draft = Draft(cloud)
        packer = Packer(draft, leaving, preferred)
        if heats := not packer.pack():
            draft.lift_thresholds()
            packer.pack()
        moves = packer.moves()

    aside = Room.STEPS_ASIDE(hosts=[cloud.name(host) for host in hosts])
    for server, host in moves:
        source = int(cloud.placement[server])
        if not cloud.moves_left:
            obstacles[server] = Move.OUT_OF_MOVES()
        elif source in disabled:
            send(cloud, server, host, Room.EVACUATES(host=cloud.name(source)), disabled[source])
        else:
            send(cloud, server, host, aside)

    left = (server for host in hosts for server in cloud.residents[host])
    staying = {server: obstacles[server] or _why_no_room(cloud, server) for server in left}
    used = sorted({int(cloud.placement[server]) for server, _ in moves} - {*hosts}) if heats else ()
    return staying, [host for host in used if cloud.relative(host)[:NOW].max() > 1]


def _disable(cloud: Planner, host: int) -> list[int]:
    """The step that the host's moves wait for. One that is disabled already needs none."""
    if cloud.wakeable[host] and cloud.snapshot.hosts[host].powered_off:
        cloud.wake(host, Room.POWERED_FOR_WORK())
    cloud.assign(cloud.accepts, host, False)
    step = Disable(host=cloud.name(host), reason=Room.TO_BE_EMPTIED())
    return [] if cloud.check(step) else [cloud.apply(step)]


def why_server_stays(cloud: Planner, server: int) -> Reason | None:
    """A server has to leave even if it has just moved, or has no samples."""
    record, cause = cloud.snapshot.servers[server], cloud.why_stays(server)
    if cause and cause.code in (Move.COOLING_DOWN.code, Move.NO_SAMPLE.code):
        return record.why_kept if record.state in COLD else None
    if cause and cause.code == Move.TIED.code:
        tied = (group.members for group in cloud.groups(record) if group.policy == "affinity")
        return Room.MOVES_AS_GROUP(servers=sorted(set().union(*tied)))
    return cause


def _assume_load(cloud: Planner, servers: list[int]) -> None:
    """A server with no samples has its share of its host's load, or else the cloud's usual use."""
    samples, loads = cloud.samples, cloud.forecast.servers
    vcpus = cloud.snapshot.server_sizes[CPU] * samples.floats
    silent = np.isnan(samples.servers_now[CPU])
    usual = (
        loads[~silent, CPU].sum() / vcpus[~silent].sum() if vcpus[~silent].any() else UNKNOWN_USE
    )
    blind = [s for s in servers if silent[s] and cloud.snapshot.servers[s].state == "active"]
    hosts = cloud.placement[blind]
    share = cloud.forecast.foreign_cores[hosts] / np.bincount(hosts, vcpus[blind])[hosts].clip(1)
    cores = vcpus[blind] * np.where(samples.host_is_measured[hosts], share.clip(max=1), usual)
    loads[blind, CPU], loads[blind, NOW:] = cores, cores[:, None]


def _why_no_room(cloud: Planner, server: int) -> Reason:
    hosts = np.flatnonzero(cloud.in_service | cloud.wakeable)
    return why_no_host(cloud, cloud.snapshot.servers[server], hosts) or Room.REFUSED_OR_FULL()
