"""What an operator may set, for a cloud or for some of its hosts."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from dsm.core.model.usage import Floats, Indexes, Mask
from dsm.core.parameters import Parameters

METERS = ("cpu", "memory", "disk", "network")
WEIGHTS = tuple(f"{meter}_weight" for meter in METERS)


def _limit(description: str) -> Meta:
    return Meta(gt=0, le=1, description=description)


def _weight(meter: str) -> Meta:
    return Meta(ge=0, le=1000, description=f"Relative weight of {meter} in load and in score.")


class PlacementParameters(Parameters, frozen=True, kw_only=True):
    policy: Annotated[
        Literal["pack", "spread"],
        Meta(description="pack fills busy hosts first; spread prefers the least loaded."),
    ] = "pack"
    cpu_limit: Annotated[
        float, _limit("Share of its CPU that a host may use with the new server (safe mode).")
    ] = 0.8  # Above the audits' `upper_threshold`, they would undo what it packs.
    memory_limit: Annotated[
        float, _limit("Share of its memory that a host may use with the new server (safe mode).")
    ] = 0.9
    load_limit: Annotated[float, _limit("Highest load: the weighted mean of a host's shares.")] = (
        0.7
    )
    cpu_weight: Annotated[float, _weight("CPU use")] = 0.5
    memory_weight: Annotated[float, _weight("memory use")] = 0.5
    disk_weight: Annotated[float, _weight("disk activity")] = 0.0
    network_weight: Annotated[float, _weight("network traffic")] = 0.0
    strict: Annotated[
        bool,
        Meta(
            description="Refuse a new server when every host is past a limit, instead of using "
            "the least loaded. Paper mode is always strict."
        ),
    ] = False
    weight_multiplier: Annotated[
        float, Meta(ge=0, le=100, description="How much the score counts beside other weighers.")
    ] = 1.0

    def __post_init__(self) -> None:
        if not any(getattr(self, name) for name in WEIGHTS):
            raise ValueError(f"one of {', '.join(WEIGHTS)} must be above 0")


# Nothing in a placement is random, so it has no use for a seed.
SETTABLE = tuple(name for name in PlacementParameters.__struct_fields__ if name != "seed")


class HostSettings(NamedTuple):
    """Parameters as arrays, with a column for each host or one column for all."""

    limits: Floats  # CPU, memory and load.
    weights: Floats  # A row for each meter. Each column sums to 1.
    multiplier: Floats
    packs: Mask
    strict: Mask
    looks_ahead: Mask  # Whether it counts what no sample shows yet.

    @classmethod
    def of(cls, each: Sequence[PlacementParameters]) -> "HostSettings":
        safe = np.array([p.mode == "safe" for p in each])
        limits = np.array([(p.cpu_limit, p.memory_limit, p.load_limit) for p in each]).T
        limits[:2, ~safe] = math.inf
        weights = np.array([[getattr(p, name) for name in WEIGHTS] for p in each], float).T
        return cls(
            limits=limits,
            weights=weights / weights.sum(axis=0),
            multiplier=np.array([p.weight_multiplier for p in each]),
            packs=np.array([p.policy == "pack" for p in each]),
            strict=np.array([p.strict for p in each]) | ~safe,
            looks_ahead=safe,
        )

    def without_limit(self, row: int) -> "HostSettings":
        limits = self.limits.copy()
        limits[row] = math.inf
        return self._replace(limits=limits)

    def without_cpu(self) -> "HostSettings":
        """For a server whose CPUs are its own, however busy the host's others are."""
        weights = self.weights.copy()
        weights[0] = 0
        return self.without_limit(0)._replace(weights=weights)

    def take(self, columns: Indexes) -> "HostSettings":
        return HostSettings(*(field.take(columns, axis=-1) for field in self))  # type: ignore[arg-type]
