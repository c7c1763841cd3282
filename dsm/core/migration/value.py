"""What a move off a hot host is worth."""

import numpy as np

from dsm.core.migration.projection import Projection
from dsm.core.model.usage import Floats, Indexes, Mask

# Prices suit a host of up to this many servers. On one of more, each move can only save less.
USUAL_SERVERS = 30
FINISHING_DISCOUNT = 0.1  # So that relief does not stop at the brink.
LAST_RESORT = 1e-6  # Scales the gain of a move that a soft group would rather not have.


def worth(cloud: Projection, hot: int, servers: Indexes) -> Floats:
    """The overload that each server's leaving would save, less the price of the move."""
    load, limits, source = cloud.load, cloud.limits, np.array([hot])
    relieved = limits.overload(load.without(hot, servers), source)
    saved = limits.overload(load.of(source), source) - relieved
    discount = min(1, USUAL_SERVERS / len(cloud.residents[hot]))
    if is_half_done(cloud, hot):
        discount *= FINISHING_DISCOUNT
    return saved - discount * cloud.prices[servers]


def is_half_done(cloud: Projection, hot: int) -> bool:
    """Servers are leaving, yet by its newest sample the host would stay over, and by no spike."""
    source = np.array([hot])
    return bool(
        cloud.departures[hot]
        and cloud.limits.cpu_is_over(cloud.load.newest_host_cores[source], source)[0]
        and cloud.pressure(source)[0] > cloud.policy.alarm_level
    )


def gains(cloud: Projection, servers: Indexes, worth: Floats, hosts: Indexes) -> Floats:
    """By server and host, a move's worth less the overload that it causes; 0 if it does not pay."""
    load, limits = cloud.load, cloud.limits
    before = load.of(hosts)
    after = before[:, :, None, :] + load.servers[..., servers, None]
    caused = limits.overload(after, hosts) - limits.overload(before, hosts)
    gains = np.maximum(worth[:, None] - caused, 0)
    return gains * ((limits.pressure(after, hosts) <= 1) & limits.fits(after, hosts))


def suitability(cloud: Projection, server: int, hosts: Indexes, pays: Mask) -> Floats | Mask:
    """Keep the hosts that Nova allows and that the server's soft groups like best."""
    record = cloud.snapshot.servers[server]
    allowed = pays & cloud.rules.allows(record, hosts)
    if not (cloud.rules.groups(record) and allowed.any()):
        return allowed
    preference = cloud.rules.preference(record, hosts)
    best = preference[allowed].max()
    at_home = cloud.rules.preference(record, cloud.snapshot.placement[[server]])[0]
    return (allowed & (preference == best)) * (LAST_RESORT if best < at_home else 1.0)
