"""The two modes: one pipeline, two sets of values."""

import dataclasses


@dataclasses.dataclass(frozen=True, kw_only=True)
class Policy:
    # Each row weighs a host's CPU, memory and network into one load to hold under the threshold.
    gauges: tuple[tuple[float, float, float], ...]
    # An alarm takes this many samples of the window at this share of the threshold or over.
    window: int
    alarm_samples: int
    alarm_level: float
    # Standard deviations over the forecast: to call a host hot, and to fill one from a drained
    # host. The second is wider, so that draining makes no host hot.
    hot_margin: float
    drain_margin: float
    # The cloud is crowded once its hosts, on average, have less margin than the first, or are the
    # second times as full as draining would make them.
    wake_margin: float
    crowding: float
    # The scale of the forecast's errors over the next while, in standard deviations of the next.
    error_scale: float
    # How far a server's CPU use may be from one sample of it, as a share of its vCPUs.
    doubt: float
    # The overload that a move must be expected to save, as a share of the threshold: once, and
    # for each host's worth of memory or local disk that it copies.
    move_price: float
    copy_price: float
    # Ui and the roulette choose among the moves that gain at least this share of the best.
    shortlist: float
    lower_threshold: float | None
    low_hosts_receive: bool
    drains_by_roulette: bool


SAFE = Policy(
    gauges=((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    window=24,
    alarm_samples=2,
    alarm_level=0.95,
    hot_margin=1.3,
    drain_margin=1.7,
    wake_margin=0.9,
    crowding=1.045,
    error_scale=1.5,
    doubt=0.17,
    move_price=0.008,
    copy_price=0.005,
    shortlist=0.95,
    lower_threshold=None,
    low_hosts_receive=True,
    drains_by_roulette=False,
)

PAPER = Policy(
    gauges=((0.5, 0.5, 0),),
    window=3,
    alarm_samples=3,
    alarm_level=1,
    hot_margin=0,
    drain_margin=0,
    wake_margin=0,
    crowding=1,
    error_scale=0,
    doubt=0,
    move_price=0,
    copy_price=0,
    shortlist=0,
    lower_threshold=0.2,
    low_hosts_receive=False,
    drains_by_roulette=True,
)

POLICIES = {"safe": SAFE, "paper": PAPER}
