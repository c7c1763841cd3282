"""The policy of each host for a request: nova.conf's, then its aggregates', then the flavor's."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from oslo_log import log

from dsm.core.errors import InvalidInput
from dsm.core.placement.policy import WEIGHTS, Policy, Settings
from dsm_nova.options import POLICY_FIELDS

LOG = log.getLogger(__name__)

PREFIX = "dsm:"
# Where aggregates disagree, the lowest number holds, as in Nova, or the more cautious word.
_CHOICE = {"mode": max, "policy": max, "strict": max}

# The owner of a setting, its name and its text.
Overrides = tuple[tuple[str, str, str], ...]


def settings_for(default: Policy, hosts: Sequence[Any], flavor: Any) -> Settings:
    # Many hosts share their aggregates, and most aggregates have nothing to say to DSM.
    memberships: dict[tuple[Any, ...], int] = {}
    kinds = [memberships.setdefault(tuple(h.aggregates), len(memberships)) for h in hosts]
    said = {
        aggregate: _overrides("Aggregate", aggregate, aggregate.metadata)
        for aggregate in set().union(*memberships)
    }
    distinct: dict[Overrides, int] = {}
    columns = [
        distinct.setdefault(sum((said[one] for one in aggregates), ()), len(distinct))
        for aggregates in memberships
    ]
    specs = flavor.extra_specs if flavor.obj_attr_is_set("extra_specs") else {}
    weights = tuple(one for one in _overrides("Flavor", flavor, specs) if one[1] in WEIGHTS)
    settings = _settings(default, tuple(distinct), weights)
    return settings.take(np.array(columns)[kinds]) if len(distinct) > 1 else settings


def _overrides(kind: str, owner: Any, metadata: Mapping[str, str] | None) -> Overrides:
    return tuple(
        (f"{kind} {owner.name}", key.removeprefix(PREFIX), text)
        for key, text in (metadata or {}).items()
        if key.startswith(PREFIX)
    )


@functools.lru_cache(maxsize=256)
def _settings(default: Policy, aggregates: tuple[Overrides, ...], flavor: Overrides) -> Settings:
    return Settings.of([_apply(_apply(default, each), flavor) for each in aggregates])


@functools.lru_cache(maxsize=4096)
def _apply(policy: Policy, overrides: Overrides) -> Policy:
    values: dict[str, Any] = {}
    for owner, name, text in overrides:
        if (value := _parse(owner, name, text)) is not None:
            values[name] = _CHOICE.get(name, min)(value, values.get(name, value))
    if not any(values.get(name, getattr(policy, name)) for name in WEIGHTS):
        LOG.warning("%s sets every weight to 0, so the default weights hold.", overrides[0][0])
        values = {name: value for name, value in values.items() if name not in WEIGHTS}
    return msgspec.structs.replace(policy, **values)


@functools.lru_cache(maxsize=4096)  # So that a mistake is logged once.
def _parse(owner: str, name: str, text: str) -> Any:
    try:
        if name not in POLICY_FIELDS:
            raise InvalidInput(f"The settings are {', '.join(POLICY_FIELDS)}.")
        return getattr(Policy.parse({name: text.strip().lower()}), name)
    except InvalidInput as error:
        LOG.warning("%s has %s%s=%r, which is ignored. %s", owner, PREFIX, name, text, error)
        return None
