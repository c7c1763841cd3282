"""The settings of each host for a request: nova.conf's, then its aggregates', then the flavor's."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from oslo_log import log

from dsm.core.placement import overrides
from dsm.core.placement.overrides import Overrides
from dsm.core.placement.parameters import HostSettings, PlacementParameters

LOG = log.getLogger(__name__)


def settings_for(default: PlacementParameters, hosts: Sequence[Any], flavor: Any) -> HostSettings:
    # Many hosts share their aggregates, and most aggregates have nothing to say to DSM.
    memberships: dict[tuple[Any, ...], int] = {}
    kinds = [memberships.setdefault(tuple(h.aggregates), len(memberships)) for h in hosts]
    said = {
        aggregate: overrides.of_aggregate(aggregate.name, aggregate.metadata or {})
        for aggregate in set().union(*memberships)
    }
    distinct: dict[Overrides, int] = {}
    columns = [
        distinct.setdefault(sum((said[one] for one in aggregates), ()), len(distinct))
        for aggregates in memberships
    ]
    specs = flavor.extra_specs if flavor.obj_attr_is_set("extra_specs") else {}
    weights = overrides.of_flavor(flavor.name, specs) if specs else ()
    settings = _settings(default, tuple(distinct), weights)
    return settings.take(np.array(columns)[kinds]) if len(distinct) > 1 else settings


@functools.lru_cache(maxsize=256)
def _settings(
    default: PlacementParameters, aggregates: tuple[Overrides, ...], flavor: Overrides
) -> HostSettings:
    return HostSettings.of([_apply(_apply(default, each), flavor) for each in aggregates])


@functools.lru_cache(maxsize=4096)
def _apply(parameters: PlacementParameters, said: Overrides) -> PlacementParameters:
    parameters, mistakes = overrides.apply(parameters, said)
    for mistake in mistakes:
        _warn_once(mistake)
    return parameters


@functools.lru_cache(maxsize=4096)
def _warn_once(mistake: str) -> None:
    LOG.warning("Ignored: %s", mistake)
