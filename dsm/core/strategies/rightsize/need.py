"""How much of one resource each server should have."""

from typing import NamedTuple

import numpy as np

from dsm.core.model.usage import Floats, Mask, latest
from dsm.core.reasons import Reason, Sizing
from dsm.core.strategies.rightsize.history import History
from dsm.core.strategies.rightsize.parameters import RightsizeParameters

PRESSING = 0.9  # Of its usable size. With either margin, a starved server then grows.
DEEPEST_CPU_CUT = 8  # A very large idle server is likely to be waiting for a job.
NEW_WORK_SHARE = 3 / 7  # A peak that doubled within the last three days may be only the start.


class SizingRule(NamedTuple):
    burst_share: float  # Of the time, for which use may pass the size.
    margin: float
    worth_a_restart: float  # It shrinks only to this share of its size, or less.
    starved_share: float  # Of the time, for which it presses on its size before it grows.


# A server short of CPU slows down, while one short of memory kills a process.
CPU = SizingRule(burst_share=0.002, margin=1.15, worth_a_restart=0.75, starved_share=0.05)
MEMORY = SizingRule(burst_share=0, margin=1.5, worth_a_restart=0.5, starved_share=0.01)


class Need:
    """Arrays with an entry for each server."""

    def __init__(
        self,
        rule: SizingRule,
        use: Floats,
        sizes: Floats,
        interval: float,
        parameters: RightsizeParameters,
        unusable: Floats | float = 0,
        month_level: Floats | float = 0,
    ) -> None:
        """`unusable` is the part of each size that its measured use can never reach.

        `month_level` is from a longer history than `use`.
        """
        # A guest that keeps no statistics may report 0, which no running system uses.
        zero_is_silence = rule is MEMORY and parameters.mode == "safe"
        self._history = history = History(use, interval, parameters, zero_is_silence)
        self.peak = history.peak
        self._is_blank = self.peak == 0 if rule is MEMORY else np.zeros(len(sizes), bool)
        self.is_known: Mask = history.is_whole & ~self._is_blank
        self._has_new_work = np.zeros(len(sizes), bool)

        if parameters.mode == "paper":
            nearest = np.maximum(np.floor(self.peak + 0.5), np.minimum(sizes, 1))
            enough = nearest if rule is CPU else np.ceil(self.peak)
            changes = self.is_known
        else:
            level = history.level(rule.burst_share)
            if parameters.history_hours is None:
                month_level = np.minimum(month_level, sizes)  # It may have been larger then.
                level = np.maximum(level, month_level)
                self.peak = np.maximum(self.peak, month_level)
            enough, is_new = rule.margin * level, np.zeros(len(sizes), bool)
            if rule is CPU:
                enough = np.fmax(enough, latest(use)[0])  # A burst that is on may be a new job.
                enough = np.ceil(np.maximum(enough, sizes / DEEPEST_CPU_CUT))
                before, since, self._new_hours = history.peaks_around(NEW_WORK_SHARE)
                is_new = (since > 2 * before) & (rule.margin * since > enough)
            else:
                enough = np.ceil(enough + parameters.spare_memory_mb)
            is_oversized = self.is_known & (enough <= rule.worth_a_restart * sizes)
            self._has_new_work = is_oversized & is_new
            is_starved = history.passes(PRESSING * (sizes - unusable), rule.starved_share)
            changes = (is_oversized & ~self._has_new_work) | is_starved
        self.wanted: Floats = np.where(changes & (sizes > 0), enough, sizes)

    def doubt(self, server: int) -> Reason | None:
        """Why a server's history does not tell what it needs, if it does not."""
        if self._has_new_work[server]:
            return Sizing.NEW_WORK(hours=self._new_hours)
        if self.is_known[server]:
            return None
        return Sizing.GUEST_REPORTS_ZERO() if self._is_blank[server] else self._history.flaw(server)


def kernel_share_mb(memory_mb: Floats) -> Floats:
    """What a guest does not see: the kernel, the room for a crash kernel, and the page map."""
    return np.minimum(200 + 0.03 * memory_mb, 0.2 * memory_mb)
