"""The constants of forecasting and migration. A mode is one set of their values."""

import dataclasses

WINDOW = 24  # The samples that raise an alarm, and that the next is smoothed from.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tuning:
    # The share of the forecast that is the smoothed present. The rest is moments of the past.
    present: float
    # How much of a server's variation the time of day must explain, for it to count as daily.
    daily_fit: float
    # How many times busier or quieter than an earlier day such a server is taken to be, at most.
    day_ratio: float
    # How many times as much the day a week ago counts as another.
    same_weekday: float
    # How far ahead a parked host must be needless, to repay the moves out and back.
    horizon_s: float
    # The share of its vCPUs that a server may use beyond one sample. It fades as more come in.
    prior_use: float
    # How far any expected load may be off, as a share of the threshold.
    margin: float
    # A moment weighs in relief as the cloud's load then does, to this power.
    peak_emphasis: float
    # The risk that an average move must remove, in average servers of the hot host.
    move_cost: float
    # The share of that which is due on a host that is over the threshold already.
    urgent_discount: float
    # What holds through more days of the past serves for longer. The cost falls by this power.
    cost_decay: float
    # The share of the cost that is the same for every server. The rest follows the move's duration.
    flat_cost: float = 0
    # Ui and the roulette choose among the moves that are at least this share as good as the best.
    shortlist: float

    # An alarm takes so many high samples, of the last so many.
    alarm: tuple[int, int]
    # The published method: CPU and memory count as one workload, and low hosts receive nothing.
    blends: bool = False
    lower_threshold: float | None = None


SAFE = Tuning(
    present=0.23,
    daily_fit=0.6,
    day_ratio=1.5,
    same_weekday=4,
    horizon_s=7 * 3600,
    prior_use=0.04,
    margin=0.1,
    peak_emphasis=5,
    move_cost=0.36,
    urgent_discount=0.1,
    cost_decay=0.6,
    shortlist=0.9,
    alarm=(2, WINDOW),
)

# Draining undoes any relief within hours, and moves large and small servers alike.
PACKING = dataclasses.replace(SAFE, move_cost=0.48, cost_decay=0, flat_cost=0.85)

PAPER = Tuning(
    present=1,
    daily_fit=1,
    day_ratio=1,
    same_weekday=1,
    horizon_s=0,
    prior_use=0,
    margin=0,
    peak_emphasis=0,
    move_cost=0,
    urgent_discount=1,
    cost_decay=0,
    flat_cost=1,
    shortlist=0,
    alarm=(3, 3),
    blends=True,
    lower_threshold=0.2,
)
