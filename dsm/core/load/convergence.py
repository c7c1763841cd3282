"""Whether a live migration is getting anywhere."""

import math
from itertools import pairwise

LEAST_FALL = 0.1  # Less than this is the noise of sampling a sawtooth.


class Convergence:
    """Judges the memory that remains to be copied, one interval at a time.

    That falls to nothing in every pass, and jumps to what the guest has written meanwhile. So its
    lows say nothing, and a move converges only if its peaks fall.
    """

    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._samples: list[tuple[float, float]] = []
        self._lowest_peak = math.inf

    def has_stalled(self, time_s: float, remaining: float) -> bool:
        """Take a sample."""
        self._samples.append((time_s, remaining))
        if time_s - self._samples[0][0] < self._interval_s:
            return False
        amounts = [amount for _, amount in self._samples]
        del self._samples[:-1]
        if amounts[-1] < amounts[0] and all(a >= b for a, b in pairwise(amounts)):
            return False  # One pass over a large guest can take many intervals.
        peak, before = max(amounts), self._lowest_peak
        self._lowest_peak = min(peak, before)
        return peak >= (1 - LEAST_FALL) * before
