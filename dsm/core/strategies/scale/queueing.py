"""A member as an M/M/1/K queue: one worker, and room for K requests in all.

The textbook formulas divide 0 by 0 at ρ = 1 and overflow in ρᴷ. These work with ln ρ instead.
"""

import functools
import math
from typing import NamedTuple

TOLERANCE = 1e-9  # A goal that is met to within rounding is met.
_HIGHEST_LOAD = 1e6  # A queue that is short enough meets its deadline at any load.


class Queue(NamedTuple):
    service_rate: float  # μ
    slots: int  # K

    def rejection(self, rate: float) -> float:
        """P_reject, the share of requests that find the queue full."""
        if self.slots == 0:
            return 1.0
        if (load := rate / self.service_rate) == 0:
            return 0.0
        if load == 1:
            return 1 / (self.slots + 1)
        decay = -abs(math.log(load))
        likeliest_state = math.expm1(decay) / math.expm1((self.slots + 1) * decay)
        return likeliest_state * (math.exp(self.slots * decay) if load < 1 else 1)

    def response_time(self, rate: float) -> float:
        """W, the mean seconds that an accepted request waits and is served."""
        if (load := rate / self.service_rate) == 0 or self.slots == 0:
            return 1 / self.service_rate
        # An accepted request finds 0 to K - 1 others, with odds that go as ρⁿ.
        decay = -math.log(load)
        ahead = _less_its_pole(decay) - self.slots * _less_its_pole(self.slots * decay)
        return (1 + ahead) / self.service_rate


@functools.lru_cache(maxsize=8192)
def highest_rate(queue: Queue, deadline: float, max_rejection: float) -> float:
    """The most requests a second that the queue takes within both goals. Both rise with it."""
    if queue.slots == 0:
        return 0.0
    low, high = 0.0, _HIGHEST_LOAD * queue.service_rate
    for _ in range(64):
        rate = (low + high) / 2
        in_time = queue.response_time(rate) <= deadline * (1 + TOLERANCE)
        if in_time and queue.rejection(rate) <= max_rejection:
            low = rate
        else:
            high = rate
    return low


def _less_its_pole(x: float) -> float:
    """1/(eˣ - 1) - 1/x. The mean length is a difference of two such terms, whose poles cancel."""
    if abs(x) < 0.01:
        return -1 / 2 + x / 12 - x**3 / 720
    return 1 / math.expm1(min(x, 700)) - 1 / x
