"""How much of one resource each server should have."""

from typing import NamedTuple

import numpy as np

from dsm.core.model.usage import Floats, Mask, latest
from dsm.core.strategies.rightsize.history import History
from dsm.core.strategies.rightsize.parameters import RightsizeParameters

PRESSING = 0.9  # Of its size. Times either margin this is over 1, so a starved server grows.
DEEPEST_CPU_CUT = 8  # A very large idle server is likely to be waiting for a job.


class Rule(NamedTuple):
    unit: str
    burst_share: float  # Of the time, for which use may pass the size.
    margin: float
    worth_a_restart: float  # It shrinks only to this share of its size, or less.
    starved_share: float  # Of the time, for which it presses on its size before it grows.


# A server short of CPU slows down, while one short of memory kills a process.
CPU = Rule("vCPUs", burst_share=0.002, margin=1.15, worth_a_restart=0.75, starved_share=0.05)
MEMORY = Rule("MB", burst_share=0, margin=1.5, worth_a_restart=0.5, starved_share=0.01)


class Need:
    """Arrays with an entry for each server."""

    def __init__(
        self,
        rule: Rule,
        use: Floats,
        sizes: Floats,
        interval: float,
        parameters: RightsizeParameters,
    ) -> None:
        self.rule = rule
        # A guest that keeps no statistics may report 0, which no running system uses.
        zero_is_silence = rule is MEMORY and parameters.mode == "safe"
        self._history = history = History(use, interval, parameters, zero_is_silence)
        self.peak = history.peak
        self._is_blank = self.peak == 0 if rule is MEMORY else np.zeros(len(sizes), bool)
        self.is_known: Mask = history.is_whole & ~self._is_blank
        self.is_starved: Mask = history.passes(PRESSING * sizes, rule.starved_share) & (sizes > 0)

        if parameters.mode == "paper":
            nearest = np.maximum(np.floor(self.peak + 0.5), np.minimum(sizes, 1))
            enough = nearest if rule is CPU else np.ceil(self.peak)
            changes = self.is_known
        else:
            enough = rule.margin * history.level(rule.burst_share)
            if rule is CPU:
                enough = np.fmax(enough, latest(use)[0])  # A burst that is on may be a new job.
                enough = np.ceil(np.maximum(enough, sizes / DEEPEST_CPU_CUT))
            else:
                enough = np.ceil(enough + parameters.spare_memory_mb)
            is_oversized = self.is_known & (enough <= rule.worth_a_restart * sizes)
            changes = is_oversized | self.is_starved
        # Placement shows no vCPUs for a server with dedicated CPUs: there is nothing to size.
        self.wanted: Floats = np.where(changes & (sizes > 0), enough, sizes)

    def doubt(self, server: int) -> str | None:
        """Why a server's use is not known, if it is not."""
        if self.is_known[server]:
            return None
        return "its guest reports 0" if self._is_blank[server] else self._history.flaw(server)
