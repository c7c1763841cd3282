"""Take a cloud's hosts out of service in turn, as many at a time as it can spare."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from dsm.core.model.plan import Note, Plan
from dsm.core.model.snapshot import Snapshot
from dsm.core.reasons import Room
from dsm.core.strategies.evacuate import EvacuateParameters, evacuate


class Wave(NamedTuple):
    hosts: list[str]  # Empty if none of those that are left can go.
    plan: Plan  # What `evacuate` does for them.
    blocked: list[Note]  # If `hosts` is empty: each host that is left, and why.


def plan_waves(
    snapshot: Snapshot,
    parameters: EvacuateParameters,
    spare_hosts: int = 1,
    most_hosts: int | None = None,
) -> Iterator[Wave]:
    """`parameters.hosts` are still to be done, and `parameters.prefer` are done."""
    for host in parameters.hosts:
        plan = evacuate(snapshot, replace(parameters, hosts=(host,)))
        if stays := [one for one in plan.notes if one.reason.code == Room.LEFT_BEHIND.code]:
            yield Wave([], Plan(), [Note(host, Room.NOT_IN_WAVE(cause=stays[0].reason))])
            return
        yield Wave([host], plan, [])
