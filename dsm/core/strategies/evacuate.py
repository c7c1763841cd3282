"""Take hosts out of service, and empty them."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from dsm.core.errors import InvalidInput
from dsm.core.model.plan import Disable, Plan
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Room
from dsm.core.search import choose_host
from dsm.core.strategies.migration.parameters import BalanceParameters
from dsm.core.strategies.migration.planner import Planner


class EvacuateParameters(BalanceParameters, frozen=True, kw_only=True):
    hosts: Annotated[tuple[str, ...], Meta(description="The hosts to disable and empty.")] = ()
    prefer: Annotated[
        tuple[str, ...], Meta(description="Hosts to fill first, such as those that are patched.")
    ] = ()
    cold: Annotated[bool, Meta(description="Move stopped servers too. They stay stopped.")] = True
    max_migrations: Annotated[int, Meta(ge=0, description="The most moves in one plan.")] = 1000


def evacuate(snapshot: Snapshot, parameters: EvacuateParameters) -> Plan:
    if not parameters.hosts:
        raise InvalidInput("Name the hosts to empty, as in `hosts=compute-1,compute-2`.")
    cloud = Planner(snapshot, parameters, parameters.cold)
    hosts, preferred = snapshot.find_hosts(parameters.hosts), snapshot.find_hosts(parameters.prefer)
    after = {}
    for host in hosts:
        step = Disable(host=cloud.name(host), reason=Room.TO_BE_EMPTIED())
        after[host] = [] if cloud.check(step) else [cloud.apply(step)]
    for host in hosts:
        for server in sorted(cloud.residents[host], key=lambda s: -cloud.resources.demand[1, s]):
            record = snapshot.servers[server]
            why = cloud.why_fixed(record, ("active", "paused", *["stopped"] * parameters.cold))
            to = choose_host(
                cloud,
                record,
                np.flatnonzero(cloud.in_service),
                lambda h: cloud.relative(h).max(axis=1) - 10 * np.isin(h, preferred),
            )
            if why or to is None or not cloud.moves_left:
                cause = why or Room.NO_PACKING()
                cloud.plan.note(record.id, Room.LEFT_BEHIND(host=record.host, cause=cause))
            else:
                cloud.migrate(server, to, Room.EVACUATES(host=record.host), after[host])
    return cloud.plan
