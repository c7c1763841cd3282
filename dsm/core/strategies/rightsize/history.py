"""What days of samples say about one resource, and whether they can be trusted."""

import math

import numpy as np

from dsm.core.model.usage import Floats, Mask
from dsm.core.strategies.rightsize.parameters import HOUR_S, RightsizeParameters

LEAST_COVERAGE = 0.9
LONGEST_GAP = 2 / 168  # Of the history: two hours of a week. A longer one could hide a job.
_BLOCK_SAMPLES = 1_000_000  # Sorting works on copies, so it takes this much at a time.


class History:
    """One meter of many servers or hosts, a row each."""

    def __init__(
        self,
        use: Floats,
        interval: float,
        parameters: RightsizeParameters,
        zero_is_silence: bool = False,
    ) -> None:
        self._interval = interval
        self._needed = max(round(parameters.history_s / interval), 1)
        kept = max(round(min(parameters.look_back_s / interval, use.shape[1])), 1)
        self.samples = use[:, -kept:] if use.shape[1] else np.full((len(use), 1), np.nan)
        self._recent = self.samples[:, -self._needed :]

        self.peak: Floats = np.fmax.reduce(self.samples, axis=1)  # NaN without a sample.
        missing = np.isnan(self._recent)
        if zero_is_silence:
            missing |= _silent_ends(self._recent)
        self._measured = missing.shape[1] - missing.sum(axis=1)
        self._gap = _longest_gaps(missing)
        self._is_short = self._measured < LEAST_COVERAGE * self._needed
        # One lost sample is no gap, however short the history.
        self.is_whole: Mask = ~self._is_short & (self._gap <= max(LONGEST_GAP * self._needed, 1))

    def level(self, share_above: float) -> Floats:
        """The use that is passed for only this share of the time. A missing sample counts as 0."""
        rank = math.floor(share_above * self._needed)
        if rank == 0:
            return np.nan_to_num(self.peak)
        if rank >= self.samples.shape[1]:
            return np.zeros(len(self.samples))
        blocks = np.array_split(self.samples, self.samples.size // _BLOCK_SAMPLES + 1)
        return np.concatenate(
            [np.sort(np.fmax(block, 0), axis=1)[:, -1 - rank].copy() for block in blocks]
        )

    def passes(self, limits: Floats, share_of_time: float) -> Mask:
        """Whether use reached the limit for more than this share of the history."""
        return (self._recent >= limits[:, None]).sum(axis=1) > share_of_time * self._needed

    def flaw(self, row: int) -> str:
        """Why a row is not whole."""
        if not self._measured[row]:
            return "it has no samples"
        if self._is_short[row]:
            measured, needed = self._span(self._measured[row]), self._span(self._needed)
            return f"it has {measured} of history, and {needed} are needed"
        return f"its history has a gap of {self._span(self._gap[row])}"

    def _span(self, samples: int) -> str:
        hours = samples * self._interval / HOUR_S
        return f"{hours:.4g} h" if hours >= 1 else f"{hours * 60:.2g} min"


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
