"""The load that hosts and servers are expected to have."""

import numpy as np

from dsm.core.load.moments import DAY_S, choose_moments
from dsm.core.load.samples import CPU, MEMORY, NETWORK, Samples, newest
from dsm.core.load.smoothing import next_sample
from dsm.core.model.snapshot import NO_HOST, Snapshot
from dsm.core.model.usage import Floats
from dsm.core.tuning import Tuning

# A load is a row: the next sample's cores, MB and Mbit/s, the newest cores, and the cores at each
# moment that may come.
NOW, MOMENTS = 3, slice(4, None)
Z_95 = 1.645  # A mean is under its estimate plus so many standard errors, 19 times in 20.


class Forecast:
    """Loads add up, so moving a server is a subtraction and an addition."""

    def __init__(self, snapshot: Snapshot, samples: Samples, tuning: Tuning) -> None:
        self.moments = moments = choose_moments(snapshot, tuning)
        now, where = np.nan_to_num(samples.servers_now), samples.placement
        cores = next_sample(samples.servers.cpu) * ~np.isnan(samples.servers_now[CPU])

        servers = np.empty((len(cores), NOW + 1 + len(moments.weights)), np.float32)
        servers[:, CPU], servers[:, MEMORY], servers[:, NOW] = cores, now[MEMORY], now[CPU]
        missing = np.isnan(moments.cores)
        seen = np.maximum(~missing @ moments.weights * moments.history_s / snapshot.interval, 1)
        np.copyto(moments.cores, cores[:, None], where=missing)
        # A short history understates what a server can do, and most if its load varies. Of a
        # daily server, each day shows the coming hours only once.
        repeats = np.where(moments.is_daily, moments.history_s / DAY_S, seen)
        unseen = tuning.prior_use * snapshot.server_sizes[CPU] / np.sqrt(repeats)
        if moments.history_s:
            unseen += Z_95 * moments.cores.std(axis=1) / np.sqrt(seen)
        servers[:, MOMENTS] = moments.cores + unseen[:, None]
        servers[np.isnan(samples.servers_now[CPU]) | ~samples.floats, MOMENTS] = 0

        # A server with no network samples has an even share of the rest of its host's traffic.
        traffic = np.nan_to_num(samples.hosts_now[NETWORK])
        if traffic.any():
            traffic = next_sample(samples.hosts.network)
        unknown = np.isnan(samples.servers_now[NETWORK])
        rest = (traffic - snapshot.sum_by_host(now[NETWORK], where)).clip(0)
        shares = np.append(rest / np.maximum(snapshot.sum_by_host(unknown, where), 1), 0)
        servers[:, NETWORK] = np.where(unknown, shares[where], now[NETWORK])
        self.servers = servers

        order = np.argsort(where, kind="stable")
        order = order[where[order] != NO_HOST]
        occupied, starts = np.unique(where[order], return_index=True)
        hosts = np.zeros((len(snapshot.hosts), servers.shape[1]), np.float32)
        if len(order):
            hosts[occupied] = np.add.reduceat(servers[order], starts)
        self.foreign_cores = _foreign_cores(snapshot, samples)
        hosts[:, CPU] += self.foreign_cores
        hosts[:, MOMENTS] += self.foreign_cores[:, None]
        hosts[:, MEMORY], hosts[:, NETWORK] = samples.hosts_now[MEMORY], traffic
        hosts[:, NOW] = samples.hosts_now[CPU]
        hosts[~samples.host_is_measured] = 0
        self.hosts = hosts

    def peak_weights(self, emphasis: float) -> Floats:
        """The moments' weights, with more on those at which the whole cloud is busy.

        The clock says when a daily peak comes, so only the others may come at any moment.
        """
        loads, weights = self.servers[:, MOMENTS], self.moments.weights
        daily = loads[self.moments.is_daily].sum(axis=0, dtype=float)
        totals = loads.sum(axis=0, dtype=float) - daily + daily @ weights + 1e-9
        weights = weights * totals**emphasis
        return weights / weights.sum()


def _foreign_cores(snapshot: Snapshot, samples: Samples) -> Floats:
    """What each host does besides running the servers that have samples."""
    cpu = samples.servers.cpu
    # Meters do not arrive together, so a server's newest sample stands in for a missing one.
    known = np.nan_to_num(np.where(np.isnan(cpu), samples.servers_now[CPU][:, None], cpu))
    known *= ~np.isnan(samples.servers_now[CPU])[:, None]
    totals = np.array([snapshot.sum_by_host(one, samples.placement) for one in known.T]).T
    rest = (samples.hosts.cpu - totals).clip(0)
    # The smoothed level lags when the load has just gone, as when a busy server is deleted.
    return np.fmin(next_sample(rest), newest(rest))
