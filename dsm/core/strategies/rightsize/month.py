"""A week misses monthly jobs, so a server that is about to shrink is judged by its month too."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from dsm.core.model.records import Server
from dsm.core.model.snapshot import Snapshot
from dsm.core.model.usage import Usage
from dsm.core.strategies.rightsize.advice import advise
from dsm.core.strategies.rightsize.history import History
from dsm.core.strategies.rightsize.need import CPU, MEMORY
from dsm.core.strategies.rightsize.parameters import HOUR_S, RightsizeParameters

MONTH_S = 31 * 24 * HOUR_S


def about_to_shrink(snapshot: Snapshot, parameters: RightsizeParameters) -> list[Server]:
    """Those whose month is needed: none, if the operator or the paper sets the history."""
    if parameters.look_back_s <= parameters.history_s:
        return []
    advised = advise(snapshot, parameters)
    return [one.server for one in advised if one.server.resize_opted_in and min(one.change) < 0]


def with_month(
    snapshot: Snapshot, servers: Sequence[Server], use: Usage, parameters: RightsizeParameters
) -> Snapshot:
    """Record the levels in `use`, which has a row for each of `servers`."""
    cpus, memory_mb = (
        History(samples, snapshot.interval, parameters).level(rule.burst_share).tolist()
        for rule, samples in ((CPU, use.cpu), (MEMORY, use.memory))
    )
    judged = {
        server.id: replace(server, month_cpus=cpus[n], month_memory_mb=memory_mb[n])
        for n, server in enumerate(servers)
    }
    return dataclasses.replace(snapshot, servers=[judged.get(s.id, s) for s in snapshot.servers])
