"""The constants of forecasting and migration. A mode is one set of their values."""

import dataclasses


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tuning:
    # The share of the forecast that is the smoothed present. The rest is moments of the past.
    present: float
    # How much of a server's variation the time of day must explain, for it to count as daily.
    daily_fit: float
    # How far ahead a parked host must be needless, to repay the moves out and back.
    horizon_s: float
    # The share of its vCPUs that a server may use beyond one sample. It fades as more come in.
    prior_use: float
    # How far any expected load may be off, as a share of the threshold.
    margin: float
    # The risk that a move must remove, in average servers of the hot host. It doubles for a move
    # that takes this long.
    move_cost: float
    long_move_s: float
    # Draining fills a host up to the first risk, and past the second a host is woken.
    fill_risk: float
    wake_risk: float
    # Ui and the roulette choose among the moves that are at least this share as good as the best.
    shortlist: float
    # An alarm takes so many samples over the threshold, of the last so many.
    alarm: tuple[int, int]

    # The published method's own choices.
    blends: bool = False  # CPU and memory count as one workload.
    lower_threshold: float | None = None


SAFE = Tuning(
    present=0.3,
    daily_fit=0.6,
    horizon_s=4 * 3600,
    prior_use=0.1,
    margin=0.1,
    move_cost=0.2,
    long_move_s=90,
    fill_risk=0.005,
    wake_risk=0.03,
    shortlist=0.9,
    alarm=(2, 24),
)

PAPER = Tuning(
    present=1,
    daily_fit=1,
    horizon_s=0,
    prior_use=0,
    margin=0,
    move_cost=0,
    long_move_s=1,
    fill_risk=0,
    wake_risk=0,
    shortlist=0,
    alarm=(3, 3),
    blends=True,
    lower_threshold=0.2,
)

MODES = {"safe": SAFE, "paper": PAPER}
