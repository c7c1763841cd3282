"""The `dsm:` keys by which aggregates and flavors override the placement parameters."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from dsm.core.errors import InvalidInput
from dsm.core.placement.parameters import SETTABLE, WEIGHTS, PlacementParameters

PREFIX = "dsm:"
# Where aggregates disagree, the lowest number holds, as in Nova, or the more cautious word.
_CHOICE = {"mode": max, "policy": max, "strict": max}


class Override(NamedTuple):
    owner: str
    name: str
    text: str


Overrides = tuple[Override, ...]


def of_aggregate(name: str, metadata: Mapping[str, str]) -> Overrides:
    return tuple(
        Override(f"Aggregate {name!r}", key.removeprefix(PREFIX), text)
        for key, text in metadata.items()
        if key.startswith(PREFIX)
    )


def of_flavor(name: str, extra_specs: Mapping[str, str]) -> Overrides:
    """A flavor says what its workload needs, and cannot change a limit."""
    return tuple(
        Override(f"Flavor {name!r}", weight, extra_specs[PREFIX + weight])
        for weight in WEIGHTS
        if PREFIX + weight in extra_specs
    )


def apply(
    parameters: PlacementParameters, overrides: Overrides
) -> tuple[PlacementParameters, list[str]]:
    """The parameters with the sound overrides, and what is wrong with each of the others."""
    values: dict[str, Any] = {}
    mistakes = []
    for owner, name, text in overrides:
        try:
            value = _parse(name, text)
        except InvalidInput as error:
            mistakes.append(f"{owner}: {PREFIX}{name}={text!r} is not valid. {error}")
        else:
            values[name] = _CHOICE.get(name, min)(value, values.get(name, value))
    if not any(values.get(name, getattr(parameters, name)) for name in WEIGHTS):
        mistakes.append(f"{overrides[0].owner}: every weight is 0.")
        values = {name: value for name, value in values.items() if name not in WEIGHTS}
    return msgspec.structs.replace(parameters, **values), mistakes


def _parse(name: str, text: str) -> Any:
    if name not in SETTABLE:
        raise InvalidInput(f"The settings are {', '.join(SETTABLE)}.")
    return getattr(PlacementParameters.parse({name: text.strip().lower()}), name)
