"""What an operator can set for `balance` and `consolidate`."""

from typing import Annotated

from msgspec import Meta

from dsm.core import tuning
from dsm.core.parameters import Parameters

MEMORY_LIMIT = 0.9

Threshold = Annotated[float, Meta(ge=0.05, le=1)]


class BalanceParameters(Parameters, frozen=True, kw_only=True):
    upper_threshold: Annotated[
        Threshold, Meta(description="A host is hot above this share of its CPU, memory or network.")
    ] = 0.8
    memory_threshold: Annotated[
        Threshold | None,
        Meta(description="A threshold for memory alone, in place of upper_threshold."),
    ] = None
    max_migrations: Annotated[int, Meta(ge=0, description="The most moves in one plan.")] = 100
    rest_minutes: Annotated[
        float,
        Meta(
            ge=0,
            le=720,
            description="How long a server rests after a move, and a host after it is woken.",
        ),
    ] = 30

    @property
    def constants(self) -> tuning.Tuning:
        return tuning.SAFE if self.mode == "safe" else tuning.PAPER

    @property
    def memory_limit(self) -> float:
        """Memory in use slows nothing until it runs out, so it is held to the scheduler's limit."""
        least = MEMORY_LIMIT if self.mode == "safe" else 0
        return self.memory_threshold or max(self.upper_threshold, least)


class ConsolidateParameters(BalanceParameters, frozen=True, kw_only=True):
    lower_threshold: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        Meta(
            description="Drain only hosts under this load. Unset, any host whose load the rest "
            "can take is drained; in paper mode, those under 0.2."
        ),
    ] = None
    spare_hosts: Annotated[
        int, Meta(ge=0, le=10_000, description="How many hosts' worth of room to keep awake.")
    ] = 1

    @property
    def constants(self) -> tuning.Tuning:
        return tuning.PACKING if self.mode == "safe" else tuning.PAPER

    def __post_init__(self) -> None:
        if self.lower_threshold is not None and self.lower_threshold >= self.upper_threshold:
            raise ValueError(
                f"lower_threshold ({self.lower_threshold}) must be under "
                f"upper_threshold ({self.upper_threshold})."
            )
