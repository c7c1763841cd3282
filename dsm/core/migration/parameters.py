"""What an operator can set for `balance` and `consolidate`."""

from typing import Annotated

from msgspec import Meta

from dsm.core.parameters import Parameters


class BalanceParameters(Parameters, frozen=True, kw_only=True):
    upper_threshold: Annotated[
        float,
        Meta(ge=0.05, le=1, description="A host is hot above this share of a resource."),
    ] = 0.8
    memory_threshold: Annotated[
        Annotated[float, Meta(ge=0.05, le=1)] | None,
        Meta(description="A threshold for memory alone, in place of upper_threshold."),
    ] = None
    max_migrations: Annotated[int, Meta(ge=0, description="The most moves in one plan.")] = 50
    rest_minutes: Annotated[
        float,
        Meta(
            ge=0,
            le=720,
            description="How long a server rests after a move, and a host after it is woken.",
        ),
    ] = 30


class ConsolidateParameters(BalanceParameters, frozen=True, kw_only=True):
    lower_threshold: Annotated[
        float, Meta(ge=0, le=1, description="Only a host under this load is drained.")
    ] = 0.2
    spare_hosts: Annotated[
        int, Meta(ge=0, le=10_000, description="Hosts' worth of room to keep awake.")
    ] = 1
