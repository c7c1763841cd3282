"""What an operator may set for rescheduling."""

from typing import Annotated

from msgspec import Meta

from dsm.core.parameters import Parameters
from dsm.core.strategies.rightsize.parameters import RightsizeParameters


class ReschedulingParameters(Parameters, frozen=True, kw_only=True):
    history_hours: Annotated[
        Annotated[float, Meta(gt=0, le=192)] | None,
        Meta(description="The history to size by. Default: 168, or 1 in paper mode."),
    ] = None
    spare_memory_mb: Annotated[
        float,
        Meta(ge=0, le=1e6, description="Memory to leave on top of 1.5 times the peak (safe mode)."),
    ] = 32
    max_migrations: Annotated[int, Meta(ge=0, description="The most moves in one round.")] = 10
    rest_minutes: Annotated[
        float, Meta(ge=0, le=1e6, description="How long a container stays after a move or a try.")
    ] = 30

    @property
    def sizing(self) -> RightsizeParameters:
        return RightsizeParameters(
            mode=self.mode, history_hours=self.history_hours, spare_memory_mb=self.spare_memory_mb
        )
