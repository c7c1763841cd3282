"""What an operator may set for `rightsize`."""

from typing import Annotated, Literal

from msgspec import Meta

from dsm.core.parameters import Parameters

HOUR_S = 3600
HISTORY_S = 168 * HOUR_S

Ratio = Annotated[float, Meta(ge=1, le=64)]


class RightsizeParameters(Parameters, frozen=True, kw_only=True):
    method: Annotated[
        Literal["resize", "reclaim", "restore"],
        Meta(
            description="resize recommends a size for each server, reclaim sets the hosts' "
            "allocation ratios from their use, and restore puts the original ratios back."
        ),
    ] = "resize"
    history_hours: Annotated[
        Annotated[float, Meta(gt=0, le=2232)] | None,
        Meta(description="The history to judge by. Default: 168, or 1 in paper mode."),
    ] = None
    spare_memory_mb: Annotated[
        float,
        Meta(ge=0, le=1e6, description="Memory to leave a server on top of 1.5 times its peak."),
    ] = 1024
    reclaim_memory: Annotated[bool, Meta(description="Reclaim memory as well as CPU.")] = False
    upper_threshold: Annotated[
        float,
        Meta(gt=0, le=1, description="The share of a host that reclaim lets its peak use reach."),
    ] = 0.8
    ratio_step: Annotated[
        float,
        Meta(gt=0, le=1, description="The most that one audit changes a ratio, as a share of it."),
    ] = 0.25
    max_cpu_ratio: Annotated[Ratio, Meta(description="The ceiling for CPU ratios.")] = 8
    max_memory_ratio: Annotated[Ratio, Meta(description="The ceiling for memory ratios.")] = 1.5

    @property
    def history_s(self) -> float:
        if self.history_hours is not None:
            return self.history_hours * HOUR_S
        return HOUR_S if self.mode == "paper" else HISTORY_S

    @property
    def look_back_s(self) -> float:
        """A peak counts however old it is, unless the operator or the paper sets a limit."""
        unlimited = self.mode == "safe" and self.history_hours is None
        return float("inf") if unlimited else self.history_s
