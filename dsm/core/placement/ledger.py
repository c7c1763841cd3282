"""What a scheduler has seen arrive on each host that the samples may not show yet."""

from collections.abc import Callable

import numpy as np

from dsm.core.placement import formulas
from dsm.core.placement.policy import METERS
from dsm.core.usage import Floats, Indexes

# Nova shows a placement once the compute node has claimed it, normally within seconds.
SHOWN_WITHIN_S = 60
BURST_S = 30


class Ledger:
    """A column for each host, so its size does not grow with requests. Times are in seconds."""

    def __init__(self, warm_up_s: float) -> None:
        self._warm_up_s = warm_up_s
        self._lay_out(np.empty((0, 0)), 0)

    def __len__(self) -> int:
        return self._table.shape[1]

    def grow(self, hosts: int) -> None:
        if hosts > len(self):
            self._lay_out(self._table, hosts)

    def observe(
        self,
        columns: Indexes,
        shown: Floats,
        building: Floats,
        changed_at: Callable[[Indexes], Floats],
        sampled_at: Floats,
        now: float,
    ) -> None:
        """Take in the allocations that Nova shows, of which the share `building` is new.

        A rise beyond what was expected is another scheduler's work, done by `changed_at`. A fall
        is believed slowly: it may be an older view, or one from before this scheduler's placements.
        """
        expected = self._expected[:, columns]
        rise = np.where(np.isnan(expected), shown * building, np.maximum(shown - expected, 0))
        if len(risen := np.flatnonzero(rise.any(axis=0))):
            self._arrive(columns[risen], rise[:, risen], np.minimum(changed_at(risen), now))
        self._fade(columns, sampled_at)
        unsettled = now - self._arrived_at[columns] < SHOWN_WITHIN_S
        unshown = (self._unsampled[:, columns] + self._warming[:, columns]) * unsettled
        self._expected[:, columns] = np.fmin(np.fmax(expected, shown), shown + unshown)
        self._burst[:, now - self._placed_at > BURST_S] = 0

    def place(self, column: int, size: Floats, now: float, *, alone: bool) -> None:
        """Count a server that this scheduler placed, `alone` if by a request of its own."""
        self._expected[:, column] += size
        self._arrive(column, size, now)
        self._burst[:, column] += (*(size * alone), 1)
        self._placed_at[column] = now

    def retract(self, column: int, size: Floats) -> None:
        for amounts in (self._expected, self._unsampled, self._warming):
            amounts[:, column] = np.maximum(amounts[:, column] - size, 0)

    def hosts(
        self, columns: Indexes, capacity: Floats, measured: Floats, shown: Floats
    ) -> formulas.Hosts:
        allocated = self._expected[:, columns]
        unsampled = self._unsampled[:, columns]
        unseen = np.minimum(unsampled + self._warming[:, columns], allocated)
        return formulas.Hosts(capacity, measured, allocated, unseen, np.minimum(unsampled, shown))

    def learn(self, columns: Indexes, hosts: formulas.Hosts) -> Floats:
        """What servers typically use, on these hosts and on the others as they were last seen."""
        self._capacity[:, columns] = hosts.capacity
        self._measured[:, columns] = hosts.measured
        self._settled[:, columns] = hosts.allocated - hosts.unseen
        return formulas.typical_use(self._capacity, self._measured, self._settled)

    def burst(self, columns: Indexes) -> tuple[Floats, int]:
        """What lone requests have just put on each host, and how many servers were just placed."""
        burst = self._burst[:, columns]
        return burst[:2], int(burst[2].sum())

    def _arrive(self, columns: Indexes | int, sizes: Floats, when: Floats | float) -> None:
        self._unsampled[:, columns] += sizes
        self._arrived_at[columns] = np.maximum(self._arrived_at[columns], when)

    def _fade(self, columns: Indexes, sampled_at: Floats) -> None:
        """A server shows in the samples by degrees, as it boots and takes on work."""
        if not (newer := sampled_at > self._sampled_at[columns]).any():
            return
        columns, sampled_at = columns[newer], sampled_at[newer]
        since_sample = sampled_at - self._sampled_at[columns]
        since_arrival = np.maximum(sampled_at - self._arrived_at[columns], 0)
        self._warming[:, columns] *= self._unseen_share(since_sample)
        self._warming[:, columns] += self._unsampled[:, columns] * self._unseen_share(since_arrival)
        self._unsampled[:, columns] = 0
        self._sampled_at[columns] = sampled_at

    def _unseen_share(self, elapsed_s: Floats) -> Floats:
        return np.where(elapsed_s < self._warm_up_s, np.exp(-2 * elapsed_s / self._warm_up_s), 0)

    def _lay_out(self, old: Floats, hosts: int) -> None:
        heights = (2, 2, 2, 3, 2, len(METERS), 2, 3)
        self._table = np.zeros((sum(heights), hosts))
        (
            self._expected,  # The allocations that Nova shows, or soon will.
            self._unsampled,  # Arrived since the last sample.
            self._warming,  # Arrived before it, and not yet fully in use.
            self._burst,
            self._capacity,
            self._measured,
            self._settled,
            times,
        ) = np.split(self._table, np.cumsum(heights[:-1]))
        self._arrived_at, self._sampled_at, self._placed_at = times
        self._expected[:] = np.nan
        times[:] = -np.inf
        self._table[: old.shape[0], : old.shape[1]] = old
