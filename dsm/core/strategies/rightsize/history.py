"""What days of samples say about one resource, and whether they can be trusted."""

import math

import numpy as np

from dsm.core.model.usage import Floats, Mask
from dsm.core.reasons import Reason, Sizing
from dsm.core.strategies.rightsize.parameters import HISTORY_S, HOUR_S, RightsizeParameters

LEAST_COVERAGE = 0.9
LONGEST_GAP = 2 / 168  # Two hours of a week. A longer one could hide a job.
_BLOCK_SAMPLES = 1_000_000  # Sorting works on copies, so it takes this much at a time.


class History:
    """One meter of many servers or hosts, a row each.

    Shares of time are of a week at most, so that a longer history overlooks no longer a job.
    """

    def __init__(
        self,
        use: Floats,
        interval: float,
        parameters: RightsizeParameters,
        zero_is_silence: bool = False,
    ) -> None:
        self._interval = interval
        self._needed = max(round(parameters.history_s / interval), 1)
        self._week = min(self._needed, max(round(HISTORY_S / interval), 1))
        kept = max(round(min(parameters.look_back_s / interval, use.shape[1])), 1)
        self.samples = use[:, -kept:] if use.shape[1] else np.full((len(use), 1), np.nan)
        recent = self.samples[:, -self._needed :]

        self.peak: Floats = np.fmax.reduce(self.samples, axis=1)  # NaN without a sample.
        missing = np.isnan(recent)
        if zero_is_silence:
            missing |= _silent_ends(recent)
        self._measured = missing.shape[1] - missing.sum(axis=1)
        self._gap = _longest_gaps(missing)
        self._is_short = self._measured < LEAST_COVERAGE * self._needed
        # One lost sample is no gap, however short the history.
        self.is_whole: Mask = ~self._is_short & (self._gap <= max(LONGEST_GAP * self._week, 1))

    def level(self, share_above: float) -> Floats:
        """The use that is passed for only this share of the time. A missing sample counts as 0."""
        rank = math.floor(share_above * self._week)
        if rank == 0:
            return np.nan_to_num(self.peak)
        if rank >= self.samples.shape[1]:
            return np.zeros(len(self.samples))
        blocks = np.array_split(self.samples, self.samples.size // _BLOCK_SAMPLES + 1)
        return np.concatenate(
            [np.sort(np.fmax(block, 0), axis=1)[:, -1 - rank].copy() for block in blocks]
        )

    def passes(self, limits: Floats, share_of_time: float) -> Mask:
        """Whether use has lately reached the limit for more than this share of the time."""
        reached = self.samples[:, -self._week :] >= limits[:, None]
        return reached.sum(axis=1) > share_of_time * self._week

    def peaks_around(self, share_of_time: float) -> tuple[Floats, Floats, float]:
        """The peaks before and within the latest share of the time, and that share's hours."""
        count = math.ceil(share_of_time * self._week)
        parts = self.samples[:, :-count], self.samples[:, -count:]
        before, since = (np.fmax.reduce(part, axis=1, initial=np.nan) for part in parts)
        return before, since, self._hours(count)

    def flaw(self, row: int) -> Reason:
        """Why a row is not whole."""
        if not self._measured[row]:
            return Sizing.NO_HISTORY()
        if self._is_short[row]:
            return Sizing.SHORT_HISTORY(
                hours=self._hours(self._measured[row]), needed_hours=self._hours(self._needed)
            )
        return Sizing.HISTORY_GAP(hours=self._hours(self._gap[row]))

    def _hours(self, samples: float) -> float:
        return float(samples * self._interval / HOUR_S)


def _silent_ends(use: Floats) -> Mask:
    """The samples before each row's first use above 0, and after its last."""
    spread = np.logical_or.accumulate
    return ~(spread(use > 0, axis=1) & spread(use[:, ::-1] > 0, axis=1)[:, ::-1])


def _longest_gaps(missing: Mask) -> Floats:
    """Each row's longest run of missing samples after its first sample."""
    longest = np.zeros(len(missing))
    for row in np.flatnonzero(missing.any(axis=1)):
        present = np.flatnonzero(~missing[row])
        longest[row] = np.diff(present, append=missing.shape[1]).max(initial=1) - 1
    return longest
