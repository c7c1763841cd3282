"""What a scheduler has seen arrive on each host that the samples may not show yet."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dsm.core.model.usage import Floats, Indexes
from dsm.core.placement import formulas

# The rows of the table. A pair is vCPUs and MB.
_EXPECTED = slice(0, 2)  # The allocations that Nova shows, or soon will.
_UNSAMPLED = slice(2, 4)  # Arrived since the last sample.
_WARMING = slice(4, 6)  # Arrived before it, and not yet fully in use.
_ARRIVED_AT, _SAMPLED_AT = 6, 7
_BLANK = np.array([np.nan] * 2 + [0] * 4 + [-np.inf] * 2)[:, None]


class Observation(NamedTuple):
    """Some hosts, as Nova and their latest samples show them."""

    columns: Indexes  # In the ledger.
    capacity: Floats
    allocated: Floats
    measured: Floats
    cpu_peak: Floats
    sampled_at: Floats


class Ledger:
    """A column for each host, so its size does not grow with requests. Times are in seconds."""

    def __init__(self, warm_up_s: float) -> None:
        self._warm_up_s = warm_up_s
        self._table = _BLANK[:, :0]
        self._usage_samples = np.empty((8, 0))
        self.typical = self._typical_use()

    def __len__(self) -> int:
        return self._table.shape[1]

    def grow(self, hosts: int) -> None:
        if (more := hosts - len(self)) > 0:
            self._table = np.hstack([self._table, _BLANK.repeat(more, axis=1)])
            self._usage_samples = np.pad(self._usage_samples, ((0, 0), (0, more)))

    def observe(
        self,
        seen: Observation,
        unstarted: Floats,
        host_updates: Callable[[Indexes], tuple[Floats, Floats]],
        now: float,
    ) -> None:
        """Take in an observation, and how much of what this scheduler placed has yet to start.

        A rise beyond what was expected is another scheduler's work. A fall is believed slowly:
        it may be an older view, or one from before this scheduler's placements. `host_updates`
        gives, for some hosts, when Nova last changed them and what share of them is being built.
        """
        rows = self._table.take(seen.columns, axis=1)
        expected, shown = rows[_EXPECTED], seen.allocated
        if not (as_expected := shown <= expected).all():
            risen = np.flatnonzero(~as_expected.all(axis=0))
            changed_at, building = host_updates(risen)
            rise = np.maximum(shown - expected, 0)[:, risen]
            rows[_UNSAMPLED, risen] += np.where(np.isnan(rise), shown[:, risen] * building, rise)
            rows[_ARRIVED_AT, risen] = np.clip(changed_at, rows[_ARRIVED_AT, risen], now)
        if resampled := (seen.sampled_at > rows[_SAMPLED_AT]).any():
            self._fade(rows, np.maximum(seen.sampled_at, rows[_SAMPLED_AT]), unstarted)
        # Nova shows a placement only once the compute node has claimed it.
        unshown = (rows[_UNSAMPLED] + rows[_WARMING]) * (rows[_ARRIVED_AT] > now - self._warm_up_s)
        np.minimum(np.fmax(expected, shown), shown + np.maximum(unshown, unstarted), out=expected)
        self._table[:, seen.columns] = rows
        if resampled:
            self._learn(seen)

    def place(self, column: int, size: Floats, now: float) -> None:
        """Count a server that this scheduler placed."""
        host = self._table[:, column]
        host[_EXPECTED] += size
        host[_UNSAMPLED] += size
        host[_ARRIVED_AT] = max(now, host[_ARRIVED_AT])

    def retract(self, column: int, size: Floats) -> None:
        host = self._table[:, column]
        host[_EXPECTED] = np.maximum(host[_EXPECTED] - size, 0)
        unsampled = np.minimum(host[_UNSAMPLED], size)
        host[_UNSAMPLED] -= unsampled
        host[_WARMING] = np.maximum(host[_WARMING] - (size - unsampled), 0)

    def hosts(self, seen: Observation) -> formulas.Hosts:
        """The hosts with all that is on its way."""
        rows = self._table.take(seen.columns, axis=1)
        unseen = np.minimum(rows[_UNSAMPLED] + rows[_WARMING], rows[_EXPECTED])
        # Servers that were deleted again before a sample showed them take no memory.
        unsampled = np.minimum(rows[_UNSAMPLED], seen.allocated)
        return formulas.Hosts(
            seen.capacity, seen.measured, rows[_EXPECTED], unseen, unsampled, seen.cpu_peak
        )

    def _fade(self, rows: Floats, sampled_at: Floats, unstarted: Floats) -> None:
        """A server shows in the samples by degrees, from when it starts and takes on work."""
        newer = sampled_at > rows[_SAMPLED_AT]
        elapsed = np.maximum(sampled_at - rows[[_SAMPLED_AT, _ARRIVED_AT]], 0) / self._warm_up_s
        of_warming, of_unsampled = np.exp(-2 * elapsed) * (elapsed < 1)
        warming, passed = rows[_WARMING], rows[_UNSAMPLED] * newer
        # The newest arrivals are the ones still to start.
        held = np.minimum(unstarted, passed)
        held_longer = np.clip(unstarted - rows[_UNSAMPLED], 0, warming)
        fading = (warming - held_longer) * of_warming + (passed - held) * of_unsampled
        rows[_WARMING] = held + held_longer + fading
        rows[_UNSAMPLED] *= ~newer
        rows[_SAMPLED_AT] = sampled_at

    def _learn(self, seen: Observation) -> None:
        """Full hosts are no candidates, so the others count as they were last seen."""
        hosts = self.hosts(seen)
        sampled = hosts.allocated - hosts.unseen
        self._usage_samples[:, seen.columns] = np.vstack([hosts.capacity, hosts.measured, sampled])
        self.typical = self._typical_use()

    def _typical_use(self) -> Floats:
        samples = self._usage_samples
        return formulas.typical_use(samples[:2], samples[2:6], samples[6:])
