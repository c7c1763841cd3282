"""The two modes: one pipeline, two sets of values."""

import dataclasses

import numpy as np

from dsm.core.usage import Floats


@dataclasses.dataclass(frozen=True, kw_only=True)
class Policy:
    # Each row weighs a host's CPU, memory and network shares into one load to hold in bounds.
    gauges: Floats
    # The alarm: this many samples of the window come this near the threshold, or pass it.
    window: int
    alarm_samples: int
    alarm_nearness: float
    # Margins over the forecast, in standard deviations.
    trigger_margin: float
    relief_margin: float
    drain_margin: float
    # Ui and the roulette choose among moves that gain at least this share of the best one.
    shortlist: float
    # The overload, as a share of a host, that a move must be expected to save: once, and for
    # each host's worth of memory that it copies.
    move_price: float
    copy_price: float
    low_threshold: float
    low_hosts_receive: bool
    drain_by_roulette: bool
    lasting: int = 12
    prior: float = 0.2
    tail: float = 0.6
    dshort: float = 0.7
    wake_margin: float = 1.0
    keep: int = 0
    slot: float = 0.5


SAFE = Policy(
    gauges=np.eye(3),
    window=24,
    alarm_samples=2,
    alarm_nearness=0.95,
    trigger_margin=1.0,
    relief_margin=1.5,
    drain_margin=2.0,
    shortlist=0.7,
    move_price=0.002,
    copy_price=0.0,
    low_threshold=1.0,
    low_hosts_receive=True,
    drain_by_roulette=False,
)

PAPER = Policy(
    gauges=np.array([[0.5, 0.5, 0]]),
    window=3,
    alarm_samples=3,
    alarm_nearness=1,
    trigger_margin=0,
    relief_margin=0,
    drain_margin=0,
    shortlist=0,
    move_price=0,
    copy_price=0,
    low_threshold=0.2,
    low_hosts_receive=False,
    drain_by_roulette=True,
)

POLICIES = {"safe": SAFE, "paper": PAPER}
